"""Finds runs. Ids sort by time, so the newest come straight off an index."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from heapq import nlargest
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from django_reactor import tenants
from django_reactor.models import Execution, Interrupt
from django_reactor.statuses import AT_REST, Kind, Status
from django_reactor.storage.db import clock, digests
from django_reactor.storage.db.chunks import chunks

Runs = QuerySet[Execution]

_ID_PREFIX = re.compile(r"[0-9a-fA-F]{8,32}")
# Well-formed version 7 ids, which is all that MariaDB will compare.
_FIRST_ID, _LAST_ID = "00000000000070008000000000000000", "ffffffffffff7fffbfffffffffffffff"
_MAX_MATCHES = 200
#: `clock.now()` is a little behind the database, by which a run may have just become due.
CLOCK_LAG = 1.0


def runs() -> Runs:
    """Runs and async units, without the columns that a list has no use for."""
    return (
        Execution.objects.filter(tenants.visible())
        .exclude(kind=Kind.LANE)
        .defer("inputs", "value", "outline")
    )


def with_failed_rollback(among: Runs) -> Runs:
    # Spelled so that every database can use the index on (status, rollback_failed, id).
    return among.filter(status__in=Status.values, rollback_failed__in=[True])


def stalled(among: Runs, unserved: Sequence[str]) -> Runs:
    """Those whose process has stopped answering, or that are due on a queue with no worker."""
    own = _is_stalled(unserved)
    some = Execution.objects.filter(own).values_list("id", "kind", "parent_id")[:_MAX_MATCHES]
    # A run whose fan-out has stalled looks as if it merely waited.
    found = Q(id__in={parent if kind == Kind.LANE else pk for pk, kind, parent in some})
    # By their ids while they are few, or a planner may walk the whole table to find them.
    return among.filter(found if len(some) < _MAX_MATCHES else own | found)


def with_stalled_lanes(among: Sequence[Execution], unserved: Sequence[str]) -> set[UUID | None]:
    if not (ids := [x.id for x in among if x.has_side_rows and x.status not in AT_REST]):
        return set()
    lanes = Execution.objects.filter(_is_stalled(unserved), parent_id__in=ids, kind=Kind.LANE)
    return set(lanes.values_list("parent_id", flat=True))


def _is_stalled(unserved: Sequence[str]) -> Q:
    now = clock.now()
    return Q(lease_until__lt=now) | Q(queue__in=unserved, due_at__lte=now + CLOCK_LAG)


def among_ids(among: QuerySet[Any, Any], ids: Iterable[object]) -> Iterator[QuerySet[Any, Any]]:
    """In parts, since one statement takes only so many."""
    return (among.filter(id__in=some) for some in chunks(ids))


def since(among: Runs, moment: datetime) -> Runs:
    return among.filter(id__gte=UUID(f"{int(moment.timestamp() * 1000):012x}{_FIRST_ID[12:]}"))


def is_id_prefix(text: str) -> bool:
    """Whether `text` could be an id, or at least the first eight digits of one."""
    return bool(_ID_PREFIX.fullmatch(text.replace("-", "")))


def with_id_prefix(text: str) -> Q:
    if not is_id_prefix(text):
        return Q(id__in=[])
    digits = text.replace("-", "")
    return Q(id__range=[UUID(digits + end[len(digits) :]) for end in (_FIRST_ID, _LAST_ID)])


def matching(among: Runs, text: str) -> Runs:
    """By id or its beginning, by whole key, or by whole correlation id."""
    keyed = Execution.objects.filter(key_digest__range=digests.key_range(text))
    correlated = Interrupt.objects.filter(correlation_digest=digests.digest(text))
    ids = [
        *keyed.values_list("id", flat=True)[:_MAX_MATCHES],
        *correlated.values_list("execution_id", flat=True)[:_MAX_MATCHES],
    ]
    return among.filter(Q(id__in=ids) | with_id_prefix(text))


def newest(among: Runs, count: int, *, one_status: bool = False) -> list[Execution]:
    if not one_status:
        return list(among.order_by("-id")[:count])
    # The index of statuses is in order of id only within each value of rollback_failed. As a range
    # that column stays in the ordering, so the planner cannot walk the primary key instead.
    parts = (among.filter(rollback_failed__range=(failed, failed)) for failed in (False, True))
    found = [run for part in parts for run in part.order_by("-rollback_failed", "-id")[:count]]
    return nlargest(count, found, key=attrgetter("id"))
