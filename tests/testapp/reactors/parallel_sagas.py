"""Reactors with parallel steps. Each is `a`, a group, and `z`, unless it says otherwise."""

import asyncio
import os
import threading

from asgiref.sync import sync_to_async

from django_reactor import Lock, Reactor, Retry, Step, compose, interrupt, sleep, step
from tests.support.waiting import eventually
from tests.testapp.models import Effect
from tests.testapp.reactors.scenario_script import Act, Scenario, play, variant
from tests.testapp.reactors.scenarios import HOUR, THRICE, One, Pair, each


def act(kind=Act, **options):
    return step(kind, parallel=True, **options)


def branch(child, **options):
    return compose(child, parallel=True, **options)


def group(name, meta=None, first=None, **members):
    return variant(Scenario, f"Group{name}", meta, a=first or step(Act), **members, z=step(Act))


class AsyncAct(Act):
    async def run(self, script) -> str:
        return await sync_to_async(super().run)(script)


class UntilCancelled(Act):
    def run(self, script) -> str:
        answer = super().run(script)
        eventually(lambda: self.context.cancelled)
        return answer


class Onlooker(Step):
    def run(self):
        return sorted(self.context.results)


class Hangs(Act):
    timeout = 0.3

    def run(self, script):
        super().run(script)
        threading.Event().wait()


class ExitsOnce(Act):
    def run(self, script):
        answer = super().run(script)
        if self.context.attempt == 1:
            os._exit(1)
        return answer


class Exclusive(Act):
    """Logs as it comes and goes."""

    limits = (Lock("shared"),)

    def run(self, script):
        answer = super().run(script)
        play({"out": "nap=0.05"}, "out", self.context.run_id)
        Effect.objects.record("left", self.context.run_id)
        return answer


class FiveNoOps(Reactor):
    class Meta:
        parallel = True

    async def nothing(self):
        await asyncio.sleep(0)

    a, b, c, d, e = map(step, [nothing] * 5)


class FiveNoOpsInSequence(FiveNoOps):
    class Meta:
        parallel = False


Three = group("Three", b=act(), c=act(), d=act())
Mixed = group("Mixed", b=act(), c=act(AsyncAct), d=act(AsyncAct))
Atomic = group("Atomic", b=act(atomic=True), c=act(), d=act(atomic=True))
Branches = group("Branches", b=branch(Pair), c=branch(Pair))
Inner = variant(Scenario, "GroupInner", p=act(), q=act())
Nested = group("Nested", b=branch(Inner), c=branch(Pair))
Wired = variant(
    Scenario,
    "GroupWired",
    {"parallel": True},
    a=step(Act),
    b=step(Act, after="a"),
    c=step(Act),
    seen=step(Onlooker, after="b"),
)
Approved = variant(
    Scenario, "GroupApproved", {"parallel": True}, a=step(Act), ok=interrupt(), b=step(Act)
)
Cancelling = group("Cancelling", b=act(UntilCancelled), c=act())
Retrying = group("Retrying", b=act(retries=THRICE), c=act())
RetryingLate = group("RetryingLate", b=act(retries=Retry(2, base_delay=HOUR)), c=act())
Asking = group("Asking", b=interrupt(parallel=True), c=act(), d=act(after="b"))
Sleeping = group("Sleeping", b=sleep(0.2, parallel=True), c=act(), d=act(after="b"))
Bounded = group("Bounded", b=interrupt(parallel=True, deadline=0.3), c=act(UntilCancelled))
PastAPivot = group("PastAPivot", first=step(Act, pivot=True), b=act(), c=branch(Pair))
Committed = variant(Pair, "GroupCommitted", p=step(Act, pivot=True))
PivotWithin = group("PivotWithin", b=branch(Committed), c=act())
Tolerant = group("Tolerant", b=each(Inner, fail_fast=False, parallel=True), c=branch(Pair))
InElements = {
    "inline": group("InInline", b=each(Inner)),
    "fan_out": group("InFanOut", b=each(Inner, fan_out=True)),
}
FanOutBeside = group(
    "FanOutBeside", b=each(One, fan_out=True, concurrency=1, parallel=True), c=act()
)
Locking = group("Locking", b=act(Exclusive), c=act(Exclusive), d=act(Exclusive))
Borrowing = variant(Locking, "GroupBorrowing", {"limits": [Lock("shared")]})
Keeper = variant(Pair, "GroupKeeper", {"limits": [Lock("shared")]})
Needer = variant(Pair, "GroupNeeder", p=step(Exclusive), q=step(Act))
KeptFromAHook = group("KeptFromAHook", b=branch(Keeper, after="go"), go=act(), c=branch(Needer))
Correlated = group(
    "Correlated",
    b=act(),
    c=act(),
    d=sleep(HOUR),
    ok=interrupt(str, lambda b, c: f"{b} {c}", early=True),
)
Hanging = group("Hanging", c=act(), b=act(Hangs))  # The first gets the main thread, and its alarm.
Exiting = group("Exiting", b=act(ExitsOnce), c=act(), d=act())
Wide = variant(
    Scenario, "GroupWide", {"parallel": True}, **{f"s{n}": step(Onlooker) for n in range(70)}
)
