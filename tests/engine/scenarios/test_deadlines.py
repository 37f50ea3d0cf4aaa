"""Deadlines of runs and constructs, and `context.cancelled`."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from django_reactor import DefinitionError, InputError, InvalidState, Lock, Run, sleep, step
from django_reactor.models import Hold, Interrupt
from django_reactor.testing import drain
from tests.engine.scenarios.modes import assert_did, did, paths
from tests.support.costs import counting
from tests.testapp.reactors import scenarios as s
from tests.testapp.reactors import timed_sagas as t
from tests.testapp.reactors.scenario_script import Act, chain

NAIVE = datetime(2080, 1, 1)


def assert_exceeded(run, path, status="failed"):
    __tracebackhide__ = True
    failure = run.refresh().failure
    assert (run.status, failure.exception_class, failure.path) == (status, "DeadlineExceeded", path)


def test_it_ends_a_sleep(mode):
    run = mode.run(t.Bounded())
    assert (run.status, run.failure.exception_class) == ("failed", "DeadlineExceeded")
    assert paths(run, "undo") == paths(run, "run") != ["a", "c"]


@pytest.mark.parametrize("cue", ["fail", "snooze=3600"])
def test_a_steps_deadline_covers_its_retries_and_snoozes(mode, cue):
    run = mode.run(t.BoundedStep(script={"run:b": cue}))
    assert_exceeded(run, "b")
    assert_did(run, "run:a run:b compensate:b undo:a")


def test_it_cuts_off_no_body_and_starts_no_other():
    run = s.Chain(script={"run:b": "nap=1.1"}).run(deadline=1)
    assert_exceeded(run, "c")
    assert_did(run, "run:a run:b undo:b undo:a")


@pytest.mark.parametrize("last", ["c", "b.c"])
def test_it_does_not_fail_a_run_whose_last_step_has_completed(last):
    reactor = s.Chain if last == "c" else chain("EndsInAChild", b=s.compose(s.Chain), c=None)
    assert reactor(script={f"run:{last}": "nap=1.1"}).run(deadline=1).succeeded


def test_it_never_applies_to_a_rollback():
    retrying = chain("SlowUndo", a=step(Act, undo_retries=s.Retry(2, base_delay=s.HOUR)))
    run = retrying(script={"run:b": "fail", "undo:a": "fail, ok"}).start(deadline=60)
    drain()
    assert (run.refresh().failure.exception_class, run.rollback_failures) == ("RuntimeError", [])


def test_it_counts_from_when_the_run_is_due_and_overrides_meta():
    run = t.Bounded().start(delay=s.HOUR, deadline=timedelta(minutes=30))
    drain(until=timedelta(minutes=89))
    assert run.refresh().status == "waiting"
    drain(until=timedelta(minutes=2))
    assert_exceeded(run, "b")


def test_a_datetime_within_a_delay_fails_the_run_on_time():
    run = s.Chain().start(delay=s.HOUR, deadline=timezone.now() + timedelta(minutes=5))
    drain(until=timedelta(minutes=6))
    assert_exceeded(run, "a")
    assert did(run) == []


def test_a_source_gives_it_or_none(drained):
    assert_exceeded(drained.run(t.BoundedByInput(item=60)), "b")
    assert drained.run(t.BoundedByInput(item=0)).succeeded
    assert_exceeded(drained.run(t.BoundedUntil(when=timezone.now())), "b")
    assert "aware" in drained.run(t.BoundedUntil(when=NAIVE)).failure.reason


@pytest.mark.parametrize("holder", t.HeldWaiting)
def test_it_fires_in_a_run_that_is_paused_in_any_construct(holder):
    run = t.HeldWaiting[holder](items=[0]).start(deadline=60)
    drain()
    assert run.refresh().status == "paused"
    drain(until=61)
    assert_exceeded(run, "b")
    assert paths(run, "undo") == paths(run, "run")[::-1]
    assert not Interrupt.objects.filter(state="pending").exists()


def test_a_worker_fires_it_in_a_paused_run(workers, eventually):
    run = t.Waiting().start(deadline=1)
    eventually(lambda: run.refresh().finished)
    assert run.failure.exception_class == "DeadlineExceeded"


@pytest.mark.parametrize("holder", t.HeldBounded)
def test_a_childs_own_deadline_counts_from_its_beginning(background, holder):
    run = background.run(t.HeldBounded[holder](items=[0]))
    assert (run.failure.exception_class, run.failure.step) == ("DeadlineExceeded", "b")
    assert run.failure.path != "b"


def test_a_map_does_not_tolerate_its_own_deadline(drained, kind):
    run = drained.run(t.Tolerant[kind](items=[0], script={"run:b[0].q": "snooze=3600"}))
    assert_exceeded(run, "b")
    assert_did(run, "run:a run:b[0].p run:b[0].q compensate:b[0].q undo:b[0].p undo:a")


def test_a_fan_outs_bodies_finish_and_no_other_starts(workers):
    run = s.PairMaps["fan_out"](script={"run:b[0].p": "nap=4"}).start(deadline=2.5)
    assert_exceeded(workers.settle(run), "b")
    assert_did(run, "run:a run:b[0].p undo:b[0].p undo:a")


@pytest.mark.parametrize("reactor", [t.BoundedUnit, t.BoundedRunUnit])
def test_that_of_a_unit_bounds_its_run(reactor):
    run = reactor(script={"run:b": "snooze=3600"}).run()
    drain(until=61)
    assert run.succeeded
    assert_exceeded(run.results["b"], "b")


def test_it_ends_a_wait_for_a_lock(caller):
    holder = t.Locked().run()
    assert_exceeded(t.Locked().run(deadline=t.SOON), "a")
    assert {hold.execution_id for hold in Hold.objects.all()} == {holder.id}


@pytest.mark.parametrize("reactor", [t.PastPivot, t.PivotWithin])
def test_past_a_pivot_it_blocks_once(reactor):
    run = reactor().run(deadline=60 if reactor is t.PastPivot else None)
    drain(until=61)
    assert_exceeded(run, "b", "blocked")
    assert paths(run, "undo") == []
    assert run.recover().interrupts == ["b.b"]
    assert run.resume("b.b", "yes").succeeded


def test_a_fan_out_that_it_blocked_goes_on_once_recovered(drained):
    run = t.FanPastPivot(items=[0]).start()
    drain(until=61)
    assert_exceeded(run, "b", "blocked")
    assert drained.recover(run).interrupts == ["b[0].b"]
    assert drained.resume(run, "b[0].b", "yes").succeeded


def test_the_earlier_of_a_timeout_and_a_deadline_decides():
    timed_out, exceeded = t.TimesOutFirst().run(), t.BoundedWait().run()
    drain(until=3 * s.HOUR)
    assert timed_out.refresh().results["b"] == "late"
    assert_exceeded(exceeded, "b")


def test_a_payload_counts_only_if_it_came_in_time(eventually):
    punctual, late = (t.Waiting().run(deadline=1) for _ in "12")
    punctual.resume("b", "yes", background=True)
    eventually(lambda: timezone.now().timestamp() > late.execution.deadline_at + 0.1)
    with pytest.raises(InvalidState, match="timed out"):
        late.resume("b", "yes")
    drain()
    assert_exceeded(late, "b")
    assert_exceeded(punctual, "c")
    assert punctual.results["b"] == "yes"


def test_of_a_payload_a_deadline_and_an_undo_one_outcome_is_recorded(workers, eventually):
    def race(number):
        run, accepted = t.Racing().start(), False
        try:
            eventually(run.execution.records.filter(path="b").exists)
            time.sleep(number * 0.02)
            with suppress(InvalidState):
                accepted = bool(run.resume("b", "yes", background=True))
            if number % 3 == 0:
                run.undo(background=True)
            eventually(lambda: run.refresh().finished and run.execution.token is None)
            return run, accepted
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        raced = list(pool.map(race, range(12)))
    for run, accepted in raced:
        endings = run.execution.records.filter(path="b", action="run")
        outcomes = [x.status for x in endings if x.status in ("completed", "failed")]
        wanted = ["completed" if accepted else "failed"]
        assert outcomes == wanted or (run.status == "undone" and not outcomes)


def test_its_word_keeps_the_release_away():
    run = t.Waiting().run(deadline=60)
    assert run.refresh().execution.outline == "a b c <deadline>"
    assert t.BoundedWait().run().execution.outline.endswith("<deadline>")


@pytest.mark.parametrize("deadline", [-1, "soon", NAIVE, True])
def test_a_bad_one_is_refused(deadline):
    with pytest.raises(InputError, match="deadline"):
        s.Chain().run(deadline=deadline)
    with pytest.raises(DefinitionError, match="deadline"):
        chain("BadDeadline", {"deadline": deadline})
    with pytest.raises(DefinitionError, match="deadline"):
        chain("BadDeadline", b=sleep(1, deadline=deadline))


@pytest.mark.parametrize("body", ["plain", "async", "fan_out"])
@pytest.mark.parametrize("request_", ["undo", "halt"])
def test_a_body_learns_of_a_request(workers, eventually, body, request_):
    run = t.Watching[body]().start()
    eventually(lambda: "watching" in did(run))
    run.halt() if request_ == "halt" else run.undo(background=True)
    eventually(lambda: run.refresh().finished)
    assert "compensate:False" in did(run)
    assert '"stopped"' in run.execution.records.filter(status="failed").first().failure


@pytest.mark.parametrize("body", ["plain", "async", "atomic"])
def test_a_body_learns_of_a_deadline(caller, body):
    assert t.Watching[body]().run(deadline=1).failure.reason == "stopped"


def test_an_element_learns_of_its_runs_deadline(drained):
    run = drained.settle(t.Watching["fan_out"]().start(deadline=2))
    assert run.failure.reason == "stopped"


@pytest.mark.parametrize("reactor", t.LookingOnce)
def test_a_first_look_that_comes_late_is_right(reactor):
    assert reactor().run().value is True


def test_looking_makes_no_statement_on_the_bodys_connection():
    def look(self):
        with counting() as cost:
            assert not any(self.context.cancelled for _ in range(10_000))
        return cost["statements"]

    assert chain("Looks", c=step(look))().run().value == 0


def test_it_works_within_a_tests_transaction():
    def look(self):
        Run.get(self.context.run_id).halt()
        return self.context.cancelled

    with transaction.atomic():
        run = chain("LooksInATransaction", b=step(look))().start()
        drain()
        assert run.refresh().results["b"] is True


@pytest.mark.parametrize("fan_out", [False, True])
@pytest.mark.parametrize("last", [True, False])
def test_an_elements_payload_counts_only_if_it_came_in_time(eventually, fan_out, last):
    ending = {"c": None} if last else {}
    child = chain(f"Asks{fan_out}{last}", b=s.interrupt(str), **ending)
    elements = s.map_each(child, s.ref("items"), "item", fan_out=fan_out, deadline=2)
    reactor = chain(f"AsksEach{fan_out}{last}", b=elements, c=None)
    punctual, late = (reactor(items=[0]).start() for _ in "12")
    drain(until=0)
    punctual.resume("b[0].b", "yes", background=True)
    closes_at = max(Interrupt.objects.values_list("expires_at", flat=True))
    eventually(lambda: timezone.now().timestamp() > closes_at + 0.1)
    with pytest.raises(InvalidState, match="timed out"):
        late.resume("b[0].b", "yes", background=True)
    drain()
    assert_exceeded(late, "b")
    assert punctual.refresh().status == ("completed" if last else "failed")
    assert "run:b[0].c" not in did(punctual)


def test_a_pause_that_the_deadline_never_reached_takes_a_payload_once_recovered():
    asking = chain("AsksWithin", b=s.interrupt(str))
    meta = {"limits": [Lock("one")]}
    locked = chain("LockedPastPivot", meta, a=step(Act, pivot=True), b=s.compose(asking))
    run = locked().start(deadline=60)
    drain(until=0)
    holder = chain("Holds", a=step(Act, limits=[Lock("one")]))(script={"run:a": "snooze=600, ok"})
    holder.start()
    drain(until=61)
    assert_exceeded(run, "b", "blocked")
    drain(until=600)
    assert run.recover().interrupts == ["b.b"]
    assert run.resume("b.b", "yes").succeeded
