"""How the lanes of a fan-out share its elements. Write only with the run's row locked."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Min, Value
from django.db.models.functions import Coalesce

from django_reactor.state.setup import LaneSetup
from django_reactor.statuses import ElementStatus, Kind, Request, Status
from django_reactor.storage.db import database, lookups, sql, tables
from django_reactor.storage.db.database import NEVER, Now
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.db.sql import FromNow
from django_reactor.storage.maps import maps
from django_reactor.storage.queueing import announcements, requests, tracks

if TYPE_CHECKING:
    from django_reactor.models import ElementOutcome, Execution, Map

_PENDING = ElementStatus.PENDING.value
#: Unless its `concurrency` asks for more.
_MOST_LANES = 256
#: What a new lane takes from the one before it.
_COPIED = ("reactor", "parent_element_id", "inputs", "outline", "trace_context", *tracks.PLACE)


@dataclass(frozen=True, slots=True)
class FanOutSurvey:
    """What is left of a fan-out."""

    lanes: int
    #: The ways in which its parked elements wait.
    parked: set[str]
    #: Seconds until the first of their timers.
    due_in: float | None


def live(run_id: UUID, **which: object) -> "list[Execution]":
    lanes = Rows(tables.Execution).filter(parent_id=run_id, kind=Kind.LANE.value, finished_at=None)
    return (lanes.filter(**which) if which else lanes).objects(defer=("inputs", "current"))


def of_map(map_: "Map") -> "list[Execution]":
    beside = live(map_.execution_id, parent_element_id=map_.parent_element_id)
    # Compared here, since MySQL would ignore case.
    return [lane for lane in beside if lane.parent_path == map_.path]


def have_finished(map_: "Map") -> bool:
    """Whether every element has ended well. It needs no lock, since it is one statement."""
    if untaken(map_) or map_.stopped:
        return False
    element = "IS NULL" if map_.parent_element_id is None else f"= {map_.parent_element_id:d}"
    statement = (
        f"SELECT 1 FROM {tables.Map._meta.db_table} WHERE id = %s AND failure = '' AND NOT halted "
        f"AND NOT EXISTS (SELECT 1 FROM {sql.EXECUTIONS} WHERE parent_id = %s AND kind = 'lane' "
        f"AND parent_element_id {element} AND finished_at IS NULL) "
        f"AND NOT EXISTS (SELECT 1 FROM {sql.ELEMENTS} WHERE map_id = %s AND due_at IS NOT NULL)"
    )
    return bool(sql.read(statement, [map_.id, map_.execution_id, map_.id]))


def under(run_id: UUID, prefix: str) -> "list[Execution]":
    return [lane for lane in live(run_id) if lane.parent_path.startswith(prefix)]


def nested_in(map_: "Map") -> "list[Execution]":
    """The lanes of the fan-outs within its elements."""
    return under(map_.execution_id, f"{map_.path}[")


def stop(lanes: "list[Execution]", request: Request) -> bool:
    """Says whether any is still at work."""
    at_work = False
    for seen in lanes:
        if (lane := requests.lock(seen.id, whole=True)) is None:
            continue
        if lane.token:
            requests.ask(lane, request)
            at_work = True
        else:
            # It has nothing in flight, and there may be no worker to come and end it.
            give_back(lane, [])
            requests.wake_elements(lane.parent_element_id)
            requests.row(lane.id).delete()
    return at_work


def top_up(
    map_: "Map",
    width: int | None,
    template: "Execution",
    lanes: "list[Execution]",
    delay: float = 0,
) -> None:
    """Keep one lane waiting for a worker, besides these, while there is work and room.

    Each lane that gets a worker adds the next, so a fan-out grows to the workers that are free and
    never puts more than a lane or two ahead of other runs.
    """
    setup = LaneSetup.loads(template.setup)
    # Across a deploy, some would borrow a lock while others took it, and both get in.
    if outdated := [x for x in lanes if LaneSetup.loads(x.setup).held != setup.held]:
        if stop(outdated, Request.HALT):
            return
        lanes = [lane for lane in lanes if lane not in outdated]
    for lane in filter(is_unused, lanes):
        delayed = requests.row(lane.id).exclude(due_at__lte=FromNow(0))
        if delayed.filter(token=None).update(due_at=FromNow(delay)) and not delay:
            announcements.now_due(lane)
    if len(lanes) >= (width or _MOST_LANES) or any(lane.token is None for lane in lanes):
        return
    if untaken(map_) or _due(map_).exists():
        lane = tables.Execution(
            kind=Kind.LANE.value,
            status=Status.QUEUED.value,
            due_at=FromNow(delay),
            parent_id=map_.execution_id,
            parent_path=map_.path,
            created_at=template.created_at,
            round=map_.round or 0,
            setup=replace(setup, batch=None).dumps(),
            track=tracks.of_new(template.priority, template.fair_key, is_due=not delay),
            **{name: getattr(template, name) for name in _COPIED},
        )
        lookups.insert(lane)
        if not delay:
            announcements.now_due(lane)


def drop_unused(lanes: "list[Execution]") -> None:
    """Once nothing is left to take, so that the map's end does not wait for them."""
    for lane in filter(is_unused, lanes):
        requests.row(lane.id).filter(token=None, version=0).delete()


def is_unused(lane: "Execution") -> bool:
    return lane.token is None and lane.version == 0


def untaken(map_: "Map") -> int:
    return map_.size - map_.cursor if map_.round is None else map_.cursor


def order(map_: "Map") -> str:
    return "index" if map_.round is None else "-index"


def take(map_: "Map", lane_id: UUID, count: int) -> list[maps.Element]:
    """Give a lane up to `count` elements: those that are due again, or else the next in order."""
    is_new = map_.round is None and map_.cursor == 0
    elements = [] if is_new else maps.read(_due(map_), f"due_at {order(map_)}", count)
    elements.sort(key=lambda element: element.index, reverse=map_.round is not None)
    rows = _elements(id=tuple(element.id for element in elements))
    while not elements and (window := _next_window(map_, count)):
        rows = maps.rows_of(map_, **window, owed_from__lte=map_.round or 0, lane=None)
        elements = maps.read(rows, order(map_))
    statuses, taken = {x.status for x in elements}, {"lane": lane_id, "parked": "", "due_at": None}
    if statuses - {_PENDING}:
        rows.exclude(status=_PENDING).update(**taken)
    if _PENDING in statuses:
        rows.filter(status=_PENDING).update(**taken, status=ElementStatus.RUNNING.value)
    return elements


def _next_window(map_: "Map", count: int) -> dict[str, int] | None:
    start = map_.cursor
    end = min(map_.size, start + count) if map_.round is None else max(0, start - count)
    if end == start:
        return None
    maps.change(map_, cursor=end)
    return {"index__gte": min(start, end), "index__lt": max(start, end)}


def held_by(lane: "Execution") -> "Rows[ElementOutcome]":
    """The elements that a lane has taken and not finished."""
    first, last = LaneSetup.loads(lane.setup).batch or (0, -1)
    map_id = maps.map_id(lane.run_id, lane.parent_path)
    return _elements(map_id=map_id, index__gte=first, index__lte=last, lane=lane.id)


def give_back(lane: "Execution", untouched: list[int]) -> None:
    """Let any lane have this one's elements. Those in `untouched` have not started."""
    if untouched:
        _elements(id=(*untouched,)).update(status=_PENDING)
    held_by(lane).update(lane=None, parked=Status.WAITING.value, due_at=FromNow(0))


def park(element_id: int, status: str, due_in: float | None, blocked_by: str) -> None:
    timer = Value(NEVER) if due_in is None else Now() + due_in
    # A wake-up that came while the element ran has set due_at, and must not be lost.
    due_at = NEVER if status == Status.BLOCKED else Coalesce("due_at", timer)
    row = tables.ElementOutcome.objects.filter(id=element_id)
    row.update(
        lane=None, parked=status, due_at=due_at, **({"failure": blocked_by} if blocked_by else {})
    )


def first_blocking_failure(map_: "Map") -> str:
    blocked = maps.elements_of(map_).filter(due_at=NEVER, parked=Status.BLOCKED)
    return blocked.order_by("index").values_list("failure", flat=True)[0]


def unpark(run_id: UUID) -> None:
    """Have every parked element look again: a run at rest gave up their places in lines."""
    elements = tables.ElementOutcome.objects.filter(execution_id=run_id)
    elements.filter(parked=Status.BLOCKED).update(failure="")
    elements.exclude(parked="").update(parked=Status.WAITING, due_at=Now())


def only_resumed_are_parked(map_: "Map") -> bool:
    """Whether some are parked, and all of those had paused and are due again."""
    resumed = _due(map_).filter(parked=Status.PAUSED.value).count()
    return bool(resumed) and resumed == maps.rows_of(map_, lane=None).exclude(due_at=None).count()


def stop_map(map_: "Map", **cause: object) -> None:
    """Record the failure or the halt that ends a fan-out, and let no new element start."""
    if not map_.failure:
        maps.change(map_, **cause)
    stop(of_map(map_), Request.DRAIN)
    requests.wake(map_.execution_id, map_.parent_element_id)


def turn_back(map_: "Map", round_: int) -> None:
    """Begin a round of rollback, once no lane is left."""
    maps.drop_unstarted(map_)
    maps.elements_of(map_).filter(due_at__isnull=False).update(due_at=None, parked="")
    maps.change(map_, round=round_, cursor=map_.size)


def survey(map_: "Map") -> FanOutSurvey:
    lanes = len(of_map(map_))
    parked = maps.elements_of(map_).filter(due_at__isnull=False, lane=None)
    ways = set() if lanes else set(parked.values_list("parked", flat=True).distinct())
    now = database.now()
    # With no lane left, a timer that has passed since `top_up` looked is still this one's to set.
    timers = parked.filter(due_at__gt=now if lanes else 0, due_at__lt=NEVER)
    first = timers.aggregate(first=Min("due_at"))["first"]
    return FanOutSurvey(lanes, ways, None if first is None else first - now)


def drop(lane: "Execution", request: Request, **columns: str) -> None:
    """Remove a lane that cannot go on, and ask its run to stop."""
    give_back(lane, [])
    if (run := requests.lock(lane.run_id)) is not None:
        requests.wake_elements(lane.parent_element_id)
        # The run may have that request already, and be about to wait for this lane to end.
        requests.ask(run, request | Request.WAKE, **columns)


def remove(lane: "Execution") -> None:
    """Delete a lane that has ended. One that a crash leaves behind goes with its run."""
    with suppress(*database.TRANSIENT):
        requests.row(lane.id).delete()


def _due(map_: "Map") -> "Rows[ElementOutcome]":
    return maps.rows_of(map_, due_at__lte=FromNow(0), lane=None)


def _elements(**which: object) -> "Rows[ElementOutcome]":
    return Rows(tables.ElementOutcome).filter(**which)
