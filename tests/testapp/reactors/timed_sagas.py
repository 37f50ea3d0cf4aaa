"""Steps that snooze, deadlines and loops."""

import asyncio
import time
from typing import Any

from django_reactor import (
    Failure,
    Lock,
    Retry,
    Snooze,
    Step,
    async_reactor,
    async_step,
    compose,
    interrupt,
    ref,
    repeat,
    sleep,
    step,
)
from tests.support.waiting import eventually
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s
from tests.testapp.reactors.scenario_script import Act, OneWayAct, Scenario, chain, play, variant

SOON = 0.4


def holding(name, child):
    return {kind: chain(f"{name}In_{kind}", b=hold(child)) for kind, hold in s.HOLDERS.items()}


# Snoozes


class Poll(Step):
    def run(self, script):
        context = self.context
        Effect.objects.record(f"{context.attempt} {context.idempotency_key}", "polls")
        return play(script, "run:b", context.run_id)

    def compensate(self, error):
        Effect.objects.record(f"compensate:{error.exception_class}", self.context.run_id)


class AsyncPoll(Step):
    async def run(self):
        await Effect.objects.acreate(name="poll", run=str(self.context.run_id))
        if await Effect.objects.filter(name="poll").acount() < 3:
            raise Snooze(0.01)


Polling = chain("Polling", b=step(Poll, retries=Retry(2, base_delay=0.01)))
AtomicPolling = chain("AtomicPolling", b=step(Poll, atomic=True))
AsyncPolling = chain("AsyncPolling", b=step(AsyncPoll))
LockedPolling = chain("LockedPolling", b=step(Act, limits=[Lock("polled")]))
SlowRetry = chain("SlowRetry", b=step(Act, retries=Retry(2, base_delay=s.HOUR)))
HeldPolling = holding("Polling", s.Chain)

# Deadlines

Waiting = chain("Waiting", b=interrupt(str))
Bounded = chain("Bounded", {"deadline": SOON}, b=sleep(s.HOUR))
BoundedStep = chain("BoundedStep", b=step(Act, deadline=SOON, retries=Retry(2, base_delay=s.HOUR)))
BoundedByInput = chain("BoundedByInput", b=sleep(s.HOUR, deadline=lambda item: item or None))
BoundedUntil = chain(
    "BoundedUntil", b=sleep(s.HOUR, deadline=ref("when")), __annotations__={"when": Any}
)
BoundedWait = chain(
    "BoundedWait", b=interrupt(str, timeout=2 * s.HOUR, default="", early=True, deadline=s.HOUR)
)
TimesOutFirst = chain("TimesOutFirst", b=interrupt(timeout=60, default="late", deadline=s.HOUR))
Racing = chain("Racing", b=interrupt(str, timeout=0.15, early=True, deadline=0.15))
HeldBounded = holding("Bounded", Bounded)
HeldWaiting = holding("Waiting", Waiting)
PastPivot = chain("BoundedPastPivot", a=step(Act, pivot=True), b=compose(Waiting))
PivotWithin = chain(
    "PivotWithin", b=compose(variant(Waiting, "Pivoting", a=step(Act, pivot=True)), deadline=60)
)
FanPastPivot = chain(
    "BoundedFanPastPivot", a=step(Act, pivot=True), b=s.each(Waiting, fan_out=True, deadline=60)
)
Tolerant = s.both_maps("BoundedTolerant", s.Pair, fail_fast=False, deadline=60)
BoundedUnit = chain("BoundedUnit", b=async_step(OneWayAct, deadline=60))
BoundedRunUnit = chain("BoundedRunUnit", b=async_reactor(Waiting, deadline=60))
Locked = chain("BoundedLocked", {"limits": [Lock("bounded")]}, b=sleep(s.HOUR))


class Watchful(Step):
    def run(self):
        Effect.objects.record("watching", self.context.run_id)
        eventually(lambda: self.context.cancelled)
        raise Failure("stopped")

    def compensate(self):
        Effect.objects.record(f"compensate:{self.context.cancelled}", self.context.run_id)


class AsyncWatchful(Watchful):
    async def run(self):
        await Effect.objects.acreate(name="watching", run=str(self.context.run_id))
        async with asyncio.timeout(30):
            while not self.context.cancelled:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        raise Failure("stopped")


class LooksOnce(Step):
    def run(self):
        time.sleep(2 * SOON)
        return self.context.cancelled


class AsyncLooksOnce(Step):
    async def run(self):
        await asyncio.sleep(4 * SOON)
        return self.context.cancelled


Watching = {
    "plain": chain("Watching", b=step(Watchful)),
    "async": chain("AsyncWatching", b=step(AsyncWatchful)),
    "atomic": chain("AtomicWatching", b=step(Watchful, atomic=True)),
}
Watching["fan_out"] = chain("FanWatching", b=s.each(Watching["plain"], over=[0], fan_out=True))
LookingOnce = [
    variant(Scenario, x.__name__, look=step(x, deadline=SOON)) for x in (LooksOnce, AsyncLooksOnce)
]

# Loops


class Round(Scenario):
    """It counts."""

    count: int = 0
    p = step(Act)

    @step
    def next(self, count):
        assert self.context.index == count
        return count + 1


class Adds(Scenario):
    count: int
    next = step(lambda self, count: count + 1)


def thrice(child=Round, **options):
    return repeat(child, **{"feed": "count", "until": lambda count: count == 3, **options})


def echoing(name, b, **members):
    return chain(name, b=b, c=step(Act), echo=step(lambda self, b: b), **members)


Looping = echoing("Looping", thrice())
Paced = echoing("Paced", thrice(every=0.05))
Hourly = echoing("Hourly", thrice(every=s.HOUR))
Endless = echoing("Endless", thrice(until=lambda count: False, every=60, max_rounds=10**6))
TooFew = echoing("TooFew", thrice(max_rounds=2))
JustEnough = echoing("JustEnough", thrice(max_rounds=3))
BadUntil = echoing("BadUntil", thrice(until=lambda count: 1 / 0))
Unfed = echoing("Unfed", repeat(s.One, until=lambda path: "[1]" in path))
Misfed = echoing("Misfed", repeat(s.One, feed="item", until=lambda path: False))
LoopPastPivot = echoing("LoopPastPivot", thrice(), a=step(Act, pivot=True))
HeldLooping = holding("Looping", Looping)
Asking = echoing(
    "Asking",
    repeat(
        variant(Scenario, "Asks", answer=interrupt(int, lambda: "ask", early=True)),
        feed="item",
        until=lambda answer: answer == 0,
        every=s.HOUR,
    ),
)
