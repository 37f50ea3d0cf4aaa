"""The way down through a run's records, beside today's plan. It makes no query.

The graph, the undo preview and the deploy check all take it, and none knows a kind of construct.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from django_reactor import codec
from django_reactor.definition.plan import Construct, Plan, construct_class
from django_reactor.errors import CodeMismatch
from django_reactor.state import parts
from django_reactor.state.history import WHOLE, HistoriesByPrefix, History, fold
from django_reactor.storage.maps.maps import Element


@dataclass(frozen=True, slots=True)
class Level:
    """The records of one reactor: the run's own, a child or an element."""

    #: None if this code no longer has it.
    plan: Plan | None
    histories_by_prefix: HistoriesByPrefix
    prefix: str = ""
    #: The names of the inputs that it was given.
    inputs: Collection[str] = ()

    @property
    def histories(self) -> dict[str, History]:
        return self.histories_by_prefix[self.prefix]

    def recorded_steps(self) -> dict[str, "RecordedStep"]:
        """By name, in the order that they ran."""
        steps = (item for item in self.histories.items() if item[0] not in (WHOLE, parts.PENDING))
        return {name: RecordedStep(self, name, past) for name, past in steps}


class RecordedStep:
    """A step that has records."""

    def __init__(self, level: Level, name: str, history: History) -> None:
        self.level, self.name, self.history = level, name, history
        self.path, self.kind = level.prefix + name, history.records[0].kind
        #: What has its name today, and the same only if it also has its kind.
        self.namesake = level.plan.steps.get(name) if level.plan else None
        self.step = level.plan.step_of_kind(name, self.kind) if level.plan else None
        self.traits: type[Construct] = (
            type(self.namesake) if self.namesake else construct_class(self.kind)
        )
        #: The plan of the child that it began, or else why this code has lost it.
        self.child_plan: Plan | None = None
        self.mismatch: CodeMismatch | None = None
        self._opening = history.opening if self.traits.nests else None
        if self._opening and self.namesake:
            label = codec.loads(self._opening.value) if self._opening.value else None
            try:
                self.child_plan = self.namesake.child_plan(label)
            except CodeMismatch as mismatch:
                self.mismatch = mismatch

    def below(self, elements: Iterable[Element] = ()) -> Iterator[Level]:
        """The child that it began, or each of `elements` if it is of a kind that has them."""
        if not self._opening:
            return
        plan, given = self.child_plan, self.history.arguments
        if not self.traits.has_elements:
            yield Level(plan, self.level.histories_by_prefix, f"{self.path}.", given)
        elif self.namesake:
            inputs = {*given, self.namesake.item}
            for element in elements:
                yield Level(plan, fold(element.records), f"{self.path}[{element.index}].", inputs)
