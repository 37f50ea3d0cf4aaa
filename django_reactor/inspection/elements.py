"""How the elements of a run's maps stand, which is more than their stored statuses say."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Case, CharField, Count, F, Q, QuerySet, Value, When

from django_reactor.definition import paths
from django_reactor.engine import run_rows
from django_reactor.errors import CodeMismatch
from django_reactor.inspection import words
from django_reactor.models import ElementOutcome, Execution, Interrupt, StepRecord
from django_reactor.state import parts, rules
from django_reactor.state.history import RUN
from django_reactor.statuses import ElementStatus, Status
from django_reactor.storage.maps import maps

#: As a bar shows them, from left to right.
STATES = (
    *(ElementStatus.SUCCEEDED.value, words.NO_UNDO, ElementStatus.UNDONE.value),
    *(ElementStatus.FAILED.value, ElementStatus.HALTED.value, ElementStatus.RUNNING.value),
    *(words.UNFINISHED, Status.BLOCKED.value, Status.PAUSED.value, Status.WAITING.value),
    *(ElementStatus.PENDING.value, ElementStatus.NEVER_STARTED.value),
)


@dataclass(slots=True)
class Progress:
    map_id: UUID
    path: str
    #: By stored status, and by state.
    counts: Counter[str] = field(default_factory=Counter)
    by_state: Counter[str] = field(default_factory=Counter)
    #: By index, how many elements of the maps within that element have failed.
    failures_inside: Counter[int] = field(default_factory=Counter)
    #: Whether its rollback has passed elements, and had no hook to call in any of them.
    has_no_undo: bool = False

    @property
    def size(self) -> int:
        return self.counts.total()

    @property
    def ended(self) -> int:
        to_come = (ElementStatus.PENDING, ElementStatus.RUNNING, ElementStatus.NEVER_STARTED)
        return self.size - sum(self.counts[status] for status in to_come)

    @property
    def shares(self) -> dict[str, int]:
        """The number of elements with each stored status that has any."""
        return {status: self.counts[status] for status in STATES if self.counts[status]}

    @property
    def states(self) -> dict[str, int]:
        """The same, as people are shown it."""
        counts = {self.shown_as(state): count for state, count in self.by_state.items()}
        return {state: counts[state] for state in STATES if state in counts}

    def shown_as(self, state: str) -> str:
        return words.NO_UNDO if state == ElementStatus.UNDONE and self.has_no_undo else state


def with_states(run: Execution) -> QuerySet[ElementOutcome]:
    """Elements, each with a `state`. One that has begun is `running` only while it is."""
    asking = Interrupt.objects.filter(
        execution_id=run.id, state=Interrupt.State.PENDING, element_id__isnull=False
    )
    idle = run.status if run.status in (Status.PAUSED, Status.WAITING, Status.BLOCKED) else None
    moving = ElementStatus.RUNNING.value if rules.may_move(run) else words.UNFINISHED
    state = Case(
        When(~Q(status=ElementStatus.RUNNING), F("status")),
        When(~Q(parked=""), F("parked")),
        When(id__in=asking.values("element_id"), then=Value(Status.PAUSED.value)),
        # Only lanes park elements. An inline map stands still with its run.
        When(map__fan_out=False, map__parent_element=None, then=Value(idle or moving)),
        default=Value(moving),
        output_field=CharField(),
    )
    elements: QuerySet[ElementOutcome] = ElementOutcome.objects.annotate(state=state)
    return elements


def progress_of_maps(run: Execution, map_paths: Iterable[str]) -> dict[str, Progress]:
    """By path."""
    found = {(map_id := maps.map_id(run.id, path)): Progress(map_id, path) for path in map_paths}
    groups = with_states(run).filter(map_id__in=found).values_list("map_id", "status", "state")  # type: ignore[misc]
    for map_id, status, state, count in groups.annotate(Count("id")):
        found[map_id].counts[status] += count
        found[map_id].by_state[state] += count
    by_path = {progress.path: progress for progress in found.values()}
    for progress in found.values():
        is_passed = progress.counts[ElementStatus.UNDONE]
        progress.has_no_undo = bool(is_passed) and not _called_a_hook(run, f"{progress.path}[")
    if found and _may_nest(run):
        _count_failures_inside(run, by_path)
    return by_path


def progress_around(run: Execution, element: ElementOutcome) -> Progress:
    """As much of its map's as one element's page needs, without counting the others."""
    progress, prefix = (
        Progress(element.map_id, element.map.path),
        f"{element.map.path}[{element.index}]",
    )
    progress.has_no_undo = element.status == ElementStatus.UNDONE and not _called_a_hook(
        run, prefix
    )
    return progress


def _called_a_hook(run: Execution, prefix: str) -> bool:
    inside = StepRecord.objects.filter(execution_id=run.id, path__startswith=prefix)
    hooks = inside.exclude(action=RUN).filter(Q(attempt__gt=0) | Q(kind=parts.DISMISSAL))
    return hooks.exclude(element__status=ElementStatus.FAILED).exists()


def _may_nest(run: Execution) -> bool:
    with suppress(CodeMismatch):
        found = [path for path, step in run_rows.plan_of(run).all_steps() if step.has_elements]
        return any(inner.startswith(f"{outer}.") for outer in found for inner in found)
    return True


def _count_failures_inside(run: Execution, by_path: dict[str, Progress]) -> None:
    failed = ElementOutcome.objects.filter(
        execution_id=run.id, status=ElementStatus.FAILED, map__parent_element__isnull=False
    )
    for inner, count in failed.values_list("map__path").annotate(Count("id")):
        for path, index in paths.maps_around(inner):
            if path in by_path:
                by_path[path].failures_inside[index] += count
