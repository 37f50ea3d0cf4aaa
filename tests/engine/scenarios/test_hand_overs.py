"""Where `run()` leaves the rest to a worker, and to which queue."""

import os

import pytest

from tests.engine.scenarios.modes import assert_did, did
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s

hand_overs = pytest.mark.parametrize(
    ("reactor", "in_caller"),
    [
        (s.InBackground, []),
        (s.BackgroundBeforeB, ["run:a"]),
        (s.BackgroundAfterB, ["run:a", "run:b"]),
    ],
    ids=["background", "before", "after"],
)


@hand_overs
def test_a_worker_does_the_rest_and_undoes_the_callers_steps_too(workers, reactor, in_caller):
    run = workers.settle(reactor(script={"run:c": "fail"}).run())
    assert_did(run, "run:a run:b run:c compensate:c undo:b undo:a")
    assert [effect.name for effect in Effect.objects.filter(pid=os.getpid())] == in_caller


@hand_overs
def test_run_returns_at_the_hand_over(drained, reactor, in_caller):
    run = reactor().run()
    assert (run.status, did(run)) == ("queued", in_caller)
    assert_did(drained.settle(run), "run:a run:b run:c")


@pytest.mark.parametrize(
    ("reactor", "last"), [(s.BackgroundAfterB, "run:b"), (s.BackgroundBeforeB, "run:a")]
)
def test_a_skipped_step_changes_no_hand_over(reactor, last):
    run = reactor(script={"run:a": "skip", "run:b": "skip"}).run()
    assert (run.status, did(run)[-1]) == ("queued", last)


@pytest.mark.parametrize(
    ("cue", "status", "rest"), [("halt", "halted", ""), ("fail", "failed", "compensate:b undo:a")]
)
def test_nothing_is_handed_over_after_a_halt_or_a_failure(drained, cue, status, rest):
    run = s.BackgroundAfterB(script={"run:b": cue}).run()
    assert run.status == status
    assert_did(drained.settle(run), "run:a run:b", rest)


def test_a_source_that_raises_on_the_worker_is_not_compensated(workers):
    run = workers.settle(s.BadlyWiredInBackground(script={"source": "unusual"}).run())
    assert_did(run, "run:a undo:a")
    assert (run.failure.step, run.failure.exception_class) == ("b", "Unusual")
    assert Effect.objects.get(name="source").pid != os.getpid()


def test_a_childs_hand_over_takes_the_whole_run_and_repeats_nothing(drained):
    run = s.ComposedHandOver().run()
    assert (run.status, did(run)) == ("queued", ["run:a", "run:b.p"])
    assert_did(drained.settle(run), "run:a run:b.p run:b.q run:c")


def test_a_background_reactor_is_resumed_on_a_worker(drained):
    run = drained.run(s.PausedInBackground()).resume("b", None)
    assert (run.status, did(run)) == ("queued", ["run:a"])
    assert drained.settle(run).succeeded


def test_meta_queue_picks_the_workers(workers, settings):
    settings.DJANGO_REACTOR = {}
    unserved = s.Chain().start()
    assert workers.run(s.OnOtherQueue()).succeeded
    assert (unserved.refresh().status, did(unserved)) == ("queued", [])
    assert "'default'" in unserved.waiting_for
