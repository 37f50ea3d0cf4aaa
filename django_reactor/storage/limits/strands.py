"""A place's strand: the part of its run that cannot move on while that place waits.

That is everything but the other elements of the maps around it, and the branches beside it. Every
query here goes by element, so that one element of a large fan-out never reads the rows of the rest.
"""

from contextlib import suppress
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Q, QuerySet

from django_reactor.definition import paths, registry
from django_reactor.definition.plan import Plan
from django_reactor.errors import CodeMismatch
from django_reactor.state.holders import Holder
from django_reactor.state.record import flights_in
from django_reactor.statuses import ElementStatus, Kind
from django_reactor.storage.db import tables
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.maps import maps
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import ElementOutcome, Hold


def holds(place: Holder, state: str, *, inner: bool, limit: int = 0) -> "list[Hold]":
    """Those of an element include its own maps' elements only if `inner` is true."""
    alike = Rows(tables.Hold).filter(execution_id=place.run_id, state=state)
    if place.element_id is None:
        return alike.objects(limit=limit)
    found = alike.filter(element_id=None).objects()
    found += alike.filter(element_id=(*element_ids(place),)).objects()
    if inner and (within := elements_within(place)) is not None:
        nested = tables.Hold.objects.filter(execution_id=place.run_id, element__in=within)
        found += nested.filter(state=state)[: limit or None]
    return found


def element_ids(place: Holder) -> list[int]:
    """Its element, and those that this is nested in."""
    ids = [] if place.element_id is None else [place.element_id]
    for path, index in paths.maps_around(place.path)[:-1]:
        outer = Rows(tables.ElementOutcome).filter(map_id=maps.map_id(place.run_id, path))
        ids += [element_id for (element_id,) in outer.filter(index=index).values("id")]
    return ids


def elements_within(place: Holder) -> "QuerySet[ElementOutcome] | None":
    """Those of the maps inside its element, if there are any."""
    prefix = place.path[: place.path.rindex("]") + 1]
    inner = tables.Map.objects.filter(execution_id=place.run_id, path__startswith=prefix)
    ids = list(inner.values_list("id", flat=True))
    return tables.ElementOutcome.objects.filter(map_id__in=ids) if ids else None


def plan_with_groups(reactor: str) -> Plan | None:
    with suppress(CodeMismatch):
        return plan if (plan := registry.get_plan(reactor)).has_groups else None
    return None


def is_beside(place: Holder, other: str) -> bool:
    """Whether the part of its run at the path `other` may be at work while `place` waits."""
    if paths.in_different_elements(place.path, other):
        return True
    run = requests.row(place.run_id).first(defer=requests.LARGE_COLUMNS)
    plan = plan_with_groups(run.reactor) if run else None
    if not run or not plan or (fork := plan.fork_of(place.path, other)) is None:
        return False
    if not run.ending and not _is_in_a_failed_element(run.id, fork):
        return True
    # A rollback takes its branches one at a time, once their bodies have ended.
    own = Q(id=run.id) | Q(parent_id=run.id, kind=Kind.LANE)
    named = tables.Execution.objects.filter(own).values_list("current", flat=True)
    part = other.partition(":")[0].removesuffix(".")
    return any(paths.is_within(x.path, part) for text in named for x in flights_in(text))


def _is_in_a_failed_element(run_id: UUID, prefix: str) -> bool:
    for path, index in paths.maps_around(prefix):
        map_ = maps.get(run_id, path)
        failed = maps.rows_of(map_, index=index, status=ElementStatus.FAILED.value)
        if map_.round is not None or failed.exists():
            return True
    return False
