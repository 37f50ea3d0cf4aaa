"""`drain(until=)`, `eager()`, and rate limits under `TestCase`."""

import asyncio
from datetime import datetime, timedelta

import pytest
import time_machine
from django.test import TestCase, override_settings
from django.utils import timezone

from django_reactor import (
    InputError,
    OrderedLock,
    RateLimit,
    Reactor,
    WaitTimeout,
    interrupt,
    ref,
    sleep,
    step,
)
from django_reactor.testing import drain, eager
from tests.engine.scenarios.modes import did
from tests.test_checks import LOCAL_CACHE
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s
from tests.testapp.reactors.scenario_script import Act, chain

DAY = timedelta(days=1)


class Dunning(Reactor):
    due: datetime

    grace = sleep(DAY)
    paid = interrupt(timeout=2 * DAY, default=False)
    last_day = sleep(ref("due"))


class Paced(Reactor):
    @step(limits=[RateLimit("paced", "2/day;100/second", wait=0)])
    def call(self):
        pass


Naps = chain("Naps", a=sleep(DAY), b=sleep(DAY), c=sleep(DAY))
KeepsItsPlace = chain(
    "KeepsItsPlace", {"limits": [OrderedLock("line")]}, b=interrupt(), c=step(Act)
)


@pytest.mark.parametrize("again", range(2))
@pytest.mark.parametrize("as_moment", [False, True])
def test_the_clock_moves_so_far_and_no_further_and_starts_afresh_in_each_test(db, as_moment, again):
    now, seen = timezone.now(), []
    run = Dunning(due=now + 5 * DAY).start()
    for day in range(1, 6):
        drain(until=now + day * DAY + timedelta(minutes=1) if as_moment else DAY)
        seen.append(run.refresh().status)
    assert seen == ["paused", "paused", "waiting", "waiting", "completed"]


def test_a_timer_at_the_very_end_fires_and_one_just_after_does_not(db):
    on_time, late = Naps().start(), Naps().start(delay=60)
    drain(until=3 * DAY)
    assert (on_time.refresh().status, late.refresh().status) == ("completed", "waiting")


def test_it_works_under_a_frozen_clock(db):
    with time_machine.travel("2020-01-01", tick=False):
        run = Dunning(due=timezone.now() + 5 * DAY).start()
        drain(until=timezone.now() + 4 * DAY)
        assert list(run.refresh().results) == ["grace", "paid"]
        drain(until=timezone.now() + 5 * DAY)
        assert run.refresh().succeeded


def test_a_timer_with_a_moment_left_ends_under_a_frozen_clock(db):
    with time_machine.travel("2020-01-01", tick=False):
        run = s.Sleeper(when=0.00001).start()
        drain(until=1)
    assert run.refresh().succeeded


def test_timers_of_all_kinds_fire_in_their_order(db):
    s.Sleeper(when=2 * s.HOUR).start()
    s.Expiring().start(delay=1800)
    s.RetriedInAnHour(script={"run:b": "fail, halt"}).start()
    s.SleepingFanOut(items=[3 * s.HOUR, 5 * s.HOUR]).start()
    drain(until=1801)
    before = len(Effect.objects.names())
    drain(until=4 * s.HOUR)
    assert Effect.objects.names()[before:] == ["run:b", "undo:a", "run:c", "run:b[0].q"]


def test_no_time_runs_only_what_is_due(db):
    run = s.RetriedInAnHour(script={"run:b": "fail"}).start()
    drain(until=0)
    drain(until=timezone.now() - DAY)
    assert did(run) == ["run:a", "run:b"]


@pytest.mark.parametrize("options", [{"until": "1d"}, {"until": -1}, {"until": 1, "advance": 1}])
def test_a_bad_until_is_refused(db, options):
    with pytest.raises(InputError, match="until"):
        drain(**options)


def test_eagerly_nothing_blocks(db):
    with eager():
        assert s.Sleeper(when=DAY).start().wait(0).succeeded
        assert s.RetriedInAnHour(script={"run:b": "fail, ok"}).run().succeeded
        assert s.ReadReactor().run().value == "q"
        assert KeepsItsPlace().start().wait().status == "paused"
        with pytest.raises(WaitTimeout, match="line"):
            KeepsItsPlace().start().wait()
    with pytest.raises(WaitTimeout):
        s.Chain().start().wait(0)


def test_eagerly_the_async_twin_drains_too(transactional_db):
    run = s.Chain().start(delay=DAY)
    with eager():
        assert asyncio.run(run.await_()).succeeded


@override_settings(CACHES=LOCAL_CACHE)
class RatesWithNoRedis(TestCase):
    def test_a_limit_holds_within_a_test(self):
        assert [Paced().run().succeeded for _ in "abc"] == [True, True, False]

    def test_and_another_test_has_counts_of_its_own_that_expire(self):
        with time_machine.travel(timezone.now(), tick=False) as clock:
            assert [Paced().run().succeeded for _ in "abc"] == [True, True, False]
            clock.shift(2 * DAY)
            assert Paced().run().succeeded
