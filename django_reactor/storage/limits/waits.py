"""Who waits for whom, as the rows have it. Nothing here writes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Q

from django_reactor.definition import paths
from django_reactor.definition.plan import Plan
from django_reactor.state.holders import Holder
from django_reactor.statuses import AT_REST, STOPS, ElementStatus, Kind, Status, StepStatus
from django_reactor.storage.db import tables
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.limits import grants, holds, strands
from django_reactor.storage.maps import maps
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold


@dataclass(frozen=True, slots=True)
class Waiter:
    """A place that waits in a line, or for an async unit."""

    place: Holder
    #: The digest of the key, or the id of the unit.
    target: UUID
    #: Its row in the line. The reader of a unit has none.
    hold: "Hold | None" = field(compare=False, default=None)


class Waits:
    """One look at the tables, which reads nothing twice. `most` bounds what a holder costs."""

    def __init__(self, most: int = 0) -> None:
        self._most = most
        self.run = cache(_run)
        self.line = cache(_line)
        self.has_begun = cache(_has_begun)
        self._is_stopped = cache(_is_stopped)
        self._element_has_failed = cache(_element_has_failed)

    def holding_up(self, place: Holder) -> list[Waiter]:
        """The waits that must all end before `place` can let go of anything."""
        run = self.run(place.run_id)
        # One that is about to stop leaves its lines. One that is queued looks for itself later.
        if run is None or run.requests & STOPS or run.status in (*AT_REST, Status.QUEUED):
            return []
        own, plan = place.path, strands.plan_with_groups(run.reactor)
        if run.token and run.in_caller:
            # A caller takes even the elements of a fan-out in turn.
            place = Holder(run.id, None, "")
        in_line = strands.holds(place, grants.WAITING, inner=True, limit=self._most)
        waiters = [Waiter(Holder.of(hold), hold.digest, hold) for hold in in_line]
        readers = list(self._readers(run, place))
        if plan:
            readers = [x for x in readers if x.place.path.startswith(own)]
            waiters = [x for x in waiters if not self._is_beside(plan, own, x)]
        return [x for x in (*waiters, *readers) if not self._is_left_behind(x)]

    def is_going_back(self, waiter: Waiter) -> bool:
        """Whether it is part of a rollback."""
        place = waiter.place
        if waiter.hold is None or not place.is_reactor:
            return bool(place.hook)
        return self._has_turned_back(place) or any(
            map(self._element_has_failed, strands.element_ids(place))
        )

    def _is_beside(self, plan: Plan, path: str, waiter: Waiter) -> bool:
        place = waiter.place
        return plan.fork_of(path, place.path) is not None and strands.is_beside(place, path)

    def _is_left_behind(self, waiter: Waiter) -> bool:
        """A place on the way forward stays in its line until the rollback gets to it."""
        place, hold = waiter.place, waiter.hold
        if place.hook or not self._has_turned_back(place):
            return False
        hooks_take_it = hold and place.is_reactor and hold.kind in holds.MUTEXES
        return not (hooks_take_it and self.has_begun(place))

    def _has_turned_back(self, place: Holder) -> bool:
        run = self.run(place.run_id)
        around = paths.maps_around(place.path)
        return not run or bool(run.ending) or any(self._is_stopped(run.id, x) for x, _ in around)

    def _readers(self, run: "Execution", place: Holder) -> Iterator[Waiter]:
        units = tables.Execution.objects.filter(parent_id=run.id, kind=Kind.UNIT, finished_at=None)
        rows = units.values_list("id", "parent_element_id", "parent_path")
        if place.element_id is not None:
            if not rows.exists():
                return
            near = Q(parent_element=None) | Q(parent_element__in=strands.element_ids(place))
            within = strands.elements_within(place)
            rows = rows.filter(near if within is None else near | Q(parent_element__in=within))
        for unit_id, element_id, path in rows[: self._most or None]:
            # A run that has not recorded its wait says so all the same once it is parked.
            parked_for_it = not run.token and str(unit_id) in run.waiting_for
            if parked_for_it or is_reading(run.id, element_id, unit_id):
                yield Waiter(Holder(run.id, element_id, path), unit_id)


def is_reading(run_id: UUID, element_id: int | None, unit_id: UUID) -> bool:
    """Whether the last thing that this run or element recorded is a wait for that unit."""
    records = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=element_id)
    # Compared here, so that the planner is never tempted to walk the primary key.
    last, status = max(map(tuple, records.values("id", "status")), default=(0, ""))
    if status != StepStatus.WAITING:
        return False
    return any(
        str(unit_id) in x for (x,) in Rows(tables.StepRecord).filter(id=last).values("value")
    )


def _run(run_id: UUID) -> "Execution | None":
    return requests.row(run_id).first(defer=requests.LARGE_COLUMNS)


def _line(digest: UUID) -> "tuple[list[Hold], Hold | None]":
    """Its holders, and its first waiter."""
    return grants.rows(digest=digest, state=grants.HELD).objects(), grants.first_waiter(digest)


def _has_begun(reactor: Holder) -> bool:
    """Whether it has had its limits before, and so has work to lose."""
    records = Rows(tables.StepRecord).filter(
        execution_id=reactor.run_id, element_id=reactor.element_id
    )
    own = records.filter(path=reactor.path, status=StepStatus.STARTED.value)
    return any(holds.KEYS in arguments for (arguments,) in own.values("arguments"))


def _is_stopped(run_id: UUID, map_path: str) -> bool:
    map_ = Rows(tables.Map).filter(id=maps.map_id(run_id, map_path)).first()
    return map_ is None or map_.stopped


def _element_has_failed(element_id: int) -> bool:
    failed = Rows(tables.ElementOutcome).filter(status=ElementStatus.FAILED.value)
    return failed.filter(id=element_id).exists()
