"""`reactor wake` and `--deadline`, and how snoozes and loops are shown."""

from django_reactor.testing import drain
from tests.testapp.reactors import timed_sagas as t


def test_a_run_is_given_a_deadline_woken_and_shown(cli):
    script = 'script={"run:b": "snooze=600"}'
    run_id = cli("run", "ScenarioPolling", script, "--deadline", "1h", "--json").json["id"]
    assert cli("wake", run_id).code == 0
    drain(until=0)
    shown = cli("show", run_id)
    assert ("It snoozed 2 times." in shown.text, "Deadline 2" in shown.text) == (True, True)
    assert cli("show", run_id, "--json").json["deadline"]
    assert "snoozed" in cli("graph", run_id).out


def test_a_loop_is_drawn_previewed_and_checked(cli):
    run = t.Hourly().run(deadline=86400)
    drain(until=3601)
    assert "repeat" in cli("graph", run.id).out
    hooks = cli("undo", run.id, "--dry-run", "--json").json
    assert [hook["path"] for hook in hooks] == ["b[1].p", "b[0].p", "a"]
    assert cli("check").code == 0
