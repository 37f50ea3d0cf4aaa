"""The journal's connection: its clock, its transactions, and what to do when it is lost."""

import time
from asyncio import _get_running_loop
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from django.core.exceptions import SynchronousOnlyOperation
from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    InterfaceError,
    OperationalError,
    connections,
    transaction,
)
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import FloatField, Func

from django_reactor.conf import config
from django_reactor.errors import InsideTransaction

T = TypeVar("T")

#: A lost connection, a deadlock or a busy database: the same statement may well work next time.
TRANSIENT = (OperationalError, InterfaceError)

#: Seconds since the epoch, by the database's clock, which moves on within a transaction.
CLOCK = {
    "postgresql": "date_part('epoch', statement_timestamp())",
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "mysql": "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6)",
}
#: Later than any timer, for what must stay in an index of times without ever being due.
NEVER = 1e15


class Now(Func):
    output_field = FloatField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        return CLOCK[connection.vendor], ()


def connection() -> BaseDatabaseWrapper:
    return connections[config().database]


def now() -> float:
    with connection().cursor() as cursor:
        cursor.execute(f"SELECT {CLOCK[cursor.db.vendor]}")
        return float(cursor.fetchone()[0])


@contextmanager
def write_transaction() -> Iterator[None]:
    database = connection()
    with transaction.atomic(database.alias):
        if database.vendor == "sqlite":
            # Takes the write lock now. After a read, SQLite would fail instead of waiting for it.
            with database.cursor() as cursor:
                cursor.execute("DELETE FROM django_reactor_holdkey WHERE 0")
        yield


def in_transaction(database: BaseDatabaseWrapper) -> bool:
    """Whether a transaction is open, not counting the one that `TestCase` wraps a test in."""
    if database.atomic_blocks:
        return not database.atomic_blocks[-1]._from_testcase  # type: ignore[attr-defined]
    return database.connection is not None and not database.autocommit


def in_test_case(database: BaseDatabaseWrapper) -> bool:
    return bool(database.atomic_blocks and database.atomic_blocks[0]._from_testcase)  # type: ignore[attr-defined]


def refuse_transaction(call: str, way_out: str) -> None:
    if _get_running_loop():
        twin = "await_()" if call == "wait()" else f"a{call}"
        raise SynchronousOnlyOperation(f"{call} would block the event loop. Await {twin} instead.")
    if any(in_transaction(connections[a]) for a in {config().database, DEFAULT_DB_ALIAS}):
        raise InsideTransaction(
            f"{call} cannot be used inside atomic() or ATOMIC_REQUESTS: if that transaction rolled "
            f"back, so would the record of work that really happened. {way_out} Or call it in "
            "transaction.on_commit(), or mark the view with transaction.non_atomic_requests."
        )


def transact(work: Callable[[], T]) -> T:
    """Call `work` in a write transaction, and again if that met a deadlock or a lost connection."""

    def attempt() -> T:
        with write_transaction():
            return work()

    return persistently(attempt, patience=1)


def foreign_transaction() -> Callable[[Callable[[], object]], None] | None:
    """The default database's `on_commit`, if it has a transaction that the journal cannot join."""
    default = connections[DEFAULT_DB_ALIAS]
    return (
        default.on_commit
        if config().database != default.alias and in_transaction(default)
        else None
    )


def after_commit(callback: Callable[[], object]) -> None:
    """Like `on_commit`, but it also fires under `TestCase`, which never commits."""
    database = connection()
    if database.in_atomic_block and not in_test_case(database):
        database.on_commit(callback)
    else:
        callback()


def is_broken(database: BaseDatabaseWrapper) -> bool:
    if database.connection is None:
        return True
    if database.vendor == "postgresql" and database.in_atomic_block:
        # is_usable() runs a query, which fails after any error in a transaction.
        return bool(database.connection.closed)
    return not database.is_usable()


def lost_connection(database: BaseDatabaseWrapper, error: BaseException, had: object) -> bool:
    """Whether `error` came from losing the driver's connection that `database` `had` before."""
    return isinstance(error, TRANSIENT) and (database.connection is not had or is_broken(database))


def application_transaction() -> AbstractContextManager[object]:
    """If the journal has a database to itself, an atomic step writes to the default one."""
    return nullcontext() if config().database == DEFAULT_DB_ALIAS else transaction.atomic()


@contextmanager
def sparing_test_case(database: BaseDatabaseWrapper) -> Iterator[None]:
    """Under `TestCase`, keep a body's database error from breaking the journal's transaction."""
    savepoint, failed = database.savepoint(), False
    try:
        yield
    except DatabaseError:
        failed = True
        raise
    finally:
        if savepoint and (failed or database.needs_rollback):
            database.needs_rollback = False
            database.savepoint_rollback(savepoint)


def persistently(attempt: Callable[[], T], patience: float) -> T:
    """Call `attempt` again after each transient error, for `patience` seconds and at least once."""
    deadline, pause = None, 0.0
    while True:
        try:
            return attempt()
        except TRANSIENT:
            database = connection()
            if database.in_atomic_block or (deadline and time.monotonic() > deadline):
                raise
            deadline = deadline or time.monotonic() + patience
            if is_broken(database):
                database.close()
        time.sleep(pause)
        pause = min(pause * 2 + 0.01, 1)
