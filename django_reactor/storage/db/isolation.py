"""The engine locks a row and then reads, so it needs `read committed` at any project's level."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

from django.db.backends.base.base import BaseDatabaseWrapper

_OURS = re.compile("FROM `?django_reactor_")
_defaults: WeakKeyDictionary[object, str] = WeakKeyDictionary()


def keeps_a_snapshot(database: BaseDatabaseWrapper) -> bool:
    """Whether a transaction here may not see what others have committed since it began."""
    if database.vendor == "sqlite":
        return False  # A writer is alone.
    database.ensure_connection()
    if database.vendor == "mysql":
        return bool(database.isolation_level != "read committed")  # type: ignore[attr-defined]
    driver = database.connection
    if driver not in _defaults:
        with database.wrap_database_errors, closing(driver.cursor()) as cursor:
            cursor.execute("SHOW default_transaction_isolation")
            _defaults[driver] = cursor.fetchone()[0]
    chosen = database.isolation_level.name  # type: ignore[attr-defined]
    return chosen != "READ_COMMITTED" or _defaults[driver] != "read committed"


def read_committed(database: BaseDatabaseWrapper) -> None:
    """The first statement of a transaction. It leaves nothing on the connection."""
    with database.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")


def reading_the_latest(database: BaseDatabaseWrapper) -> AbstractContextManager[object]:
    """For a transaction that is not ours, and whose level is fixed.

    PostgreSQL refuses to lock a row that has changed. MySQL locks it, and reads on in its snapshot.
    """
    if database.vendor == "mysql" and keeps_a_snapshot(database):
        return database.execute_wrapper(_locking)
    return nullcontext()


def sharing(database: BaseDatabaseWrapper, select: str) -> str:
    """`select`, locking its row against a rescue, though others have updated it since.

    PostgreSQL refuses this only if the row was updated under FOR UPDATE, as a rescue does.
    """
    if database.vendor == "sqlite":
        return select  # A writer is alone.
    if database.vendor == "postgresql":
        return f"{select} FOR KEY SHARE"
    with database.cursor() as cursor:
        cursor.execute("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'")
        latest = "SET STATEMENT innodb_snapshot_isolation = OFF FOR " if cursor.fetchone() else ""
    return f"{latest}{select} LOCK IN SHARE MODE"


def _locking(execute: Any, sql: str, params: Any, many: bool, context: Mapping[str, Any]) -> Any:
    if sql.startswith("SELECT") and _OURS.search(sql) and " FOR UPDATE" not in sql:
        sql += " FOR UPDATE"
    return execute(sql, params, many, context)
