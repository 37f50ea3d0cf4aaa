"""Plays a case to its end, undoes it, and holds what happened against the model."""

import json
from collections import Counter, defaultdict
from itertools import combinations

from django_reactor import Run
from django_reactor.models import ElementOutcome, Execution, Hold, HoldKey, Interrupt, StepRecord
from tests.guarantees.simulator.model import Model
from tests.guarantees.simulator.order import Layout
from tests.guarantees.simulator.shapes import Async, has_groups, is_within
from tests.guarantees.simulator.siblings import SiblingRules
from tests.guarantees.simulator.simulation import Simulation
from tests.testapp.models import Effect

HOOKS = ("undo", "compensate")


def check(case, fault=None, **runtime):
    """Returns the simulation, whose wire has counted the moments at which a fault can strike."""
    with Simulation(case, fault, **runtime).staged() as simulation:
        world = simulation.world
        simulation.launch()
        root = Audit(simulation, simulation.run_id, case.plan, "s", "")
        root.check_ending()
        for unit in Execution.objects.filter(kind="unit"):
            plan, scope = world.units[unit.parent_path.rpartition(".")[2]]
            Audit(simulation, unit.id, plan, scope, json.loads(unit.inputs)["item"]).check_ending()
        check_nothing_leaks()

        world.hooks_mended = True
        if case.part is not None:
            root.undo_a_part(case.part % len(case.plan.steps))
        simulation.undo(simulation.run_id)
        root.check_undone()
        check_nothing_leaks()
        assert world.violations == []
        if fault and fault.kind == "disconnect":
            assert not simulation.aborted, "a lost connection aborted the run"
    return simulation


class Audit:
    """One run or async unit."""

    def __init__(self, simulation, run_id, plan, scope, item):
        self.simulation, self.run_id = simulation, run_id
        self.model = Model(plan, scope, item, simulation.case.remedy)
        self.request = simulation.accepted if run_id == simulation.run_id else None
        self.part = None
        self.layout, self.has_groups = Layout(plan, scope), has_groups(plan)

    @property
    def calls(self):
        return [call for call in self.simulation.world.calls if call.run_id == self.run_id]

    @property
    def exact(self):
        return not (self.model.racy or self.request or self.simulation.wire.struck)

    def check_ending(self):
        run, model = Run.get(self.run_id), self.model
        endings = set(model.endings)
        if self.request == "undo" and not self.simulation.wire.struck:
            endings = endings & {"failed"} | {"undone"}
        elif self.request:
            endings.add({"undo": "undone", "halt": "halted"}[self.request])
        case = self.simulation.case
        if self.run_id in self.simulation.aborted and "undo" in (case.remedy, case.on_abort):
            endings.add("undone")
        assert run.status in endings, (run.status, run.failure, self.calls)

        self._check_steps()
        self._check_siblings(run)
        ran = {(call.action, call.label) for call in self.calls if call.action == "run"}
        assert ran <= set(model.calls), ("ran out of turn", self.calls)
        units = Counter(
            f"{path.rpartition('.')[2]}@{json.loads(inputs)['item']}"
            for path, inputs in run.execution.children.filter(kind="unit").values_list(
                "parent_path", "inputs"
            )
        )
        assert units <= Counter(model.units), "a unit was dispatched twice, or out of turn"
        outstanding = sorted((x.action, self._label(x.path)) for x in run.rollback_failures)
        if self.exact:
            self._check_calls_match()
            assert set(units) == model.units
            assert outstanding == model.outstanding
        standing, failed_hooks = self._standing(), {label for _, label in outstanding}
        if run.status == "completed":
            kept = {label for label in model.kept if self._shape(label).hooks != "missing"}
            # An attempt that was cut off and then skipped has no work to its name.
            assert standing - failed_hooks - model.in_doubt == kept - model.in_doubt, self.calls
            self._check_atomic_work_is_done(model.kept)
        elif run.status != "halted":
            assert standing <= failed_hooks, self.calls

    def undo_a_part(self, place):
        simulation = self.simulation
        is_a_unit = isinstance(simulation.case.plan.steps[place], Async)
        if is_a_unit or not Run.get(self.run_id).succeeded:
            return
        self.part, before = f"s{place}", self._standing()
        simulation.undo_part(self.run_id, self.part)
        if self.exact:
            assert Run.get(self.run_id).succeeded
            assert self._standing() == {x for x in before if not is_within(x, self.part)}
            self.model.undo_with_hooks_mended(self.part)
            self._check_calls_match()

    def check_undone(self):
        run = Run.get(self.run_id)
        assert run.status in ("failed", "undone")
        assert run.rollback_failures == []
        self._check_steps()
        self._check_siblings(run)
        assert self._standing() == set(), self.calls
        assert not Hold.objects.filter(execution_id=self.run_id).exists(), "a period is not free"
        elements = ElementOutcome.objects.filter(execution_id=self.run_id)
        assert set(elements.values_list("status", flat=True)) <= {
            *("undone", "failed", "never_started")
        }
        if self.exact:
            self.model.undo_with_hooks_mended()
            self._check_calls_match()

    def _check_calls_match(self):
        """The same calls in the same order, except between siblings and a fan-out's elements."""
        actual, expected = [(c.action, c.label) for c in self.calls], self.model.calls
        story = f"calls were {actual}, and should be {expected}"
        assert Counter(actual) == Counter(expected), story
        places = defaultdict(list)
        for place, call in enumerate(expected):
            places[call].append(place)
        placed = [(places[call].pop(0), call[1]) for call in actual]
        for (first, label), (then, other) in combinations(placed, 2):
            assert first < then or not self.layout.are_ordered(label, other), story

    def _check_steps(self):
        """What holds whatever the timing, and whatever crashed."""
        records = StepRecord.objects.filter(execution_id=self.run_id, attempt__gt=0)
        successes = records.filter(status__in=("completed", "skipped"))
        rows = list(successes.values_list("action", "path", "attempt"))
        last_attempt = {(action, path): attempt for action, path, attempt in rows}
        assert len(last_attempt) == len(rows), f"a step was recorded twice: {rows}"
        struck = self.simulation.wire.struck
        seen, rolled_back, stack = set(), {}, []
        for call in self.calls:
            shape = self._shape(call.label) if call.action != "read" else None
            if struck and shape and shape.atomic:
                continue  # Only what it commits counts, and that is checked below.
            key, story = (call.action, call.path), (call, self.calls)
            assert call.attempt <= last_attempt.get(key, call.attempt), ("repeated", story)
            assert (key, call.attempt) not in seen, ("repeated", story)
            if call.outcome != "snooze":
                seen.add((key, call.attempt))
            if call.action == "run":
                assert call.label not in rolled_back, ("ran after its rollback", story)
                if shape.hooks != "missing" and call.outcome != "skip" and call.label not in stack:
                    stack.append(call.label)
            elif call.action in HOOKS:
                assert rolled_back.setdefault(call.label, call.action) == call.action, story
                assert struck or call.action == self._owed(call.label), ("wrong hook", story)
                if call.label in stack:
                    newer = stack[stack.index(call.label) + 1 :]
                    if self.part and is_within(call.label, self.part):
                        newer = [x for x in newer if is_within(x, self.part)]
                    needing = [x for x in newer if self._are_ordered(x, call.label)]
                    assert not needing, ("too soon", story)
                    stack.remove(call.label)
        effects = Counter(Effect.objects.names(self.run_id))
        assert set(effects.values()) <= {1}, f"an atomic effect was doubled: {effects}"
        for effect in effects:
            action, _, label = effect.partition(":")
            assert action == "run" or (f"run:{label}" in effects) == (action == "undo"), effects

    def _check_siblings(self, run):
        if self.has_groups:
            SiblingRules(self.simulation, run, self.layout, self.calls).check()

    def _are_ordered(self, label, other):
        return self.layout.are_ordered(label, other)

    def _owed(self, label):
        outcomes = {c.outcome for c in self.calls if (c.action, c.label) == ("run", label)}
        return "undo" if "ok" in outcomes else "compensate" if outcomes - {"skip"} else None

    def _standing(self):
        """The steps with hooks that have done work, or some of it, which no hook has reversed."""
        done = defaultdict(set)
        for call in self.calls:
            if call.action == "read" or self._shape(call.label).atomic:
                continue
            if call.outcome == "ok" or (call.action == "run" and call.outcome != "skip"):
                done[call.label].add(call.action)
        for effect in Effect.objects.names(self.run_id):
            action, _, label = effect.partition(":")
            done[label].add(action)
        hooked = (label for label in done if self._shape(label).hooks != "missing")
        return {label for label in hooked if done[label] == {"run"}}

    def _check_atomic_work_is_done(self, kept):
        wanted = {f"run:{label}" for label in kept if self._shape(label).atomic}
        assert wanted <= set(Effect.objects.names(self.run_id))

    def _shape(self, label):
        return self.simulation.world.steps[label.partition("@")[0]]

    def _label(self, path):
        return next((call.label for call in self.calls if call.path == path), path)


def check_nothing_leaks():
    assert list(Hold.objects.exclude(state="spent").values_list("path", "kind", "state")) == []
    assert not HoldKey.objects.exists()
    assert not Interrupt.objects.filter(state="pending").exists()
    assert not Execution.objects.exclude(token=None, due_at=None, current="").exists()
    assert not ElementOutcome.objects.filter(lane__isnull=False).exists()
