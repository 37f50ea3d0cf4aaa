"""The journal's connection: its clock, its transactions, and what to do when it is lost."""

import logging
import random
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from django.core.exceptions import SynchronousOnlyOperation
from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    Error,
    InternalError,
    ProgrammingError,
    connections,
    transaction,
)
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import FloatField, Func, Model

from django_reactor import internals
from django_reactor.conf import config
from django_reactor.errors import InsideTransaction
from django_reactor.storage.db import isolation, transient
from django_reactor.storage.db.transient import TRANSIENT as TRANSIENT

T = TypeVar("T")
logger = logging.getLogger("django_reactor")

#: Whatever the caller's patience, a transaction that lost to another is tried for this long.
_CONFLICT_PATIENCE = 5
MIN_PATIENCE = 60
#: libpq's status of a connection that waits for an answer.
ACTIVE = 1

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


def patience() -> float:
    """How many seconds an executor waits for the database to come back."""
    return max(MIN_PATIENCE, 2 * config().lease)


def connection() -> BaseDatabaseWrapper:
    return connections[config().database]


def now() -> float:
    with connection().cursor() as cursor:
        cursor.execute(f"SELECT {CLOCK[cursor.db.vendor]}")
        return float(cursor.fetchone()[0])


@contextmanager
def write_transaction() -> Iterator[None]:
    database = connection()
    joining = database.in_atomic_block or not database.get_autocommit()
    stale = not joining and isolation.keeps_a_snapshot(database)
    with transaction.atomic(database.alias):
        if stale:
            isolation.read_committed(database)
        elif database.vendor == "sqlite":
            # Takes the write lock now. After a read, SQLite would fail instead of waiting for it.
            with database.cursor() as cursor:
                cursor.execute("DELETE FROM django_reactor_holdkey WHERE 0")
        with isolation.reading_the_latest(database) if joining else nullcontext():
            yield


@contextmanager
def outlasting_callbacks(
    atomic: AbstractContextManager[object], database: BaseDatabaseWrapper | None = None
) -> Iterator[None]:
    """Within `atomic`. Once that has committed, an `on_commit` callback's error is only logged."""
    committed: list[bool] = []
    try:
        with atomic:
            (database or connection()).on_commit(partial(committed.append, True))
            yield
    except Exception:
        if not committed:
            raise
        logger.exception("An on_commit callback failed.")


def lone_statement() -> AbstractContextManager[object]:
    """For one that locks rows which others change, and needs no transaction at `read committed`."""
    return write_transaction() if isolation.keeps_a_snapshot(connection()) else nullcontext()


def columns_to_come(model: type[Model]) -> list[str]:
    """The fields that migrations have yet to add."""
    with connection().cursor() as cursor:
        cursor.execute(f"SELECT * FROM {model._meta.db_table} WHERE 1 = 0")
        present = {column[0] for column in cursor.description}
    return [field.name for field in model._meta.concrete_fields if field.column not in present]


def in_transaction(database: BaseDatabaseWrapper) -> bool:
    """Whether a transaction is open, not counting the one that `TestCase` wraps a test in."""
    if database.atomic_blocks:
        return not internals.is_opened_by_test_case(database.atomic_blocks[-1])
    return database.connection is not None and not database.autocommit


def in_test_case(database: BaseDatabaseWrapper) -> bool:
    return any(map(internals.is_opened_by_test_case, database.atomic_blocks[:1]))


def is_in_memory(database: Any) -> bool:
    return database.vendor == "sqlite" and bool(database.is_in_memory_db())


def is_private() -> bool:
    """Another connection could share neither an open transaction nor a database in memory."""
    return any(x.in_atomic_block or is_in_memory(x) for x in connections.all())


def refuse_transaction(call: str, way_out: str) -> None:
    if internals.running_loop():
        twin = "await_()" if call == "wait()" else f"a{call}"
        raise SynchronousOnlyOperation(f"{call} would block the event loop. Await {twin} instead.")
    for database in _in_transactions():
        using = "" if database.alias == DEFAULT_DB_ALIAS else f"(using={database.alias!r})"
        raise InsideTransaction(
            f"{call} cannot be used inside atomic{using or '()'} or ATOMIC_REQUESTS: if that "
            "transaction rolled back, the record of the run's work would no longer be true. "
            f"{way_out} Or call it in transaction.on_commit(), or mark the view with "
            f"transaction.non_atomic_requests{using}."
        )


def _in_transactions() -> list[BaseDatabaseWrapper]:
    always = (config().database, DEFAULT_DB_ALIAS)
    return [
        database
        for database in connections.all(initialized_only=True)
        # On any other, AUTOCOMMIT = False alone says nothing of this call.
        if in_transaction(database) and (database.atomic_blocks or database.alias in always)
    ]


def transact(work: Callable[[], T]) -> T:
    """Call `work` in a write transaction, and again if that met a deadlock or a lost connection."""

    def attempt() -> T:
        with write_transaction():
            return work()

    return persistently(attempt, patience=1)


def foreign_transaction() -> Callable[[Callable[[], object]], None] | None:
    """An `on_commit` for the transactions on other databases, which the journal cannot join."""
    own, open_ = connection(), _in_transactions()
    # Under `TestCase` there is no commit to wait for.
    foreign = [database for database in open_ if database is not own and not in_test_case(database)]
    if not foreign or (own in open_ and own.alias == DEFAULT_DB_ALIAS):
        return None

    def on_commit(callback: Callable[[], object]) -> None:
        awaited = set(foreign)

        def committed(database: BaseDatabaseWrapper) -> None:
            awaited.remove(database)
            if not awaited:
                callback()

        for database in foreign:
            database.on_commit(partial(committed, database))

    return on_commit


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


def has_failed(database: BaseDatabaseWrapper) -> bool:
    """Whether PostgreSQL refuses everything until this connection's transaction is rolled back."""
    driver = database.connection
    return bool(database.vendor == "postgresql" and driver and driver.info.transaction_status == 3)


def discard(database: BaseDatabaseWrapper) -> None:
    with suppress(Error), database.wrap_database_errors:
        if database.connection and database.settings_dict["OPTIONS"].get("pool"):
            database.connection.close()  # Or the pool would hand it to someone else.
    with suppress(Error):
        database.close()


def hang_up(driver: Any) -> None:
    """End a psycopg connection that another thread has, and may be waiting on."""
    with socket.fromfd(driver.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
        # A statement that waits for a lock would go on taking up a connection.
        with suppress(Exception):
            driver.cancel_safe(timeout=1)
        line.shutdown(socket.SHUT_RDWR)


def lost_connection(database: BaseDatabaseWrapper, error: BaseException, had: object) -> bool:
    """Whether `error` came from losing the driver's connection that `database` `had` before."""
    if not transient.may_be_a_disconnection(error):
        return False
    if had is None:
        return database.errors_occurred and is_broken(database)
    return database.connection is not had or is_broken(database)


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
        if savepoint and (failed or database.needs_rollback or has_failed(database)):
            database.needs_rollback = False
            database.savepoint_rollback(savepoint)


def persistently(attempt: Callable[[], T], patience: float, *, is_ours: bool = True) -> T:
    """Try again after an error that will pass: for `patience` seconds, and at least once.

    What `is_ours`, and calls no body, gets one try on a new connection after any other error.
    """
    began, pause = None, 0.0
    while True:
        try:
            return attempt()
        except (*TRANSIENT, InternalError, ProgrammingError) as error:
            database, will_pass = connection(), transient.will_pass(error)
            limit = max(patience, _CONFLICT_PATIENCE) if transient.is_conflict(error) else patience
            is_late = began and time.monotonic() > began + limit
            if database.in_atomic_block or (is_late if will_pass else began or not is_ours):
                raise
            # One that will not pass may come from a setting that a body changed unseen.
            if not will_pass or is_broken(database):
                discard(database)
            began = began or time.monotonic()
        # At random, or two that conflict would do so again.
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(pause * 2 + 0.01, 1)
