"""`async_step` and `async_reactor`."""

import pytest

from django_reactor import Failure, Reactor, async_step, signals
from django_reactor.models import StepRecord
from django_reactor.testing import drain
from tests.engine.scenarios.modes import MODES, assert_did, did, outstanding
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s


@pytest.fixture(params=MODES)
def mode(request, caller):
    """A caller that reads a unit needs a real worker to run it meanwhile."""
    if request.param == "caller":
        caller.settle = request.getfixturevalue("workers").settle
    return request.getfixturevalue(request.param)


def unit_of(mode, run):
    return mode.settle(run.results["b"])


def test_the_parent_carries_on_without_its_unit():
    run = s.UnreadStep().run()
    assert_did(run, "run:a run:c")
    assert (run.status, run.results["b"].status) == ("completed", "queued")


def test_an_unread_step_compensates_itself_once_after_its_last_attempt(mode):
    run = mode.run(s.UnreadStep(script={"run:b": "fail"}))
    unit = unit_of(mode, run)
    assert_did(unit, "run:b run:b run:b compensate:b")
    assert (unit.status, unit.failure.step) == ("failed", "b")
    assert_did(run.refresh(), "run:a run:c")
    assert run.succeeded


def test_a_step_whose_retry_succeeds_is_not_compensated(mode):
    unit = unit_of(mode, mode.run(s.UnreadStep(script={"run:b": "fail, ok"})))
    assert_did(unit, "run:b run:b")
    assert unit.value == "b"


def test_a_reader_waits_for_the_value(mode):
    assert mode.run(s.ReadStep(script={"run:b": "nap=0.05"})).value == "b"


def test_a_step_gets_its_arguments_from_the_parent(mode):
    assert mode.run(s.WiredStep(items=[5, 6])).value == ("a", 6)


def test_a_reader_that_surfaces_the_failure_rolls_the_parent_back_and_not_the_unit(mode):
    run = mode.run(s.ReadStep(script={"run:b": "fail"}))
    assert_did(run, "run:a run:c compensate:c undo:a")
    assert (run.failure.step, "boom" in run.failure.reason) == ("c", True)
    assert_did(unit_of(mode, run), "run:b compensate:b")


def test_a_reader_may_tolerate_the_failure(mode):
    assert mode.run(s.InspectedStep(script={"run:b": "fail"})).value is True


@pytest.mark.parametrize(
    ("reactor", "work"), [(s.UnreadStep, "run:b"), (s.UnreadReactor, "run:p run:q")]
)
def test_the_parents_rollback_leaves_a_unit_alone(mode, reactor, work):
    run = mode.run(reactor(script={"run:c": "fail"}))
    assert_did(run, "run:a run:c compensate:c undo:a")
    unit = unit_of(mode, run)
    assert_did(unit, work)
    assert unit.succeeded


@pytest.mark.parametrize("reactor", [s.BadlyWiredStep, s.InvalidReactor])
def test_a_unit_with_bad_arguments_is_never_dispatched(mode, reactor):
    run = mode.run(reactor(item=-1, script={"source": "unusual"}))
    assert_did(run, "run:a undo:a")
    assert (run.failure.step, run.execution.children.count()) == ("b", 0)


def test_a_units_failed_hook_is_on_its_own_run_and_its_undo_tries_it_again(mode):
    run = mode.run(s.UnreadStep(script={"run:b": "final", "compensate:b": "fail, ok"}))
    unit = unit_of(mode, run)
    assert (outstanding(unit), outstanding(run)) == ([("b", "b", None, "compensate")], [])
    assert_did(mode.undo(unit), "run:b compensate:b compensate:b")
    assert outstanding(unit) == []


def test_a_units_rollback_is_signalled(drained):
    heard = []

    def listen(run_id, action, status, **_):
        heard.append((run_id, action, status))

    run = s.UnreadStep(script={"run:b": "final", "compensate:b": "fail"}).run()
    signals.step_finished.connect(listen)
    try:
        unit = unit_of(drained, run)
    finally:
        signals.step_finished.disconnect(listen)
    assert heard == [(unit.id, "run", "failed"), (unit.id, "compensate", "failed")]


def test_a_reader_gets_a_child_reactors_value(mode):
    run = mode.run(s.ReadReactor(script={"run:q": "fail, ok"}))
    assert run.value == "q"
    assert_did(unit_of(mode, run), "run:p run:q run:q")


def test_a_child_reactor_rolls_itself_back_and_is_never_run_again(mode):
    run = mode.run(s.ReadReactor(script={"run:q": "fail"}))
    assert_did(run, "run:a run:c compensate:c undo:a")
    unit = unit_of(mode, run)
    assert_did(unit, "run:p run:q run:q run:q compensate:q undo:p")
    with pytest.raises(Failure, match="boom"):
        _ = unit.value


def test_a_halt_in_a_child_reactor_ends_only_the_child(mode):
    run = mode.run(s.UnreadReactor(script={"run:p": "halt"}))
    assert (unit_of(mode, run).status, run.refresh().status) == ("halted", "completed")


def test_a_child_reactor_can_be_undone_by_itself(mode):
    unit = unit_of(mode, mode.run(s.UnreadReactor()))
    assert_did(mode.undo(unit), "run:p run:q undo:q undo:p")


def test_a_reader_whose_result_does_not_come_in_time_never_starts(settings):
    settings.DJANGO_REACTOR = {"ASYNC_WAIT": 0.05}
    run = s.ReadStep().run()
    assert_did(run, "run:a undo:a")
    assert (run.failure.step, "ASYNC_WAIT" in run.failure.reason) == ("c", True)


def test_a_reader_on_a_worker_parks(workers, eventually):
    run = s.ReadStep(script={"run:b": "until=go"}).start()
    eventually(lambda: run.refresh().status == "waiting")
    assert (did(run), run.execution.token) == (["run:a"], None)
    assert "async result b" in run.waiting_for
    Effect.objects.record("go")
    assert workers.settle(run).value == "b"


def test_a_units_record_names_its_compensate_though_another_run_failed_to_dispatch_it():
    class Quotes(Reactor):
        parts: int

        @async_step(args={"share": lambda parts: 1 / parts})
        def quote(self, share):
            return share

        quote.compensate(lambda self: None)

    assert Quotes(parts=0).run().failed
    Quotes(parts=1).run()
    drain()
    assert StepRecord.objects.get(execution__kind="unit").hooks == "compensate"
