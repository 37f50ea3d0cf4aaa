"""The hooks that `undo()` would run now, in order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from django_reactor.definition import paths, registry
from django_reactor.definition.plan import Plan
from django_reactor.inspection.descent import Level, RecordedStep
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.models import Execution
from django_reactor.state import rules
from django_reactor.state.history import COMPENSATE, RUN, UNDO, to_roll_back
from django_reactor.statuses import FINISHED, ElementStatus, StepStatus
from django_reactor.storage.maps import maps

#: How many of a map's elements are spelled out, and of a map within one of those.
_ELEMENTS, _NESTED_ELEMENTS = 10, 2


@dataclass(frozen=True, slots=True)
class Hook:
    path: str
    action: str
    #: Its name. Empty if this code no longer has it, so that it will be a rollback failure.
    function: str
    #: Whether an earlier rollback tried it.
    again: bool
    #: For a step in flight, the outcome on which it depends: `completed` or `failed`.
    only_if: str = ""

    size = 1


@dataclass(frozen=True, slots=True)
class MoreElements:
    """The rest of a map, highest index first."""

    path: str
    count: int
    #: Roughly how many hooks that is, and at least one for each element.
    size: int


@dataclass(frozen=True, slots=True)
class Remark:
    """Of a completed step: it is a `pivot`, it started a `unit`, or it has `no undo`."""

    path: str
    kind: str

    size = 0


_Found = Hook | MoreElements | Remark


@dataclass(frozen=True, slots=True)
class Rollback:
    items: list[Hook | MoreElements]
    #: The pivots that it goes back past, the units that it leaves, and the steps with no undo.
    pivots: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    #: For a run that is going forward, the hooks of the steps that it may yet reach.
    later: list[Hook] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)


def preview(run: Execution, only: str | None = None, *, resumed: bool = False) -> Rollback:
    """`resumed` is for a rollback that carries on, and so tries no hook that it has given up on."""
    if rules.why_not_undone(run):
        return Rollback([])
    excerpt = Excerpt(run)
    found = list(_Descent(excerpt, only, resumed).of_level(excerpt.top))
    remarks = [x for x in found if isinstance(x, Remark)]
    return Rollback(
        [x for x in found if not isinstance(x, Remark)],
        pivots=[x.path for x in remarks if x.kind == "pivot"],
        units=[x.path for x in remarks if x.kind == "unit"],
        kept=[x.path for x in remarks if x.kind == "no undo"],
        later=_later(excerpt),
    )


def of_plan(plan: Plan) -> list[Hook]:
    """Every hook that a run of it can come to owe, last step first."""
    hooks = (
        Hook(path, action, title, again=False)
        for path, step in reversed(list(plan.all_steps()))
        for action in (UNDO, COMPENSATE)
        if (title := step.hook_title(action))
    )
    return list(dict.fromkeys(hooks))


def by_reactor(names: Iterable[str]) -> dict[str, Rollback | None]:
    """For runs too many to preview: all that each reactor's may come to. None if it is gone."""
    plans = {plan.name: plan for plan in registry.all_plans()}
    return {name: _at_most(plans[name]) if name in plans else None for name in sorted({*names})}


def _at_most(plan: Plan) -> Rollback:
    return Rollback(
        [*of_plan(plan)],
        pivots=[path for path, step in plan.all_steps() if step.pivot],
        units=[path for path, step in plan.all_steps() if step.starts_unit],
    )


def _later(excerpt: Excerpt) -> list[Hook]:
    run = excerpt.run
    if not excerpt.plan or run.ending or run.status in FINISHED or rules.is_at_rest(run):
        return []
    ended = excerpt.succeeded | {x.path for x in excerpt.in_flight}
    return [x for x in of_plan(excerpt.plan) if ended.isdisjoint(paths.enclosing(x.path))]


@dataclass(frozen=True, slots=True)
class _Descent:
    excerpt: Excerpt
    only: str | None
    resumed: bool

    def of_level(self, level: Level) -> Iterator[_Found]:
        only = self.only
        for name, past, action in to_roll_back(level.histories):
            path = level.prefix + name
            if only and not (paths.is_within(path, only) or paths.is_within(only, path)):
                continue
            if self.resumed and past.gave_up(action, self.excerpt.run.round):
                continue
            recorded = RecordedStep(level, name, past)
            if recorded.step and recorded.step.pivot and action == UNDO:
                yield Remark(path, "pivot")
            if recorded.step and recorded.child_plan:
                yield from self._of_children(recorded)
            else:
                yield from _of_step(recorded, action)

    def _of_children(self, recorded: RecordedStep) -> Iterator[_Found]:
        index = dict(paths.maps_around(self.only or "")).get(recorded.path)
        elements, rest = (
            _first_elements(self.excerpt, recorded.path, index)
            if recorded.traits.has_elements
            else ([], 0)
        )
        heaviest = 1
        for level in recorded.below(elements):
            items = list(self.of_level(level))
            heaviest = max(heaviest, sum(item.size for item in items))
            yield from items
        if rest > 0:
            yield MoreElements(recorded.path, rest, rest * heaviest)


def _of_step(recorded: RecordedStep, owed: str) -> Iterator[_Found]:
    past, step = recorded.history, recorded.step
    in_flight = (last := past.last(RUN)) and last.status == StepStatus.RUNNING
    # A step in flight is never cut off, so which hook it will owe is not known yet.
    outcomes = {UNDO: "completed", COMPENSATE: "failed"} if in_flight else {owed: ""}
    for action, only_if in outcomes.items():
        title = step.hook_title(action) if step else ""
        if recorded.traits.starts_unit and not past.had_hook(action):
            yield Remark(recorded.path, "unit")
        elif title or past.had_hook(action):
            yield Hook(recorded.path, action, title, bool(past.last(action)), only_if)
        elif action == UNDO and recorded.traits.is_plain:
            yield Remark(recorded.path, "no undo")


def _first_elements(
    excerpt: Excerpt, path: str, index: int | None
) -> tuple[list[maps.Element], int]:
    """Those that a rollback would begin with, and how many follow."""
    map_ = maps.get(excerpt.run.id, path)
    owing = maps.outstanding(map_).exclude(status=ElementStatus.PENDING.value)
    owing = owing if index is None else owing.filter(index=index)
    limit = _NESTED_ELEMENTS if map_.parent_element_id else _ELEMENTS
    elements = maps.load(map_, owing, "-index", limit)
    for element in elements:
        element.records += [x for x in excerpt.in_flight if x.element_id == element.id]
    return elements, owing.count() - limit if len(elements) == limit else 0
