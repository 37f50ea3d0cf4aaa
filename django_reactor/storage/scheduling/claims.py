"""Finds and claims the executions that are due. Every query here goes by index."""

from collections.abc import Collection, Sequence
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db.models import F, QuerySet

from django_reactor.statuses import Kind
from django_reactor.storage.db import database, sql, tables
from django_reactor.storage.db.database import CLOCK, Now, connection
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.scheduling import announcements
from django_reactor.storage.scheduling.leases import new_lease

if TYPE_CHECKING:
    from django_reactor.models import Execution


def claim(execution_id: UUID) -> "Execution | None":
    """Lease this execution to the calling worker, if it is due."""
    return next(iter(claim_these([execution_id])), None)


def claim_these(ids: Sequence[UUID]) -> "list[Execution]":
    """Those that are due."""
    return _claim(f"id IN ({sql.placeholders(len(ids))})", ids, len(ids)) if ids else []


def claim_next(queue: str, limit: int, *, suspects: bool) -> "list[Execution]":
    """Lease those that have been due the longest. A suspect was in a process when that died."""
    return _claim("queue = %s" if suspects else "queue = %s AND crashes = 0", [queue], limit)


def first_of(queue: str, reactors: Collection[str], limit: int, *, within: int) -> list[UUID]:
    """The longest due of these reactors, among so many of all. None is a suspect."""
    which = f"crashes = 0 AND reactor IN ({sql.placeholders(len(reactors))}) LIMIT {limit:d}"
    return [row[0] for row in _of_the_first(queue, within, which, *reactors)]


def suspects(queue: str, within: int) -> Sequence[tuple[UUID, str, int]]:
    """The id, reactor and crashes of each, among so many of those that are due."""
    return _of_the_first(queue, within, "crashes > 0")


def busy_queues(queues: Sequence[str]) -> list[str]:
    """Those in which something is due, by one statement."""
    own = connection()
    due = f"SELECT 1 FROM {sql.EXECUTIONS} WHERE queue = %s AND due_at <= {CLOCK[own.vendor]}"
    # In the order of the index, so that no planner prefers to scan the table.
    with own.cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join([f'({due} ORDER BY due_at LIMIT 1)'] * len(queues))}", queues
        )
        return list(compress(queues, cursor.fetchone()))


def due(queue: str, limit: int) -> list[tuple[UUID, str]]:
    """The ids and descriptions of those that need a job."""
    rows = _due(queue=queue).values_list("reactor", "kind", "parent_path", "id")[:limit]
    return [(row[-1], announcements.describe(*row)) for row in rows]


def a_run_is_due(queue: str) -> bool:
    """Whether anything but a fan-out's lanes waits for a worker."""
    return _due(queue=queue).exclude(kind=Kind.LANE).exists()


def seconds_until_due(**which: object) -> float | None:
    later = tables.Execution.objects.filter(due_at__gt=Now(), **which).order_by("due_at")
    seconds: float | None = later.values_list(F("due_at") - Now(), flat=True).first()
    return seconds


def _due(**which: object) -> "QuerySet[Execution]":
    return tables.Execution.objects.filter(due_at__lte=Now(), **which).order_by("due_at")


def _of_the_first(queue: str, length: int, which: str, *values: str) -> Sequence[Any]:
    """No index has these apart, so it reads no more than `length` rows."""
    own, columns = connection(), ("id", "reactor", "crashes")
    with own.cursor() as cursor:
        cursor.execute(
            f"SELECT * FROM (SELECT {', '.join(columns)} FROM {sql.EXECUTIONS} WHERE queue = %s "
            f"AND due_at <= {CLOCK[own.vendor]} ORDER BY due_at LIMIT {length:d}) due "
            f"WHERE {which}",
            [queue, *values],
        )
        return sql.converted(own, tables.Execution, columns, cursor.fetchall())


def _claim(which: str, values: Sequence[object], limit: int) -> "list[Execution]":
    """They share a token. It waits for no row that a transaction has locked."""
    own, model, lease = connection(), tables.Execution, new_lease(in_caller=False)
    vendor, columns = own.vendor, sql.columns_of(model)
    due = (
        f"SELECT id FROM {sql.EXECUTIONS} WHERE {which} AND due_at <= {CLOCK[vendor]} "
        f"ORDER BY due_at LIMIT {limit:d}"
    )
    free = (
        f"{due} FOR UPDATE SKIP LOCKED" if own.features.has_select_for_update_skip_locked else due
    )
    leasing = f"UPDATE {sql.EXECUTIONS} SET {sql.assignments(vendor, lease)} WHERE id"
    with own.cursor() as cursor:

        def rows(statement: str, *values: object) -> list[Any]:
            cursor.execute(statement, sql.adapted(own, values))
            return list(cursor.fetchall())

        if vendor == "postgresql":
            with database.lone_statement():
                returning = f"RETURNING {sql.names(vendor, *columns)}"
                found = rows(
                    f"{leasing} = ANY(ARRAY({free})) {returning}", *lease.values(), *values
                )
            executions = [model.from_db(own.alias, columns, row) for row in found]
            return sorted(executions, key=attrgetter("id"))
        # SQLite's one lock is not taken for nothing.
        if not rows(due, *values):
            return []
        with database.write_transaction():
            ids = tuple(row[0] for row in sql.converted(own, model, ["id"], rows(free, *values)))
            Rows(model).filter(id=ids).update(**lease)
            return Rows(model).filter(id=ids).objects(order_by="id")
