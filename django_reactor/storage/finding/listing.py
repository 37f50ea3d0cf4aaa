"""Runs that match some conditions, read in order of id from whichever indexes have them so.

A planner that is asked for the newest few would walk the whole table for conditions that are common
apart and never meet. So each index's range is asked for by itself, and the ranges are merged.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from django.core.exceptions import EmptyResultSet
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL
from django.db.models.lookups import IsNull

from django_reactor.statuses import Status
from django_reactor.storage.db import tables
from django_reactor.storage.db.database import connection

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: What follows the time in well-formed version 7 ids, which is all that MariaDB will compare.
FIRST_ID, LAST_ID = "00000000000070008000000000000000", "ffffffffffff7fffbfffffffffffffff"
#: An id is made just before `created_at` is read, and by this many seconds at most.
_ID_LEAD = 0.25
#: Up to this many runs are fetched by their ids, where a subject has no more.
_FEW = 500

_Bounds = tuple[tuple[str, UUID], ...]


@dataclass(frozen=True, slots=True)
class Listing:
    base: "QuerySet[Execution]"
    conditions: tuple[Q, ...] = ()
    bounds: _Bounds = ()
    reactor: str | None = None
    statuses: frozenset[str] | None = None
    has_failed_hooks: bool = False
    #: If there are any, a run has one of these subjects, or else matches `otherwise`.
    subjects: tuple[UUID, ...] = ()
    otherwise: Q | None = None
    #: Whether a condition names a few ids.
    is_picked: bool = False

    def where(self, condition: Q) -> Self:
        return replace(self, conditions=(*self.conditions, condition))

    def picked(self, ids: Q) -> Self:
        return replace(self.where(ids), is_picked=True)

    def of_reactor(self, name: str) -> Self:
        return replace(self, reactor=name)

    def with_status(self, statuses: Iterable[str]) -> Self:
        wanted = frozenset(map(str, statuses))
        return replace(self, statuses=wanted if self.statuses is None else wanted & self.statuses)

    def with_failed_hooks(self) -> Self:
        return replace(self, has_failed_hooks=True)

    def bounded(self, lookup: str, run_id: UUID) -> Self:
        return replace(self, bounds=(*self.bounds, (lookup, run_id)))

    def between(self, since: datetime | None, until: datetime | None) -> Self:
        runs = self.since(since) if since else self
        return runs._until(until) if until else runs

    def since(self, moment: datetime) -> Self:
        first = id_at(moment.timestamp() - _ID_LEAD, FIRST_ID)
        return self.where(Q(created_at__gte=moment)).bounded("gte", first)

    def _until(self, moment: datetime) -> Self:
        last = id_at(moment.timestamp(), LAST_ID)
        return self.where(Q(created_at__lt=moment)).bounded("lte", last)

    def about(self, digests: Collection[UUID], otherwise: Q | None = None) -> Self:
        """`otherwise` names a few more by their ids."""
        rows = tables.Subject.objects.filter(digest__in=digests)
        ids = list(rows.values_list("execution_id", flat=True)[: _FEW + 1])
        if len(ids) <= _FEW:
            return self.picked(Q(id__in=ids) | (otherwise or Q()))
        return replace(self, subjects=(*digests,), otherwise=otherwise)

    @property
    def queryset(self) -> "QuerySet[Execution]":
        """All of them, for a planner to find as it likes."""
        runs = self._narrowed(self.base)
        if not self.subjects:
            return runs
        rows = tables.Subject.objects.filter(digest__in=self.subjects)
        return runs.filter(Q(id__in=rows.values("execution_id")) | (self.otherwise or Q()))

    def first(self, count: int, *, ascending: bool = False) -> "QuerySet[Execution]":
        """The newest, or the oldest. It is not sliced, so it can be narrowed or ordered again."""
        if (merged := self._merged(count, ascending)) is None:
            return self.base.none()
        select, values = merged
        if connection().vendor == "postgresql":
            # It takes an array to be short. For thousands of ids it would rather read every row.
            select = f"SELECT unnest(ARRAY({select}))"
        return self.base.filter(id__in=RawSQL(select, values)).order_by(
            "id" if ascending else "-id"
        )

    def count(self, most: int) -> int:
        if (merged := self._merged(most, ascending=False)) is None:
            return 0
        with connection().cursor() as cursor:
            cursor.execute(f"SELECT COUNT(*) FROM ({merged[0]}) AS counted", merged[1])
            return int(cursor.fetchone()[0])

    def _merged(self, count: int, ascending: bool) -> tuple[str, list[Any]] | None:
        selects: list[str] = []
        values: list[Any] = []
        for rows, order in self._ranges():
            ordered = rows.order_by(*(x if ascending else f"-{x}" for x in order))
            query = ordered.values(found=F(order[-1]))[:count].query
            with suppress(EmptyResultSet):
                select, parameters = query.get_compiler(rows.db).as_sql()
                selects.append(f"SELECT found FROM ({select}) AS part{len(selects)}")
                values += parameters
        if not selects:
            return None
        limit = f"ORDER BY found {'ASC' if ascending else 'DESC'} LIMIT {count:d}"
        return f"SELECT found FROM ({' UNION '.join(selects)} {limit}) AS merged", values

    def _ranges(self) -> Iterator[tuple[QuerySet[Any], tuple[str, ...]]]:
        """Each with the last columns of its index, which end with the run's id."""
        if self.is_picked:
            yield self.queryset, ("id",)
        elif self.subjects:
            yield from self._by_subject()
        elif self._goes_by_status:
            yield from self._by_status()
        else:
            yield self.queryset, ("id",)

    @property
    def _goes_by_status(self) -> bool:
        return self.reactor is not None or self.statuses is not None or self.has_failed_hooks

    def _by_subject(self) -> Iterator[tuple[QuerySet[Any], tuple[str, ...]]]:
        """These subjects have many runs, so the other conditions may be the shorter way."""
        rest = replace(self, subjects=(), otherwise=None)
        if self._goes_by_status and rest.count(_FEW + 1) <= _FEW:
            own = tables.Subject.objects.filter(execution=OuterRef("id"), digest__in=self.subjects)
            has_one = Q(IsNull(Subquery(own.values("place")[:1]), False))
            yield from rest.where(has_one | (self.otherwise or Q()))._by_status()
            return
        theirs = Exists(rest.queryset.filter(id=OuterRef("execution_id")))
        rows = tables.Subject.objects.filter(theirs, *self._within("execution_id"))
        for digest in self.subjects:
            yield rows.filter(_pinned("digest", digest)), ("digest", "execution_id")
        if self.otherwise:
            yield rest.queryset.filter(self.otherwise), ("id",)

    def _by_status(self) -> Iterator[tuple[QuerySet[Any], tuple[str, ...]]]:
        runs = replace(self, statuses=None, has_failed_hooks=False).queryset
        for status in self._statuses:
            if self.reactor is not None and not self.has_failed_hooks:
                yield runs.filter(_pinned("status", status)), ("status", "id")
                continue
            for failed in (True,) if self.has_failed_hooks else (False, True):
                rows = runs.filter(_pinned("rollback_failed", failed), status=status)
                yield rows, ("rollback_failed", "id")

    @property
    def _statuses(self) -> list[str]:
        # A row that was made through the ORM may have none.
        return sorted(("", *Status.values) if self.statuses is None else self.statuses)

    def _narrowed(self, runs: "QuerySet[Execution]") -> "QuerySet[Execution]":
        conditions = [*self.conditions, *self._within("id")]
        if self.reactor is not None:
            conditions.append(Q(reactor=self.reactor))
        if self.statuses is not None or self.has_failed_hooks:
            conditions.append(Q(status__in=self._statuses))
        if self.has_failed_hooks:
            conditions.append(Q(rollback_failed__in=[True]))
        return runs.filter(*conditions)

    def _within(self, column: str) -> list[Q]:
        return [Q((f"{column}__{lookup}", run_id)) for lookup, run_id in self.bounds]


def _pinned(column: str, value: object) -> Q:
    """As a range it stays in the ordering, so PostgreSQL cannot walk the primary key instead."""
    if connection().vendor == "postgresql":
        return Q((f"{column}__range", (value, value)))
    return Q((f"{column}__in", [value]))


def id_at(epoch_seconds: float, rest: str) -> UUID:
    return UUID(f"{max(0, int(epoch_seconds * 1000)):012x}{rest[12:]}")
