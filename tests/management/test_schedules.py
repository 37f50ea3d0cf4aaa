"""`reactor schedules`, and a run's priority and queue."""

from datetime import datetime

import pytest

from django_reactor import Cron, Every
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.support.timetables import deployer, stamped


@pytest.fixture
def deploy(monkeypatch):
    return deployer(monkeypatch)


def test_each_is_listed_with_its_next_tick_and_last_run(cli, deploy):
    deploy(Cron("0 6 * * *", "Asia/Tokyo", inputs=stamped), Every(90))
    assert cli("schedules", "start", "Report#1").code == 0
    drain()
    run = Execution.objects.get()
    first, second = cli("schedules", "--json").json
    assert first["last_run"] == {"id": str(run.id), "status": "completed"}
    assert first["next_tick"].endswith("T06:00:00+09:00")
    assert datetime.fromisoformat(second["next_tick"]).timestamp() % 90 == 0
    text = cli("schedules").text
    assert f"{run.id} completed office.Report#2 every 90 s" in text
    assert text.endswith("never")


def test_one_is_paused_and_unpaused(cli, deploy):
    deploy(Every(60), Every(90))
    assert "every 90 s paused" in cli("schedules", "pause", "office.Report#2").text
    assert [x["paused"] for x in cli("schedules", "--json").json] == [False, True]
    cli("schedules", "unpause", "office.Report#2")
    assert [x["paused"] for x in cli("schedules", "--json").json] == [False, False]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["pause"], "Say which schedule to pause. Choose from: office.Report"),
        (["pause", "office.Reprot"], "Did you mean 'office.Report'?"),
        (["start", "Report"], "allows no overlap"),
    ],
)
def test_a_refusal_says_why(cli, deploy, arguments, problem):
    deploy(Every(60))
    cli("schedules", "start", "Report")
    result = cli("schedules", *arguments)
    assert (result.code, problem in result.error, Execution.objects.count()) == (2, True, 1)


def test_a_priority_or_a_queue_starts_the_run_on_a_worker(cli, deploy):
    deploy()
    cli("run", "Report", "--priority", "-5")
    cli("run", "Report", "--queue", "other")
    runs = Execution.objects.order_by("id").values_list("status", "priority", "queue")
    assert list(runs) == [("queued", -5, "default"), ("queued", 0, "other")]
    for option, value in (("--priority", "101"), ("--queue", "nowhere")):
        result = cli("run", "Report", option, value)
        assert (result.code, value in result.error) == (2, True)
