"""`Snooze` and `run.wake()`."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from django_reactor import InputError, Run, Snooze
from django_reactor.models import Execution, Hold
from django_reactor.testing import drain, mock_step
from tests.engine.scenarios.modes import assert_did, did, paths
from tests.support.costs import assert_same_cost, counting
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s
from tests.testapp.reactors import timed_sagas as t

FOR_EVER = {"run:b": "snooze=3600"}


def trace(run):
    return [(x.status, x.attempt) for x in run.refresh().trace if x.path == "b"]


def test_a_snooze_uses_no_attempt_and_keeps_the_key(mode):
    run = mode.run(t.Polling(script={"run:b": "snooze=0.01, fail, raise-snooze=0, snooze=0, ok"}))
    attempts, keys = zip(*map(str.split, Effect.objects.names("polls")), strict=True)
    assert (run.value, "".join(attempts), len(set(keys))) == ("c", "11222", 1)
    assert trace(run) == [("failed", 1), ("snoozed", 2), ("completed", 2)]


def test_an_async_body_snoozes(mode):
    assert_did(mode.run(t.AsyncPolling()), "run:a poll poll poll run:c")


def test_an_atomic_body_commits_its_writes(mode):
    run = mode.run(t.AtomicPolling(script={"run:b": "snooze=0.01, raise-snooze=0, snooze=0, ok"}))
    assert_did(run, "run:a run:b run:b run:b run:b run:c")
    assert trace(run) == [("snoozed", 1), ("completed", 1)]


def test_it_leaves_its_caller_and_logs_only_at_debug(caplog):
    caplog.set_level(logging.DEBUG, "django_reactor")
    run = t.Polling(script=FOR_EVER).run()
    assert (run.status, "the snooze of b" in run.waiting_for) == ("waiting", True)
    assert {x.levelname for x in caplog.records if "snoozed" in x.message} == {"DEBUG"}


def test_a_step_that_is_undone_while_it_snoozes_is_compensated():
    assert_did(t.Polling(script=FOR_EVER).run().undo(), "run:a run:b compensate:Snooze undo:a")


def test_it_keeps_its_lock_until_it_is_rolled_back():
    first, second = (t.LockedPolling(script=FOR_EVER).start() for _ in "12")
    drain(until=2 * s.HOUR + 1)
    assert (paths(first, "run"), paths(second, "run")) == (["a", "b", "b", "b"], ["a"])
    second.undo(), first.undo()
    assert not Hold.objects.exists()


def test_a_hook_that_snoozes_is_told_what_to_do_instead():
    [failed] = s.Chain(script={"undo:b": "snooze=1"}).run().undo().rollback_failures
    assert "undo_retries=" in failed.reason


@pytest.mark.parametrize("when", ["soon", None, float("nan"), True])
def test_what_is_no_duration_is_refused(when):
    with pytest.raises(InputError, match="snooze"):
        Snooze(when)


def test_a_datetime_follows_the_clock_of_a_test():
    moment = timezone.now() + timedelta(days=2)
    run = s.Chain().start(delay=s.HOUR)
    with mock_step(s.Chain, "b", raises=Snooze(moment)):
        drain(until=timedelta(days=1))
    drain(until=timedelta(hours=23))
    assert run.refresh().status == "waiting"
    drain(until=timedelta(hours=2))
    assert run.refresh().succeeded


def test_a_late_snooze_costs_what_an_early_one_did():
    run, costs = s.Chain().start(), []
    with mock_step(s.Chain, "b", raises=Snooze(s.HOUR)):
        drain(until=0)
        for _ in range(120):
            with counting() as cost:
                run.wake()
                drain(until=0)
            costs.append(cost)
    assert_same_cost(costs[10], costs[-1])
    assert trace(run) == [("snoozed", 1)]
    assert '"times": 121' in run.execution.records.get(path="b").value


def test_a_crash_in_a_later_call_is_recorded_and_keeps_the_lock(drained):
    run = t.LockedPolling(script={"run:b": "snooze=1, ctrl-c, snooze=3600, ok"}).start()
    with pytest.raises(KeyboardInterrupt):
        drain()
    assert trace(run) == [("snoozed", 1), ("interrupted", 1)]
    assert Hold.objects.get().state == "held"
    assert drained.settle(run).succeeded


@pytest.mark.parametrize("holder", t.HeldPolling)
def test_wake_reaches_a_snooze_in_any_construct(workers, eventually, holder):
    inner = "b[0].b" if holder in ("map", "fan_out") else "b.b"
    script = {f"run:{inner}": "snooze=3600, ok"}
    run = t.HeldPolling[holder](script=script, items=[0]).start()
    eventually(run.execution.records.filter(status="snoozed").exists)
    assert workers.settle(run.wake()).succeeded
    assert paths(run, "run").count(inner) == 2


@pytest.mark.parametrize(
    "reactor",
    [
        s.Sleeper(when=timedelta(days=1)),
        t.SlowRetry(script={"run:b": "fail, ok"}),
        t.Polling(script={"run:b": "snooze=3600, ok"}),
    ],
)
def test_wake_ends_a_sleep_a_retry_delay_and_a_snooze(reactor):
    run = reactor.start()
    drain(until=0)
    assert asyncio.run(run.awake()).status == "waiting"
    drain(until=0)
    assert run.refresh().succeeded


def test_wake_ends_a_retry_delay_in_a_caller(eventually):
    def call():
        try:
            return t.SlowRetry(script={"run:b": "fail, ok"}).run()
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(call)
        row = eventually(Execution.objects.filter(waiting_for__startswith="attempt 2").first)
        Run.get(row.id).wake()
        assert running.result(30).succeeded


def test_wake_leaves_delays_timeouts_and_finished_runs_alone():
    runs = [s.Chain().start(delay=60), t.BoundedWait().run(), s.Sleeper(when=60).run().halt()]
    before = [(run.refresh().status, run.execution.due_at, did(run)) for run in runs]
    for run in runs:
        run.wake()
    assert [(run.status, run.execution.due_at, did(run)) for run in runs] == before


def test_a_step_that_snoozes_and_is_then_skipped_is_not_compensated(mode):
    run = mode.run(s.Chain(script={"run:a": "snooze=0, skip", "run:b": "fail"}))
    assert [call for call in did(run) if not call.startswith("run:")] == ["compensate:b"]
