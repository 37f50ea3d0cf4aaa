import io
import json

import pytest
from django.core.management import call_command

from django_reactor import Reactor, step
from django_reactor.management.cli import progress_bar
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.inspection.runs import aborted, hooks_called, mend, with_failed_hook
from tests.testapp.reactors.admin_sagas import Clearance, Consignment, Courier, Dispatcher, Echo

ESCAPES = "\x1b]0;title\x07\x9b2J\u202e\r\nforged"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_run_prints_the_value_and_a_key_makes_it_repeatable(cli):
    first = cli("run", "Echo", "count=2", "--key", "once")
    assert (first.code, 'Value {"count": 2}' in first.text) == (0, True)
    assert cli("run", "Echo", "count=2", "--key", "once", "--json").json["id"] in first.out


def test_a_failed_run_is_printed_and_exits_with_one(cli):
    result = cli("run", "Courier", 'faults={"run:book": "fail"}', "--json")
    assert result.code == 1
    assert result.json["failure"] == {
        "path": "book",
        "reason": "The carrier refused.",
        "exception_class": "Failure",
        "data": {"code": 7},
    }


def test_a_background_run_is_queued_and_a_wait_can_time_out(cli, redis):
    assert cli("run", "Echo", "--background", "--json").json["status"] == "queued"
    result = cli("run", "Echo", "--delay", "1h", "--timeout", "0s")
    assert (result.code, "its delay to end" in result.text) == (3, True)


def test_list_is_newest_first_and_filters(cli):
    assert cli("list").text == "No runs match."
    parent, keyed, cut_off, unclean = (
        Dispatcher().run(),
        Echo().run("k"),
        aborted(),
        with_failed_hook(),
    )
    drain()

    def ids(*options):
        return [row["id"] for row in cli("list", "--json", *options).json]

    assert ids() == [str(run.id) for run in (unclean, cut_off, keyed, parent)]
    assert len(ids("--units")) == 6
    assert ids("--status", "aborted") == [str(cut_off.id)]
    assert ids("--reactor", "Echo") == ids("--search", "k") == [str(keyed.id)]
    assert ids("--rollback-failed") == ids("--limit", "1") == [str(unclean.id)]
    assert "send[1].label SystemExit: The server is going down." in cli("list").text


def test_show_has_the_whole_story(cli):
    run = with_failed_hook()
    text = cli("show", str(run.id)[:23], "--backtrace").text
    assert "undo will try again undo pack.label The carrier refused." in text
    assert "run bill attempt 2 failed" in text
    assert "Maps send 2 undone" in text
    assert "admin_sagas.py" in text
    data = cli("show", run.id, "--json").json
    assert data["results"]["pack.wrap"] == "pack.wrap"
    assert data["backtrace"] == run.refresh().failure.backtrace


def test_undo_can_be_previewed_and_says_when_it_is_incomplete(cli):
    run = with_failed_hook()
    before = hooks_called(run)
    assert cli("undo", run.id, "--dry-run").text == "undo pack.label Traced.undo"
    assert cli("undo", run.id, "--dry-run", "--json").json[0]["path"] == "pack.label"
    assert hooks_called(run) == before
    assert cli("undo", run.id).code == 1
    mend()
    assert cli("undo", run.id).code == 0
    assert run.refresh().rollback_failures == []


def test_halt_and_recover(cli):
    paused, cut_off = Clearance().run(), aborted()
    assert "Status halted" in cli("halt", paused.id, "--reason", "Fraud").text
    assert paused.refresh().reason == "Fraud"
    refused = cli("recover", paused.id)
    assert (refused.code, "Only an aborted or blocked run" in refused.error) == (2, True)
    mend()
    assert cli("recover", cut_off.id, "--json").json["status"] == "completed"


def test_graph_draws_a_reactor_or_a_run(cli):
    assert cli("graph", "Courier").out == 'flowchart TD\n    n1["book"]\n'
    assert 'n1["book (completed)"]' in cli("graph", Courier().run().id).out
    assert cli("graph", "Consignment", "--json").json["steps"][-1]["needs"] == ["pack", "send"]


def test_check_fails_if_this_code_would_strand_a_run(cli):
    run = Clearance().run()
    assert cli("check").code == 0
    Execution.objects.update(reactor="gone.Reactor")
    result = cli("check", "--json")
    assert (result.code, result.json[0]["id"]) == (1, str(run.id))
    assert "No reactor is called 'gone.Reactor'" in cli("check").out


def test_prune_deletes_only_what_is_old_and_settled(cli):
    Echo().run()
    kept = {aborted().id, with_failed_hook().id}
    assert "RETENTION" in cli("prune").error
    assert "not a duration" in cli("prune", "--older-than", "30").error
    assert cli("prune", "--older-than", "1d", "--json").json == {"deleted": 0}
    assert cli("prune", "--older-than", "0s", "--dry-run").text == "Would delete 1 finished run."
    assert cli("prune", "--older-than", "0s").text == "Deleted 1 finished run."
    assert set(Execution.objects.values_list("id", flat=True)) == kept


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "testapp.Consignmnt"], "Did you mean 'testapp.Consignment'?"),
        (["graph", "Consignmnt"], "Did you mean 'Consignment'?"),
        (["list", "--status", "abortd"], "Did you mean 'aborted'?"),
        (["show", "7"], "No run has the id '7'"),
    ],
)
def test_a_mistake_gets_the_nearest_name(cli, arguments, message):
    result = cli(*arguments)
    assert (result.code, message in result.error) == (2, True)


def test_an_ambiguous_id_acts_on_nothing(cli):
    for last in "01":
        Execution.objects.create(id=f"01000000-0000-7000-8000-00000000000{last}", status="queued")
    assert "Several runs" in cli("halt", "01000000").error


def test_stored_text_cannot_drive_the_terminal(cli):
    faults = {"run:bill": ESCAPES, "undo:reserve": ESCAPES}
    run = Consignment(faults=faults).run(key=ESCAPES)
    Clearance().run().halt(ESCAPES)
    calls = [
        ["list"],
        ["show", run.id, "--backtrace"],
        ["show", run.id, "--json"],
        ["undo", run.id],
    ]
    for call in [*calls, ["run", "Echo", f"--input={ESCAPES}"]]:
        result = cli(*call)
        lines = (result.out + result.error).split("\n")
        assert any("forged" in line for line in lines)
        assert all(line.isprintable() and not line.startswith("forged") for line in lines)


def test_letters_that_the_terminal_lacks_are_escaped(db):
    out = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    call_command("reactor", "run", "Echo", "text=Zoë", stdout=out)
    out.seek(0)
    assert "Zo\\xeb" in out.read()


def test_a_terminal_gets_progress_bars_and_a_pipe_does_not(cli, monkeypatch):
    monkeypatch.setattr(progress_bar.ProgressBar, "_pause_after", lambda self, seconds: 0)
    terminal, pipe = Terminal(), io.StringIO()
    arguments = ["run", "Consignment", "parcels=4", 'faults={"run:bill": "fail"}']
    cli(*arguments, stderr=terminal)
    cli(*arguments, stderr=pipe)
    assert "send [############............] 2/4" in terminal.getvalue()
    assert "rolling back [" in terminal.getvalue()
    assert "12/13" in terminal.getvalue()
    assert pipe.getvalue() == ""


@pytest.mark.matrix_skip
def test_from_a_shell_it_waits_for_a_worker_and_errors_are_one_line(spawn, worker):
    typo = spawn("reactor", "shwo")
    worker()
    options = ["--wait", "--json", "--settings", "tests.settings"]
    waiter = spawn("reactor", "run", "Mailshot", *options, "parcels=3")
    assert typo.wait() == 2
    assert typo.output == "CommandError: There is no subcommand 'shwo'. Did you mean 'show'?\n"
    assert waiter.wait() == 0
    assert json.loads(waiter.output)["status"] == "completed"


def test_a_backtrace_names_each_exception_of_a_chain(cli):
    class Chained(Reactor):
        @step
        def parse_it(self):
            try:
                int("many")
            except ValueError as error:
                raise LookupError("No such amount.") from error

    lines = cli("show", Chained().run().id, "--backtrace").out.split("Backtrace")[1].splitlines()
    named = [line.split(":")[0].strip() for line in lines if "Error: " in line]
    assert named == ["ValueError", "LookupError"]
