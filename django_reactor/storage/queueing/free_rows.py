"""Changes the executions that a SELECT of ids gives, and waits for none that is locked."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor.storage.db import database, sql, tables
from django_reactor.storage.db.database import connection
from django_reactor.storage.db.lookups import Rows

if TYPE_CHECKING:
    from django_reactor.models import Execution


def update(select: str, values: Sequence[object], changes: str) -> int:
    """Says how many."""
    if connection().vendor == "postgresql":
        with database.lone_statement():
            return sql.write(_as_one_statement(select, changes), values)
    with database.write_transaction():
        return len(_lock_and_update(select, values, changes, ()))


def update_and_read(
    select: str, values: Sequence[object], changes: str, new_values: Sequence[object]
) -> "list[Execution]":
    """In the order of their ids. On PostgreSQL it is durable only with the next commit.

    That is enough for a lease: if a crash of the database loses it, the fence refuses that commit.
    """
    own, model = connection(), tables.Execution
    if own.vendor != "postgresql":
        with database.write_transaction():
            ids = _lock_and_update(select, values, changes, new_values)
            return Rows(model).filter(id=ids).objects(order_by="id")
    columns = sql.columns_of(model)
    returning = f"{sql.names(own.vendor, *columns)}, set_config('synchronous_commit', 'off', true)"
    statement = f"{_as_one_statement(select, changes)} RETURNING {returning}"
    with database.lone_statement():
        found = sql.read(statement, [*new_values, *values])
    return sorted((model.from_db(own.alias, columns, x[:-1]) for x in found), key=lambda x: x.id)


def _as_one_statement(select: str, changes: str) -> str:
    free = f"{select} FOR UPDATE SKIP LOCKED"
    return f"UPDATE {sql.EXECUTIONS} SET {changes} WHERE id = ANY(ARRAY({free}))"


def _lock_and_update(
    select: str, values: Sequence[object], changes: str, new_values: Sequence[object]
) -> tuple[UUID, ...]:
    own = connection()
    if own.features.has_select_for_update_skip_locked:
        select += " FOR UPDATE SKIP LOCKED"
    ids = tuple(
        x for (x,) in sql.converted(own, tables.Execution, ["id"], sql.read(select, values))
    )
    if ids:
        sql.write(
            f"UPDATE {sql.EXECUTIONS} SET {changes} WHERE id IN ({sql.placeholders(len(ids))})",
            [*new_values, *ids],
        )
    return ids
