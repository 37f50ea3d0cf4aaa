"""The one rollback rule, written without the engine: what a reactor should call, and how it ends.

Completed work is undone, newest first. Work that started and did not complete is compensated. Work
that never started is left alone.
"""

from dataclasses import dataclass

from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.order import earlier_places

OK, FAILED, HALTED, BLOCKED = "completed", "failed", "halted", "undone"


@dataclass
class Debt:
    action: str
    label: str
    hooks: str
    tried: bool = False


class Model:
    def __init__(self, plan, scope, item, remedy):
        self.remedy = remedy
        #: Every call of a body or hook, as (action, label).
        self.calls = []
        self.units = set()
        #: A fan-out, a group or a deadline may stop it, so timing decides how far it gets.
        self.racy = False
        self.debts = []
        #: The steps of elements that may or may not fail, in a map that goes on either way.
        self.in_doubt = set()
        #: The statuses that it may end in.
        self.endings = self._plan(plan, scope, item, past_pivot=False)
        #: If it completes or halts, the steps whose work stands.
        self.kept = {d.label for d in self.debts if d.action == "undo" and not d.tried}
        if self.endings <= {FAILED, BLOCKED}:
            self._roll_back(again=BLOCKED in self.endings)
        self.outstanding = sorted((d.action, d.label) for d in self.debts if d.tried)

    def undo_with_hooks_mended(self, only=None):
        self._roll_back(again=True, mended=True, only=only)

    def _plan(self, plan, scope, item, past_pivot):
        stops, completed = set(), set()
        for place, shape in enumerate(plan.steps):
            if not earlier_places(plan, place) <= completed:
                continue
            walk = getattr(self, f"_{type(shape).__name__.lower()}")
            endings = walk(shape, f"{scope}{plan.number(place)}", item, past_pivot)
            stops |= endings - {OK}
            if OK in endings:
                completed.add(place)
                past_pivot |= shape.pivot
            self.racy |= endings != {OK} and plan.needs(place) is not None
        return stops | {OK} if len(completed) == len(plan.steps) else stops

    def _failure(self, past_pivot):
        """Past a pivot it blocks. Then it is undone, or its cause is mended and it recovers."""
        if not past_pivot:
            return {FAILED}
        return {BLOCKED} if self.remedy == "undo" else {OK}

    def _step(self, step, name, item, past_pivot):
        label, does = f"{name}@{item}", shapes.pick(step.does, item)
        failures = {"fail": step.attempts, "flaky": 1}.get(does, 0)
        self.calls += [("run", label)] * (failures + 2 * (does == "snooze"))
        if does == "unready" or failures == step.attempts:
            endings = self._failure(past_pivot)
            if OK not in endings:
                self.debts += [Debt("compensate", label, step.hooks)] * bool(failures)
                return endings
        self.calls.append(("run", label))
        if does != "skip":
            self.debts.append(Debt("compensate" if does == "halt" else "undo", label, step.hooks))
        return {HALTED if does == "halt" else OK}

    def _compose(self, compose, name, item, past_pivot):
        return self._plan(compose.child, f"{name}_", item, past_pivot)

    def _bounded(self, bounded, name, item, past_pivot):
        self.racy = True
        endings = self._compose(bounded, name, item, past_pivot)
        may_be_past = any(getattr(x, "pivot", False) for x in shapes.within(bounded.child))
        late = self._failure(past_pivot) | (self._failure(True) if may_be_past else set())
        # Once it is recovered, the child ends as it would have with no deadline.
        return endings | (late - {OK})

    def _switch(self, switch, name, item, past_pivot):
        if (choice := shapes.variant(item)) >= len(switch.cases):
            return {OK}
        return self._plan(switch.cases[choice], f"{name}_{choice}_", item, past_pivot)

    def _map(self, map_, name, item, past_pivot):
        stops, goes_on = set(), True
        for element in shapes.items_of(name, map_, item):
            first = len(self.debts)
            endings = self._plan(map_.child, f"{name}_", element, past_pivot and map_.fail_fast)
            if FAILED in endings and not map_.fail_fast:
                if OK in endings:
                    self.in_doubt |= {debt.label for debt in self.debts[first:]}
                self._roll_back(first)
                endings = endings - {FAILED} | {OK}
            stops |= endings - {OK}
            goes_on &= OK in endings
            if not goes_on and not map_.fan_out:
                break
        self.racy |= bool(stops) and map_.fan_out and map_.size > 1
        if not goes_on:
            return stops
        return stops | (self._failure(past_pivot) if map_.collect_fails else {OK})

    #: Its rounds are owed what the elements of an inline map are.
    _repeat = _map

    def _overdue(self, overdue, name, item, past_pivot):
        return self._failure(past_pivot)

    def _async(self, shape, name, item, past_pivot):
        # An async step's arguments are resolved before it is dispatched.
        unready = isinstance(shape.unit, shapes.Step) and shapes.pick(shape.unit.does, item)
        if unready == "unready" and OK not in (endings := self._failure(past_pivot)):
            return endings
        self.units.add(f"{name}@{item}")
        if shape.read:
            self.calls.append(("read", f"{name}@{item}"))
        return {OK}

    def _interrupt(self, interrupt, name, item, past_pivot):
        return {OK} if shapes.pick(interrupt.does, item) == "resume" else self._failure(past_pivot)

    def _sleep(self, *_):
        return {OK}

    def _roll_back(self, first=0, *, again=False, mended=False, only=None):
        for debt in reversed(self.debts[first:]):
            if (debt.tried and not again) or (only and not shapes.is_within(debt.label, only)):
                continue
            tries = {"missing": 0, "flaky": 2}.get(debt.hooks, 1)
            self.calls += [(debt.action, debt.label)] * tries
            debt.tried = True
            if mended or debt.hooks != "broken":
                self.debts.remove(debt)
