"""`run.steps`: a run's graph, in the few words that a progress display needs."""

from django_reactor.definition import paths
from django_reactor.definition.plan import construct_class
from django_reactor.inspection import graph, words
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.inspection.graph import Vertex
from django_reactor.state.history import RUN
from django_reactor.state.steps import Standing, StepProgress
from django_reactor.statuses import ElementStatus, Status, StepStatus
from django_reactor.storage.reports.reports import Reported

_STATES: dict[Standing, tuple[str, ...]] = {
    "running": (Status.RUNNING, Status.ROLLING_BACK, StepStatus.STARTED),
    "waiting": (Status.WAITING, Status.PAUSED, StepStatus.SNOOZED, words.RETRYING),
    "completed": (Status.COMPLETED, words.NO_UNDO),
    "skipped": (StepStatus.SKIPPED, Status.HALTED),
    "failed": (Status.FAILED, Status.BLOCKED, StepStatus.INTERRUPTED, words.ROLLBACK_FAILED),
    "undone": (Status.UNDONE, words.DISMISSED),
}
_STANDINGS = {str(state): standing for standing, states in _STATES.items() for state in states}


def of_excerpt(excerpt: Excerpt) -> list[StepProgress]:
    return [_of_vertex(excerpt, vertex) for vertex in graph.of_excerpt(excerpt).nodes]


def _of_vertex(excerpt: Excerpt, vertex: Vertex) -> StepProgress:
    status = _STANDINGS.get(vertex.state, "pending")
    if vertex.state == words.NO_UNDO and vertex.path not in excerpt.succeeded:
        status = "undone"
    if construct_class(vertex.kind).has_elements:
        return _of_elements(excerpt, vertex, status)
    # A switch has every case until it has chosen one.
    child = vertex.children[0].nodes if len(vertex.children) == 1 else []
    steps = [_of_vertex(excerpt, inner) for inner in child]
    inside = {step.status for step in steps}
    if vertex.state == Status.RUNNING and "waiting" in inside and "running" not in inside:
        status = "waiting"
    reported = excerpt.reports.get((vertex.path, RUN), Reported())
    return StepProgress(vertex.path, status, *reported, steps=steps)


def _of_elements(excerpt: Excerpt, vertex: Vertex, status: Standing) -> StepProgress:
    if (progress := vertex.progress) is None:
        return StepProgress(vertex.path, status)
    busy = [(x.path, x.action) for x in excerpt.in_flight if paths.is_within(x.path, vertex.path)]
    notes = (excerpt.reports.get(attempt, Reported()).note for attempt in busy)
    states = {_STANDINGS.get(state) for state in progress.by_state}
    is_idle = not busy and excerpt.run.status == Status.WAITING and "running" not in states
    if vertex.state == Status.RUNNING and is_idle and "waiting" in states:
        status = "waiting"
    # Nobody knows how many rounds a repeat will take.
    total = None if vertex.kind == "repeat" and status != "completed" else progress.size
    failed = progress.counts[ElementStatus.FAILED]
    return StepProgress(
        vertex.path, status, progress.ended, total, next(filter(None, notes), ""), failed
    )
