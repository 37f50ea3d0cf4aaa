"""The hooks that `undo()` would run now, in order."""

from collections.abc import Iterator
from dataclasses import dataclass

from django_reactor.definition import paths
from django_reactor.inspection.descent import Level, RecordedStep
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.models import Execution
from django_reactor.state import rules
from django_reactor.state.history import to_roll_back
from django_reactor.statuses import ElementStatus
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

    size = 1


@dataclass(frozen=True, slots=True)
class MoreElements:
    """The rest of a map, highest index first."""

    path: str
    count: int
    #: Roughly how many hooks that is, and at least one for each element.
    size: int


@dataclass(frozen=True, slots=True)
class Rollback:
    items: list[Hook | MoreElements]

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)


def preview(run: Execution, only: str | None = None) -> Rollback:
    """For a live run, as if it stopped this moment."""
    if rules.why_not_undone(run):
        return Rollback([])
    excerpt = Excerpt(run)
    return Rollback(list(_of_level(excerpt, excerpt.top, only)))


def _of_level(excerpt: Excerpt, level: Level, only: str | None) -> Iterator[Hook | MoreElements]:
    for name, past, action in to_roll_back(level.histories):
        path = level.prefix + name
        if only and not (paths.is_within(path, only) or paths.is_within(only, path)):
            continue
        recorded = RecordedStep(level, name, past)
        step = recorded.step
        title = step.hook_title(action) if step else ""
        if step and recorded.child_plan:
            yield from _of_children(excerpt, recorded, only)
        elif title or past.had_hook(action):
            yield Hook(recorded.path, action, title, again=bool(past.last(action)))


def _of_children(
    excerpt: Excerpt, recorded: RecordedStep, only: str | None
) -> Iterator[Hook | MoreElements]:
    index = dict(paths.maps_around(only or "")).get(recorded.path)
    elements, rest = (
        _first_elements(excerpt, recorded.path, index) if recorded.traits.has_elements else ([], 0)
    )
    heaviest = 1
    for level in recorded.below(elements):
        items = list(_of_level(excerpt, level, only))
        heaviest = max(heaviest, Rollback(items).size)
        yield from items
    if rest > 0:
        yield MoreElements(recorded.path, rest, rest * heaviest)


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
