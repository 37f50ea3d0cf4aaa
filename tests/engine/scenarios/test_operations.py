"""`undo`, `halt`, `recover` and `wait`, of runs in every state."""

import pytest
from django.db import transaction

from django_reactor import InsideTransaction, InvalidState
from tests.engine.scenarios.modes import assert_did, did, element_statuses, paths
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s


def test_a_completed_run_is_undone_once(mode):
    run = mode.undo(mode.undo(mode.run(s.Chain())))
    assert_did(run, "run:a run:b run:c undo:c undo:b undo:a")
    assert (run.status, run.failure, run.succeeded) == ("undone", None, False)
    with pytest.raises(InvalidState):
        _ = run.value


def test_a_halted_run_can_be_undone(mode):
    run = mode.undo(mode.run(s.Chain(script={"run:b": "halt"})))
    assert_did(run, "run:a run:b compensate:b undo:a")


@pytest.mark.parametrize(
    ("during", "expected"),
    [
        ("b", "run:a run:b accepted undo:b undo:a"),
        ("c", "run:a run:b run:c accepted undo:c undo:b undo:a"),
    ],
    ids=["middle step", "last step"],
)
def test_undo_stops_a_live_run_at_its_next_boundary(mode, during, expected):
    run = mode.run(s.Chain(script={f"run:{during}": "ask=undo"}))
    assert_did(run, expected)
    assert run.status == "undone"


def test_undo_stops_a_run_between_attempts(mode):
    run = mode.run(s.RetriedInAnHour(script={"run:b": "ask=undo fail"}))
    assert_did(run, "run:a run:b accepted compensate:b undo:a")


def test_undo_during_a_rollback_repeats_nothing(mode):
    run = mode.run(s.Chain(script={"run:c": "fail", "undo:b": "ask=undo"}))
    assert_did(run, "run:a run:b run:c compensate:c undo:b accepted undo:a")
    assert (run.status, run.failure.step) == ("failed", "c")


def test_undo_stops_a_live_map_inside_its_element(mode, kind):
    run = mode.run(s.PairMaps[kind](script={"run:b[1].p": "ask=undo"}))
    ran = paths(run, "run")
    # A lane hears of the request from its run, so it may get a little further.
    assert ran[:4] == ["a", "b[0].p", "b[0].q", "b[1].p"]
    assert "c" not in ran
    assert kind == "fan_out" or len(ran) == 4
    assert (run.status, paths(run, "undo")) == ("undone", ran[::-1])


def test_halt_stops_a_live_run_and_undo_still_rolls_it_back(mode):
    run = mode.run(s.Chain(script={"run:b": "ask=halt"}))
    assert (run.status, run.reason) == ("halted", "asked")
    assert_did(run, "run:a run:b accepted")
    assert_did(mode.undo(run), "run:a run:b accepted undo:b undo:a")


def test_halt_is_refused_during_a_rollback(mode):
    run = mode.run(s.Chain(script={"run:c": "fail", "undo:b": "ask=halt"}))
    assert_did(run, "run:a run:b run:c compensate:c undo:b refused undo:a")


def test_a_failure_of_the_step_in_flight_beats_a_halt(mode):
    run = mode.run(s.Chain(script={"run:b": "ask=halt fail"}))
    assert run.status == "failed"
    assert_did(run, "run:a run:b accepted compensate:b undo:a")


def test_a_failure_of_an_element_in_flight_beats_a_halt(mode, kind):
    run = mode.run(s.Maps[kind](script={"run:b[1].p": "ask=halt fail"}))
    assert_did(run, "run:a run:b[0].p run:b[1].p accepted compensate:b[1].p undo:b[0].p undo:a")
    assert (run.status, run.failure.index) == ("failed", 1)


@pytest.mark.parametrize("script", [{}, {"run:b": "fail"}, {"run:b": "halt"}])
@pytest.mark.parametrize("operation", ["halt", "recover"])
def test_a_finished_run_is_neither_halted_nor_recovered(script, operation):
    run = s.Chain(script=script).run()
    before = (run.status, did(run))
    with pytest.raises(InvalidState):
        getattr(run, operation)()
    assert (run.refresh().status, did(run)) == before


stops = pytest.mark.parametrize(("operation", "status"), [("undo", "undone"), ("halt", "halted")])


@stops
@pytest.mark.parametrize("delay", [None, s.HOUR])
def test_a_queued_run_that_is_stopped_never_starts(drained, operation, status, delay):
    run = s.Chain().start(delay=delay)
    assert getattr(run, operation)().status == status
    assert (drained.settle(run).status, did(run)) == (status, [])


@stops
@pytest.mark.parametrize(
    "reactor", [s.Expiring(), s.Sleeper(when=s.HOUR)], ids=["paused", "asleep"]
)
def test_a_parked_run_that_is_stopped_never_wakes(drained, operation, status, reactor):
    run = reactor.run()
    assert getattr(run, operation)().status == status
    assert (drained.settle(run).status, run.interrupts, run.waiting_for) == (status, [], None)
    assert_did(run, "run:a", "undo:a" if operation == "undo" else "")
    with pytest.raises(InvalidState):
        run.resume("b", None)


def test_a_background_undo_does_not_wait_for_a_sleep_to_end(workers):
    assert_did(workers.undo(s.Sleeper(when=s.HOUR).run()), "run:a undo:a")


def test_undo_rolls_back_paused_elements(mode, kind):
    run = mode.resume(mode.run(s.PausedMaps[kind](items=[0, 1])), "b[0].ask")
    assert paths(mode.undo(run), "undo") == ["b[1].p", "b[0].q", "b[0].p", "a"]
    assert (run.status, run.interrupts, element_statuses(run)) == ("undone", [], ["undone"] * 2)


def test_halt_keeps_paused_elements_work_until_an_undo(mode, kind):
    run = mode.run(s.PausedMaps[kind](items=[0]))
    assert (mode.settle(run.halt()).status, run.interrupts) == ("halted", [])
    assert_did(mode.undo(run), "run:a run:b[0].p undo:b[0].p undo:a")


@stops
def test_a_run_busy_on_a_worker_finishes_its_step_first(workers, eventually, operation, status):
    run = s.Chain(script={"run:b": "until=go"}).start()
    eventually(lambda: "run:b" in did(run))
    assert getattr(run, operation)().status in ("running", "rolling_back")
    assert did(run) == ["run:a", "run:b"]
    Effect.objects.record("go")
    assert workers.settle(run).status == status
    assert_did(run, "run:a run:b", "undo:b undo:a" if operation == "undo" else "")


@stops
def test_a_fan_out_that_is_stopped_settles_its_elements_in_flight(
    workers, eventually, operation, status
):
    script = {"run:b[0].p": "until=go", "run:b[1].p": "until=go"}
    run = s.NarrowFanOut(items=list(range(20)), script=script).start()
    eventually(lambda: len(did(run)) == 3)
    assert getattr(run, operation)().status != status
    Effect.objects.record("go")
    assert workers.settle(run).status == status
    assert sorted(paths(run, "run")) == ["a", "b[0].p", "b[1].p"]
    assert operation == "undo" or paths(run, "undo") == []
    assert sorted(paths(workers.undo(run), "undo")) == ["a", "b[0].p", "b[1].p"]
    assert did(run)[-1] == "undo:a"


def test_background_work_goes_with_its_transaction(background):
    done = background.run(s.One())
    with transaction.atomic():
        s.Chain().start()
        done.undo(background=True)
        transaction.set_rollback(True)
    with transaction.atomic():
        kept = s.One().start()
    assert background.settle(kept).succeeded
    assert (done.refresh().status, Effect.objects.names()) == ("completed", ["run:p", "run:p"])


@pytest.mark.parametrize(
    "call",
    [
        lambda run: run.undo(),
        lambda run: run.recover(),
        lambda run: run.resume("b", None),
        lambda run: run.wait(1),
    ],
    ids=["undo", "recover", "resume", "wait"],
)
def test_nothing_runs_or_waits_in_the_callers_transaction(call):
    run = s.Paused().run()
    with transaction.atomic(), pytest.raises(InsideTransaction):
        call(run)
    assert (run.refresh().status, did(run)) == ("paused", ["run:a"])


def test_wait_gives_up_after_its_timeout_and_the_run_goes_on(workers, eventually):
    run = s.Chain(script={"run:b": "until=go"}).start()
    eventually(lambda: "run:b" in did(run))
    with pytest.raises(TimeoutError):
        run.wait(0.05)
    assert (run.refresh().status, run.waiting_for) == ("running", None)
    assert (str(run.trace[-1]), run.trace[-1].status) == ("run:b", "running")
    Effect.objects.record("go")
    assert (run.wait().status, run.waiting_for) == ("completed", None)


def test_wait_returns_a_run_that_is_paused_or_aborted():
    with pytest.raises(KeyboardInterrupt):
        s.Chain(script={"run:b": "ctrl-c"}).run(key="cut off")
    aborted = s.Chain(script={"run:b": "ctrl-c"}).run(key="cut off")
    assert (aborted.wait(0).status, s.Paused().run().wait(0).status) == ("aborted", "paused")
    assert "undo" in aborted.waiting_for
