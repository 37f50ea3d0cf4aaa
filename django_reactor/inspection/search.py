"""Finds runs. Ids sort by time, so the newest come straight off an index."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import MAXYEAR, MINYEAR
from typing import Any
from uuid import UUID

from django.db.models import Model, Q, QuerySet

from django_reactor import tenants
from django_reactor.inspection import about
from django_reactor.models import Execution, Interrupt
from django_reactor.statuses import AT_REST, Kind
from django_reactor.storage.db import clock, digests, subjects
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.finding import backfill
from django_reactor.storage.finding.backfill import is_behind as is_behind
from django_reactor.storage.finding.listing import FIRST_ID, LAST_ID
from django_reactor.storage.finding.listing import Listing as Listing

Runs = QuerySet[Execution]

_ID_PREFIX = re.compile(r"[0-9a-fA-F]{8,32}")
_MAX_MATCHES = 200
#: Those that fit in any time zone.
YEARS = range(MINYEAR + 1, MAXYEAR)
#: `clock.now()` is a little behind the database, by which a run may have just become due.
CLOCK_LAG = 1.0


def runs() -> Runs:
    """Runs and async units, without the columns that a list has no use for."""
    return (
        Execution.objects.filter(tenants.visible())
        .exclude(kind=Kind.LANE)
        .defer("inputs", "value", "outline")
    )


def stalled(among: Listing, unserved: Sequence[str]) -> Listing:
    """Those whose process has stopped answering, or that are due on a queue with no worker."""
    own = _is_stalled(unserved)
    some = Execution.objects.filter(own).values_list("id", "kind", "parent_id")[:_MAX_MATCHES]
    # A run whose fan-out has stalled looks as if it merely waited.
    found = Q(id__in={parent if kind == Kind.LANE else pk for pk, kind, parent in some})
    # By their ids while they are few, or a planner may walk the whole table to find them.
    return among.picked(found) if len(some) < _MAX_MATCHES else among.where(own | found)


def with_stalled_lanes(among: Sequence[Execution], unserved: Sequence[str]) -> set[UUID | None]:
    if not (ids := [x.id for x in among if x.has_side_rows and x.status not in AT_REST]):
        return set()
    lanes = Execution.objects.filter(_is_stalled(unserved), parent_id__in=ids, kind=Kind.LANE)
    return set(lanes.values_list("parent_id", flat=True))


def _is_stalled(unserved: Sequence[str]) -> Q:
    now = clock.now()
    return Q(lease_until__range=(0, now)) | Q(queue__in=unserved, due_at__lte=now + CLOCK_LAG)


def among_ids(among: QuerySet[Any, Any], ids: Iterable[object]) -> Iterator[QuerySet[Any, Any]]:
    """In parts, since one statement takes only so many."""
    return (among.filter(id__in=some) for some in chunks(ids))


def is_id_prefix(text: str) -> bool:
    """Whether `text` could be an id, or at least the first eight digits of one."""
    return bool(_ID_PREFIX.fullmatch(text.replace("-", "")))


def with_id_prefix(text: str) -> Q:
    if not is_id_prefix(text):
        return Q(id__in=[])
    digits = text.replace("-", "")
    return Q(id__range=[UUID(digits + end[len(digits) :]) for end in (FIRST_ID, LAST_ID)])


def matching(among: Listing, text: str) -> Listing:
    """By id or its beginning, by what a run is about, or by a whole key or correlation id."""
    backfill.before_a_search()
    spellings = {text, *subjects.spellings(text)}
    keys = Q(*(("key_digest__range", digests.key_range(x)) for x in spellings), _connector=Q.OR)
    correlated = Interrupt.objects.filter(correlation_digest=digests.digest(text))
    named = _named_in(Execution.objects.filter(keys), "id") | _named_in(correlated, "execution_id")
    return among.about(about.digests_for(text), named | with_id_prefix(text))


def _named_in(rows: QuerySet[Any], column: str) -> Q:
    """By their ids while they are few. Any number of starters or tenants may share one key."""
    ids = rows.values_list(column, flat=True)
    some = list(ids[: _MAX_MATCHES + 1])
    return Q(id__in=some if len(some) <= _MAX_MATCHES else ids)


def about_row(among: Listing, row: Model) -> Listing:
    backfill.before_a_search()
    return among.about([subjects.of_instance(row).digest])


def newest(among: Runs, count: int) -> list[Execution]:
    return list(among.order_by("-id")[:count])
