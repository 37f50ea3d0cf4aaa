"""Makes real reactor classes from shapes. Their bodies and hooks report to a `World`."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from uuid import UUID

import django_reactor as dr
from django_reactor.models import StepRecord
from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.crews import sent_off
from tests.testapp.models import Effect

RETRY_DELAY, INTERRUPT_TIMEOUT = 60, 1_000_000
CAPACITY = {"lock": 1, "semaphore": 2, "ordered": 1}


@dataclass(frozen=True)
class Moment:
    tick: int
    #: The id of the newest record.
    record: int
    #: How often time has passed.
    era: int


@dataclass
class Call:
    run_id: UUID
    action: str
    label: str
    path: str = ""
    attempt: int = 0
    outcome: str = "ok"
    began: Moment | None = None
    #: A tick.
    ended: int = 0
    in_caller: bool = False

    def __repr__(self):
        return f"{self.action}:{self.label}#{self.attempt}={self.outcome}"


class World:
    """What is outside the journal: it remembers every call, whatever becomes of the process."""

    def __init__(self, case, simulation):
        self.case, self.simulation = case, simulation
        self.calls = []
        self.violations = []
        #: By name: the shape of each step, and the plan and scope of each async unit.
        self.steps, self.units = {}, {}
        self.troubled, self.mended = set(), set()
        self.hooks_mended = False
        self._holders, self._snoozes = Counter(), Counter()
        #: By name and item, the era in which each `Bounded` began.
        self.bounded, self.era = {}, 0
        self.has_groups, self._ticks = shapes.has_groups(case.plan), count()

    def now(self):
        with self.simulation.wire.bypassed():
            ids = StepRecord.objects.values_list("id", flat=True).order_by("id")
            return Moment(next(self._ticks), (self.has_groups and ids.last()) or 0, self.era)

    def build(self, plan, scope="s", key="root", last=None, **meta):
        members, attributes = {}, []
        for place, shape in enumerate(plan.steps):
            make = getattr(self, f"_{type(shape).__name__.lower()}")
            name, options = f"{scope}{plan.number(place)}", {"pivot": shape.pivot}
            if (needs := plan.needs(place)) is not None:
                options |= {"parallel": True, "after": [x for n in needs for x in attributes[n]]}
            elif shape.pivot and isinstance(shape, shapes.Interrupt):
                # Pending together with those above it, it could complete before they expire.
                options["after"] = [*members]
            if plan.renamed and not isinstance(shape, shapes.Async):
                made = {f"new_{name}": make(shape, name, key, options | {"name": name})[name]}
            else:
                made = make(shape, name, key, options)
            attributes.append([*made])
            members |= made
        if last:
            members[f"{scope}last"] = last
        if plan.hands_over:
            meta["background_after"] = attributes[0][0]
        meta["limits"] = self._limits(plan, scope, key)
        members |= {"__annotations__": {"item": str}, "__module__": __name__}
        members["Meta"] = type("Meta", (), meta)
        return type(dr.Reactor)(f"Generated_{scope}", (dr.Reactor,), members)

    def fails_for_now(self, label):
        """True until someone has mended it, which they do only for a blocked run."""
        self.troubled.add(label)
        return label not in self.mended

    def _limits(self, shape, name, key):
        shared = {
            "lock": dr.Lock(key),
            "semaphore": dr.Semaphore(key, CAPACITY["semaphore"]),
            "ordered": dr.OrderedLock(key),
        }[self.case.limit]
        period = dr.Period(lambda item: f"{name}@{item}", every="year")
        return (shared,) * shape.limited + (period,) * shape.period

    def _step(self, shape, name, key, options, declare=dr.step):
        self.steps[name] = shape

        def source(item):
            if shapes.pick(shape.does, item) == "unready" and self.fails_for_now(f"{name}@{item}"):
                raise LookupError("not ready")
            return f"{name}@{item}"

        def body(reactor, label):
            with self._calling(reactor.context, shape, label, key) as call:
                does = shapes.pick(shape.does, reactor.item)
                if does == "flaky" and shape.attempts == 1:
                    does = "fail"
                if answer := self._instead_of_working(does, label):
                    call.outcome = does
                    return answer
                failing = does == "fail" and self.fails_for_now(label)
                self._work(call, shape, failing or (does == "flaky" and call.attempt == 1))
                return label

        def hook(reactor, label, result, error):
            with self._calling(reactor.context, shape, label, key) as call:
                if not (result == label if call.action == "undo" else error):
                    self.violations.append(f"{call} got {result=} and {error=}")
                broken = shape.hooks == "broken" and not self.hooks_mended
                self._work(call, shape, broken or (shape.hooks == "flaky" and call.attempt == 1))

        construct = declare(
            body,
            args={"label": source},
            atomic=shape.atomic,
            retries=dr.Retry(shape.attempts),
            undo_retries=dr.Retry(1 + (shape.hooks == "flaky")),
            limits=self._limits(shape, name, key),
            **options,
        )
        if shape.hooks != "missing":
            # An async step takes no undo, and gets no `result` either.
            if declare is dr.step:
                construct.compensate(construct.undo(hook))
            else:
                construct.compensate(lambda reactor, label, error: hook(reactor, label, 0, error))
        return {name: construct}

    def _instead_of_working(self, does, label):
        if does == "snooze":
            self._snoozes[label] += 1
            return dr.Snooze(RETRY_DELAY) if self._snoozes[label] <= 2 else None
        return {"skip": dr.Skipped(), "halt": dr.Halt("enough")}.get(does)

    @contextmanager
    def _calling(self, context, shape, label, key):
        call = Call(context.run_id, context.action, label, context.path, context.attempt)
        call.began, call.in_caller = sent_off.get() or self.now(), self.simulation.in_caller
        self.calls.append(call)
        holds = shape.limited and (call.action == "run" or self.case.limit != "ordered")
        self._holders[key] += holds
        try:
            if self._holders[key] > CAPACITY[self.case.limit]:
                self.violations.append(f"{call} is one holder too many")
            self.simulation.pause(in_body=True)
            yield call
        except BaseException:
            call.outcome = "fail"
            raise
        finally:
            self._holders[key] -= holds
            call.ended = next(self._ticks)

    def _work(self, call, shape, failing):
        if shape.atomic:
            with self.simulation.wire.in_body():
                Effect.objects.record(f"{call.action}:{call.label}", call.run_id)
        if failing:
            # A caller would really sleep.
            raise dr.Failure("no", retry_after=0 if self.simulation.in_caller else RETRY_DELAY)

    def _compose(self, shape, name, key, options):
        return {name: dr.compose(self.build(shape.child, f"{name}_", key), **options)}

    def _bounded(self, shape, name, key, options):
        def deadline(item):
            self.bounded[name, item] = self.era
            return RETRY_DELAY / 2

        return self._compose(shape, name, key, options | {"deadline": deadline})

    def _switch(self, shape, name, key, options):
        cases = {n: self.build(case, f"{name}_{n}_", key) for n, case in enumerate(shape.cases)}
        return {name: dr.switch(shapes.variant, cases, **options)}

    def _map(self, shape, name, key, options):
        def collect(results):
            if self.fails_for_now(str(results._map_id)):
                raise ArithmeticError("does not add up")

        construct = dr.map_each(
            self.build(shape.child, f"{name}_", key),
            over=lambda item: shapes.items_of(name, shape, item),
            item="item",
            fail_fast=shape.fail_fast,
            fan_out=shape.fan_out,
            concurrency=shape.concurrency,
            collect=collect if shape.collect_fails else None,
            **options,
        )
        return {name: construct}

    def _repeat(self, shape, name, key, options):
        def next_item(reactor, item):
            return f"{item.rpartition(':')[0]}:{reactor.context.index + 1}"

        construct = dr.repeat(
            self.build(shape.child, f"{name}_", key, last=dr.step(next_item)),
            args={"item": lambda item: f"{item}/{name}:0"},
            feed="item",
            until=lambda item: item.endswith(f":{shape.size}"),
            every=shape.every,
            **options,
        )
        return {name: construct}

    def _overdue(self, shape, name, key, options):
        half = RETRY_DELAY / 2
        if shape.of == "sleep":
            return {name: dr.sleep(RETRY_DELAY, deadline=half, **options)}
        own, childs = (half, None) if shape.of == "compose" else (None, half)
        child = self.build(shapes.plan(shapes.Sleep(RETRY_DELAY)), f"{name}_", key, deadline=childs)
        return {name: dr.compose(child, deadline=own, **options)}

    def _async(self, shape, name, key, options):
        # A unit has a key of its own, since one that needed its reader's lock could never finish.
        if isinstance(shape.unit, shapes.Plan):
            self.units[name] = shape.unit, f"{name}_"
            child = self.build(shape.unit, f"{name}_", name)
            members = {name: dr.async_reactor(child, **options)}
        else:
            step = replace(shape.unit, pivot=shape.pivot)
            dispatched = replace(step, does=step.does.replace("unready", "ok"))
            self.units[name] = shapes.plan(dispatched), f"{name}_"
            declared = self._step(step, f"{name}_0", name, options, dr.async_step)
            members = {name: declared[f"{name}_0"]}

        def read(reactor, unit):
            context, label = reactor.context, f"{name}@{reactor.item}"
            self.calls.append(Call(context.run_id, "read", label, context.path, context.attempt))
            with self.simulation.wire.bypassed():
                if unit.execution.finished_at is None:
                    self.violations.append(f"{label} was read while it was {unit.status}")

        if shape.read:
            members[f"{name}_reader"] = dr.step(
                read, args={"unit": dr.ref(name)}, parallel="parallel" in options
            )
        return members

    def _interrupt(self, shape, name, key, options):
        construct = dr.interrupt(
            correlation_id=lambda item: f"{shapes.pick(shape.does, item)} {name}@{item}",
            timeout=INTERRUPT_TIMEOUT if "expire" in shape.does else None,
            **options,
        )
        return {name: construct}

    def _sleep(self, shape, name, key, options):
        return {name: dr.sleep(shape.seconds, **options)}
