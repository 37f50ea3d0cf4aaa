"""A reactor's steps in running order, with what each needs and, for a run, how each stands."""

from dataclasses import dataclass, field
from itertools import groupby, repeat
from uuid import UUID

from django.utils.translation import gettext as _

from django_reactor import codec
from django_reactor.definition import paths
from django_reactor.definition.groups import Group
from django_reactor.definition.plan import Construct, Plan
from django_reactor.engine.unit_results import UNIT
from django_reactor.inspection.descent import Level, RecordedStep
from django_reactor.inspection.elements import Progress
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.inspection.words import (
    DISMISSED,
    NO_UNDO,
    NOT_REACHED,
    PAYLOAD_KEPT,
    RETRYING,
    ROLLBACK_FAILED,
)
from django_reactor.state import parts, rules
from django_reactor.state.history import (
    COMPENSATE,
    COMPLETED,
    DEFAULTED,
    FAILED,
    RUN,
    SNOOZED,
    STARTED,
    UNDO,
)
from django_reactor.statuses import FINISHED, ElementStatus, Status, StepStatus


@dataclass(slots=True)
class Graph:
    reactor: str
    nodes: list["Vertex"]
    #: For a branch of a switch, the value that selects it.
    case: str = ""

    @property
    def stages(self) -> list[list["Vertex"]]:
        """Each begins when the last has ended. One with several steps runs them side by side."""
        return [list(stage) for _, stage in groupby(self.nodes, lambda x: x.group or id(x))]


@dataclass(slots=True)
class Vertex:
    name: str
    path: str
    kind: str
    #: Whether its kind goes without saying.
    is_plain: bool
    needs: list[str] = field(default_factory=list)
    hooks: list[str] = field(default_factory=list)
    pivot: bool = False
    remarks: list[str] = field(default_factory=list)
    #: Empty in the graph of a plan, and within a map, where each element has its own.
    state: str = ""
    attempts: int = 0
    compensated: bool = False
    #: Whether undoing it alone would call any hook.
    undoable: bool = False
    #: Whether only the run's records know of it.
    removed: bool = False
    children: list[Graph] = field(default_factory=list)
    progress: Progress | None = None
    #: The other reactor that it starts, and the unit that it started.
    starts: str = ""
    unit_id: UUID | None = None
    group: Group | None = None


def of_plan(plan: Plan, prefix: str = "", case: str = "") -> Graph:
    return Graph(plan.name, [_planned(plan, step, prefix) for step in plan.steps.values()], case)


def of_excerpt(excerpt: Excerpt) -> Graph:
    return _of_level(excerpt, excerpt.top)


def _planned(plan: Plan, step: Construct, prefix: str) -> Vertex:
    path = prefix + step.name
    titled = zip(step.titles or repeat(""), step.children, strict=False)
    own_hooks = () if step.children else filter(step.has_hook, (UNDO, COMPENSATE))
    return Vertex(
        step.name,
        path,
        step.kind,
        step.is_plain,
        needs=sorted(step.needs),
        hooks=list(own_hooks),
        pivot=step.pivot,
        remarks=[
            *step.remarks,
            *[_("has a deadline")] * bool(step.deadline),
            *[_("now %s") % step.attribute] * (step.attribute != step.name),
        ],
        children=[of_plan(child, f"{path}.", case) for case, child in titled],
        starts=step.starts.name if step.starts else "",
        group=plan.groups.get(step.name),
    )


def _of_level(excerpt: Excerpt, level: Level) -> Graph:
    plan, recorded_steps = level.plan, level.recorded_steps()
    vertices = [_planned(plan, step, level.prefix) for step in plan.steps.values()] if plan else []
    vertices += [
        Vertex(name, recorded.path, recorded.kind, recorded.traits.is_plain, removed=True)
        for name, recorded in recorded_steps.items()
        if not recorded.namesake
    ]
    over = excerpt.run.ending or excerpt.run.status in FINISHED
    for vertex in vertices:
        if recorded := recorded_steps.get(vertex.name):
            _fill_in(vertex, excerpt, recorded)
        else:
            vertex.state = NOT_REACHED if over else ElementStatus.PENDING.value
            if not over:
                _show_kept_payloads(vertex, excerpt)
    return Graph(plan.name if plan else "", vertices)


def _show_kept_payloads(vertex: Vertex, excerpt: Excerpt) -> None:
    if vertex.path in excerpt.kept_payloads:
        vertex.state = PAYLOAD_KEPT
    for child in vertex.children if excerpt.kept_payloads else ():
        for inner in child.nodes:
            _show_kept_payloads(inner, excerpt)


def _fill_in(vertex: Vertex, excerpt: Excerpt, recorded: RecordedStep) -> None:
    last, compensation = recorded.history.last(), recorded.history.last(COMPENSATE)
    vertex.attempts = last.attempt if last else 0
    vertex.compensated = bool(
        compensation and compensation.attempt and compensation.status == COMPLETED
    )
    owed = recorded.history.outstanding
    vertex.undoable = bool(owed and recorded.step and recorded.step.has_hook(owed))
    if last and last.arguments == DEFAULTED:
        vertex.remarks.append(_("timed out"))
    vertex.progress = excerpt.maps.get(vertex.path)
    vertex.children = [_of_level(excerpt, level) for level in recorded.below()] or vertex.children
    if last and last.value and recorded.traits.starts_unit:
        unit = codec.handle_text(codec.loads(last.value), UNIT)
        vertex.unit_id = UUID(unit) if unit else None
    vertex.state = str(_state_in_rollback(vertex, excerpt, recorded) or _state(excerpt, recorded))


def _state_in_rollback(vertex: Vertex, excerpt: Excerpt, recorded: RecordedStep) -> str | None:
    action = recorded.history.owed
    hook = recorded.history.last(action) if action else None
    if hook is None:
        return _state_of_children_in_rollback(vertex, excerpt, recorded)
    if hook.kind == parts.DISMISSAL:
        return DISMISSED
    if hook.status == COMPLETED:
        # What failed goes on saying so once it has been compensated.
        last = recorded.history.last()
        was_waiting = last and last.status in (STARTED, SNOOZED)
        if action != UNDO and not was_waiting:
            return None
        return NO_UNDO if recorded.traits.nests and _left_its_work(vertex) else Status.UNDONE
    if hook.status == FAILED and hook.wake_at is None:
        return ROLLBACK_FAILED
    if excerpt.run.status in FINISHED and rules.may_move(excerpt.run):
        return Status.ROLLING_BACK
    return _unless_stopped(excerpt, Status.ROLLING_BACK)


def _left_its_work(parent: Vertex) -> bool:
    """Whether steps within it completed, and its rollback called no hook."""
    if parent.progress:
        return NO_UNDO in parent.progress.states
    children = [child for graph in parent.children for child in graph.nodes]
    if any(child.compensated or child.state in (Status.UNDONE, DISMISSED) for child in children):
        return False
    return any(child.state in (COMPLETED, NO_UNDO) for child in children)


def _state_of_children_in_rollback(
    vertex: Vertex, excerpt: Excerpt, recorded: RecordedStep
) -> str | None:
    """A parent records its rollback only once that has succeeded."""
    if not recorded.traits.has_elements:
        states = {child.state for graph in vertex.children for child in graph.nodes}
        unclean = (Status.ROLLING_BACK, ROLLBACK_FAILED, DISMISSED)
        return next((x for x in unclean if x in states), None)
    if not excerpt.run.ending:
        return None
    if excerpt.run.status in FINISHED:
        return ROLLBACK_FAILED if vertex.progress and excerpt.run.rollback_failed else None
    inside = any(record.path.startswith(f"{vertex.path}[") for record in excerpt.in_flight)
    begun = inside or (vertex.progress and vertex.progress.counts[ElementStatus.UNDONE])
    return _unless_stopped(excerpt, Status.ROLLING_BACK) if begun else None


def _state(excerpt: Excerpt, recorded: RecordedStep) -> str:
    last = recorded.history.last()
    if last is None:
        return NOT_REACHED if excerpt.run.ending else _unless_stopped(excerpt, Status.WAITING)
    if last.status in (STARTED, SNOOZED) and excerpt.run.ending:
        # A sibling's failure lets the bodies in flight within it finish.
        forward = (x.path for x in excerpt.in_flight if x.action == RUN)
        is_busy = any(paths.is_within(path, recorded.path) for path in forward)
        return Status.RUNNING if is_busy else StepStatus.INTERRUPTED
    if last.status == STARTED:
        return _unless_stopped(excerpt, recorded.traits.begun_as)
    if last.status == SNOOZED:
        return _unless_stopped(excerpt, SNOOZED)
    if last.status == FAILED and last.wake_at is not None and not excerpt.run.ending:
        return _unless_stopped(excerpt, RETRYING)
    return last.status


def _unless_stopped(excerpt: Excerpt, state: str) -> str:
    """Nothing is under way in a run that is not."""
    status = excerpt.run.status
    if status == Status.ABORTED and state != Status.PAUSED:
        return StepStatus.INTERRUPTED
    stopped = (Status.PAUSED, Status.BLOCKED) if state == Status.RUNNING else ()
    return status if status in (Status.HALTED, *stopped) else state
