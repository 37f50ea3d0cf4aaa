"""The reactors of tests/engine/scenarios. Each is `a`, `b`, `c` unless it says otherwise."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import BaseModel, Field

from django_reactor import (
    Reactor,
    Retry,
    Step,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    sleep,
    step,
    switch,
)
from tests.testapp.models import Account, Effect, Widget
from tests.testapp.reactors.scenario_script import (
    Act,
    OneWayAct,
    Scenario,
    ScenarioChain,
    ScenarioOne,
    ScenarioPair,
    chain,
    play,
    variant,
)

Chain, One, Pair = ScenarioChain, ScenarioOne, ScenarioPair
THRICE = Retry(max_attempts=3, base_delay=0.01)
HOUR = 3600


def each(child, **options):
    return map_each(child, **{"over": ref("items"), "item": "item", **options})


def both_maps(name, child, **options):
    """An inline map, and a fan-out whose order is as fixed, since it runs one at a time."""
    return {
        "inline": chain(f"Inline{name}", b=each(child, **options)),
        "fan_out": chain(f"FanOut{name}", b=each(child, fan_out=True, concurrency=1, **options)),
    }


# Steps


def scripted_source(script):
    return play(script, "source", "")


class Bodiless(Step):
    def compensate(self):
        Effect.objects.record("compensate:b", self.context.run_id)


class TakesANumber(Act):
    validate = True

    def run(self, script, given: int):
        return super().run(script)


class Reporter(Step):
    """Logs what its body and hooks are given."""

    def run(self, script, given):
        self._log(given, self.context.attempt)
        given.append("changed")
        return play(script, "body", "") or {"id": 7}

    def compensate(self, given, error):
        self._log(given, error.exception_class, error.reason)

    def undo(self, given, result):
        self._log(given, result, self.context.results["a"])

    def _log(self, *values):
        Effect.objects.record(repr(values), "values")
        Effect.objects.record(self.context.step_key, "step keys")
        Effect.objects.record(self.context.idempotency_key, "idempotency keys")


class ScenarioDeletedRow(ScenarioChain):
    account: Account

    @step(retries=THRICE)
    def b(self, script, account):
        play(script, "run:b", self.context.run_id)
        account.delete()
        return play(script, "deleted", "")

    @b.compensate
    def void(self, script):
        play(script, "compensate:b", self.context.run_id)

    @step(retries=THRICE)
    def c(self, script, account):
        play(script, "run:c", self.context.run_id)

    @c.compensate
    def never(self, script):
        play(script, "compensate:c", self.context.run_id)


class ScenarioDiamond(Scenario):
    d = step(Act, args={"given": lambda b, c: [b, c]})
    c = step(Act, after="a")
    b = step(Act, args={"given": ref("a")})
    a = step(Act)


RETRIED = {"retries": THRICE}
BadArguments = {
    "function": chain("BadFunction", b=step(Act, args={"given": scripted_source}, **RETRIED)),
    "transform": chain(
        "BadTransform",
        b=step(Act, args={"given": ref("script", transform=scripted_source)}, **RETRIED),
    ),
}
BadPath = chain("BadPath", b=step(Act, args={"given": ref("script", "absent")}, **RETRIED))
InvalidArgument = chain("InvalidArgument", b=step(TakesANumber, args={"given": "x"}, **RETRIED))
Validated = chain("Validated", b=step(Act, validate=True, **RETRIED))
Timed = chain("Timed", b=step(Act, timeout=0.05))
NoBody = chain("NoBody", b=step(Bodiless))
NoHooks = chain("NoHooks", b=step(lambda self: "b"))
Reporting = chain("Reporting", b=step(Reporter, args={"given": lambda a: [a]}, **RETRIED))
Echo = chain("Echo", c=step(lambda self, b: b))

# Retries

Retried = chain("Retried", b=step(Act, **RETRIED))
RetriedOnTimeouts = chain("RetriedOn", b=step(Act, retries=Retry(3, base_delay=0, on=OSError)))
RetriedHooks = chain(
    "RetriedHooks", a=step(Act, undo_retries=THRICE), b=step(Act, undo_retries=THRICE)
)
RetriedByDefault = chain(
    "RetriedByDefault", RETRIED, b=compose(Pair), c=step(Act, retries=Retry(2, base_delay=0))
)
RetriedSlowly = chain("RetriedSlowly", b=step(Act, retries=Retry(2, base_delay=0.3)))
RetriedInAnHour = chain("RetriedInAnHour", b=step(Act, retries=Retry(2, base_delay=HOUR)))
RetriedPair = variant(Pair, "RetriedPair", q=step(Act, **RETRIED))

# Compose and switch


class ScenarioPositive(ScenarioOne):
    item: Annotated[int, Field(gt=0)]
    size: float = 2

    @step
    def doubled(self):
        return (self.item, self.size, self.context.index)


Composed = chain("Composed", b=compose(Pair))
ComposedRetried = chain("ComposedRetried", b=compose(RetriedPair))
ComposedPositive = chain("ComposedPositive", b=compose(ScenarioPositive, args={"size": 5}))
Switched = chain("Switched", b=switch(on=ref("item"), cases={0: Pair, 1: One}))
SwitchedWithDefault = chain("Defaulted", b=switch(on=ref("item"), cases={0: Pair}, default=One))
BadSwitch = chain("BadSwitch", b=switch(on=scripted_source, cases={0: Pair}))

# Maps


class ScenarioWidgetName(Reactor):
    item: Widget

    @step
    def p(self):
        return self.item.name


class ScenarioGrower(Reactor):
    item: Widget

    @step
    def p(self):
        Widget.objects.create(name="new")
        return self.item.name


class ScenarioCheap(Reactor):
    """Writes no log, so that it can be mapped over many items."""

    item: int

    @step
    def p(self, item):
        return 1 // item

    @p.undo
    def reverse(self):
        pass

    @p.compensate
    def clean_up(self):
        pass


def counted(script, items):
    play(script, "source", "")
    for item in items:
        play(script, f"yield:{item}", "")
        yield item


def describe(results):
    return {
        "values": list(results),
        "count": len(results),
        "outcomes": [(o.index, o.item, o.status, o.value) for o in results.outcomes],
        "failures": [(o.index, o.failure.path, o.failure.reason) for o in results.failures],
    }


def _account_widgets():
    return Account.objects.get().widget_set


Maps = both_maps("Map", One)
PairMaps = both_maps("PairMap", Pair)
TolerantMaps = both_maps("TolerantMap", Pair, fail_fast=False)
DescribedMaps = both_maps("DescribedMap", One, fail_fast=False, collect=describe)
BadCollectMaps = both_maps("BadCollectMap", One, collect=lambda results: 1 / 0)
RetriedMaps = both_maps("RetriedMap", RetriedPair)
GeneratorMaps = both_maps("GeneratorMap", RetriedPair, over=counted)
PositiveMaps = both_maps("PositiveMap", ScenarioPositive)
QuerySetMaps = both_maps(
    "QuerySetMap", ScenarioGrower, over=lambda: Widget.objects.order_by("name")
)
ManagerMaps = both_maps("ManagerMap", ScenarioWidgetName, over=_account_widgets)
NotIterableMaps = both_maps("NotIterableMap", One, over=ref("item"))
ReadMap = chain("ReadMap", b=each(One), c=step(lambda self, b: describe(b)))
CheapMap = chain("CheapMap", b=each(ScenarioCheap))
CheapFanOut = chain("CheapFanOut", b=each(ScenarioCheap, fan_out=True))
FanOut = chain("FanOut", b=each(One, fan_out=True))
PairFanOut = chain("PairFanOut", b=each(Pair, fan_out=True))
NarrowFanOut = chain("NarrowFanOut", b=each(Pair, fan_out=True, concurrency=2))
NestedFanOut = chain(
    "NestedFanOut",
    b=each(variant(Scenario, "InnerFanOut", m=each(One, fan_out=True)), fan_out=True),
)

# Async units


def _read(self, script, b):
    play(script, "run:c", self.context.run_id)
    return b.value


def _reader():
    reader = step(_read)
    reader.compensate(lambda self, script: play(script, "compensate:c", self.context.run_id))
    return reader


UnreadStep = chain("UnreadStep", b=async_step(OneWayAct, **RETRIED))
ReadStep = chain("ReadStep", b=async_step(OneWayAct), c=_reader())
InspectedStep = chain("InspectedStep", b=async_step(OneWayAct), c=step(lambda self, b: b.failed))
WiredStep = chain(
    "WiredStep", b=async_step(lambda self, a, n: (a, n), args={"n": ref("items", 1)}), c=_reader()
)
BadlyWiredStep = chain("BadlyWiredStep", b=async_step(OneWayAct, args={"given": scripted_source}))
UnreadReactor = chain("UnreadReactor", b=async_reactor(Pair))
ReadReactor = chain("ReadReactor", b=async_reactor(RetriedPair), c=_reader())
InvalidReactor = chain("InvalidReactor", b=async_reactor(ScenarioPositive))

# Interrupts and sleeps


class Approval(BaseModel):
    by: str
    amount: Annotated[int, Field(gt=0)] = 1


def paused_pair(name, **options):
    return variant(One, name, ask=interrupt(**options), q=step(Act))


class ScenarioTwoApprovals(Scenario):
    a = step(Act)
    legal = interrupt()
    finance = interrupt()
    c = step(Act)


class ScenarioSleeper(ScenarioChain):
    when: datetime | timedelta | Any = 0.05

    b = sleep(ref("when"))


Paused = chain("Paused", b=interrupt())
Approved = chain("Approved", b=interrupt(Approval), c=step(lambda self, b: b))
Expiring = chain("Expiring", b=interrupt(timeout=HOUR))
ExpiringSoon = chain("ExpiringSoon", b=interrupt(timeout=0.3))
Correlated = chain("Correlated", b=interrupt(correlation_id=lambda item: f"order-{item}"))
TwoApprovals, Sleeper = ScenarioTwoApprovals, ScenarioSleeper
ApprovalsInTurn = variant(TwoApprovals, "ApprovalsInTurn", finance=interrupt(after="legal"))
ApprovalsOneExpiring = variant(TwoApprovals, "OneExpiring", finance=interrupt(timeout=HOUR))
PausedPair = paused_pair("PausedPair")
PausedMaps = both_maps("PausedMap", PausedPair)
CorrelatedFanOut = chain(
    "CorrelatedFanOut",
    b=each(paused_pair("CorrelatedPair", correlation_id=ref("item")), fan_out=True),
)
ExpiringFanOut = chain(
    "ExpiringFanOut", b=each(paused_pair("ExpiringPair", timeout=HOUR), fan_out=True, concurrency=1)
)
SleepingPair = variant(One, "SleepingPair", nap=sleep(ref("item")), q=step(Act))
SleepingFanOut = chain("SleepingFanOut", b=each(SleepingPair, fan_out=True, concurrency=1))
BlinkingPair = variant(SleepingPair, "BlinkingPair", nap=sleep(lambda item: item / 10_000))
BlinkingFanOut = chain("BlinkingFanOut", b=each(BlinkingPair, fan_out=True))

# Hand-overs

InBackground = chain("InBackground", {"background": True})
BackgroundAfterB = chain("BackgroundAfterB", {"background_after": "b"})
BackgroundBeforeB = chain("BackgroundBeforeB", {"background_before": "b"})
BadlyWiredInBackground = variant(BadArguments["function"], "BadBefore", {"background_before": "b"})
ComposedHandOver = chain(
    "ComposedHandOver", b=compose(variant(Pair, "HandedOverPair", {"background_after": "p"}))
)
OnOtherQueue = chain("OnOtherQueue", {"queue": "other"})
FanOutToOtherQueue = chain(
    "FanOutToOtherQueue", b=each(variant(One, "OneOnOtherQueue", {"queue": "other"}), fan_out=True)
)
PausedInBackground = variant(Paused, "PausedInBackground", {"background": True})

# Every construct in every other

HOLDERS = {
    "compose": compose,
    "switch": lambda child: switch(on=lambda: "only", cases={"only": child}),
    "map": each,
    "fan_out": lambda child: each(child, fan_out=True, concurrency=1),
}
LEAVES = {
    "interrupt": interrupt,
    "sleep": lambda: sleep(0.01),
    "async_step": lambda: async_step(OneWayAct),
    "async_reactor": lambda: async_reactor(One),
}
_INNER = {name: hold(One) for name, hold in HOLDERS.items()}
_INNER |= {name: leaf() for name, leaf in LEAVES.items()}
_MIDDLES = {name: chain(f"Holding_{name}", b=inner) for name, inner in _INNER.items()}
#: `a`, then `b` holding a chain whose own `b` is the inner construct, then `c`.
Nested = {
    (outer, inner): chain(f"Nested_{inner}_in_{outer}", b=hold(middle))
    for outer, hold in HOLDERS.items()
    for inner, middle in _MIDDLES.items()
}
