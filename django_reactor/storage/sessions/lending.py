"""Keeps what a user's code does to a connection from reaching the journal or another run."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.transaction import TransactionManagementError

from django_reactor import internals
from django_reactor.storage.db.database import (
    ACTIVE,
    connection,
    discard,
    has_failed,
    in_transaction,
    lost_connection,
)
from django_reactor.storage.sessions import variables

T = TypeVar("T")
#: As for `connection.execute_wrapper()`.
Wrapper = Callable[[Any, Any, Any, bool, Mapping[str, Any]], Any]

_ORDINARY = (
    *("select", "insert", "update", "delete", "with"),
    *("savepoint", "release", "rollback to", "set transaction", "set constraints"),
)
#: With one of these, even an ordinary statement may leave something on its connection.
_LASTING = (";", "set_config", "advisory_lock", "get_lock", ":=", "into @", "into temp")
_CONNECT = inspect.unwrap(BaseDatabaseWrapper.connect).__code__
_READING = ("select", "savepoint", "release", "rollback to", "set ", "show ", "begin")
_WRITTEN_TABLE = re.compile(
    r'(?:insert (?:\w+ )*?into|update|delete from)\s+["`]?(\w+)', re.IGNORECASE
)


class Session:
    """One connection of this thread, for as long as a run has it."""

    def __init__(self, database: BaseDatabaseWrapper) -> None:
        self.database = database
        #: It may have kept something, such as a temporary table or an advisory lock.
        self.soiled = False
        #: Only a new connection will do.
        self.unsound = False
        #: While someone wants to know, the tables that were written. "" is one that was not named.
        self.written: set[str] | None = None
        self.chose_a_level = False
        #: The first of the driver's connections that it has had since `loss_check`.
        self.first_used: object = None
        self._unusual = False
        self._settings: variables.Settings = {}

    def lend(self) -> None:
        database = self.database
        manual = not database.settings_dict["AUTOCOMMIT"]
        self._was_idle = manual and not (database.connection and self._is_in_transaction())
        managed = manual or database.in_atomic_block
        self._before = len(database.atomic_blocks), len(database.savepoint_ids), managed
        database.execute_wrappers.append(self)

    def __call__(
        self, execute: Any, sql: Any, params: Any, many: bool, context: Mapping[str, Any]
    ) -> Any:
        self.first_used = self.first_used or self.database.connection
        given = sql.as_string(self.database.connection) if hasattr(sql, "as_string") else sql
        given = given.decode(errors="replace") if isinstance(given, bytes) else str(given)
        text = given.lower().strip("(; \t\r\n")
        if (
            not text.startswith(_ORDINARY)
            or any(mark in text for mark in _LASTING)
            or (text.startswith("select") and "from" not in text)
        ):
            self._note(text, params)
        if self.written is not None:
            self.chose_a_level |= "isolation level" in text and "set " in text
            if not text.startswith(_READING) or ("from" not in text and text.startswith("select")):
                table = _WRITTEN_TABLE.search(given)
                self.written.add(table[1] if table else "")
        return execute(sql, params, many, context)

    def take_back(self, *, failed: bool) -> bool:
        """Put it as it was lent. Says whether a transaction had been left open."""
        database, was_open = self.database, False
        database.execute_wrappers.remove(self)
        if database.connection is not None and not self.unsound:
            try:
                was_open = self._roll_back()
                if failed and self._was_idle and not database.in_atomic_block:
                    database.rollback()  # Or whoever commits next would keep its writes.
            except Error:
                self.unsound = True
        self._unusual = False
        if self.unsound:
            self._forget_blocks()
        if self._settings or self.unsound:
            self.tidy()
        return was_open

    def tidy(self, *, replacing_soiled: bool = False) -> None:
        database = self.database
        if self._settings and has_failed(database):
            return  # Nothing can be sent, and its rollback reverses them.
        if self._settings and database.connection and not self.unsound:
            # A body's transaction keeps its settings up to the commit, for deferred triggers.
            is_midway = bool(database.atomic_blocks) and in_transaction(database)
            due = {n: x for n, x in self._settings.items() if not is_midway or n in variables.VITAL}
            try:
                variables.put_back(database, due)
            except Error:
                self.unsound = True
            if is_midway:
                return
        self._settings = {}
        if self.unsound or (replacing_soiled and self.soiled):
            self._replace()

    def _replace(self) -> None:
        """Unless a transaction of ours or a test's depends on it. The next query connects anew."""
        if not self.database.in_atomic_block:
            self.soiled = self.unsound = False
            discard(self.database)

    def _note(self, text: str, params: Any) -> None:
        database = self.database
        # django-tenants sets its path for every cursor, and Django begins on SQLite by a statement.
        if internals.is_setting_tenants_path(database) or (
            database.vendor == "sqlite" and text.startswith("begin")
        ):
            return
        if _is_connecting():  # That is how every new connection is set up.
            return
        self.soiled = self._unusual = True
        with suppress(Error):  # In a transaction that has failed, so will the statement.
            self._settings = variables.at_risk(database, text, params) | self._settings

    def _roll_back(self) -> bool:
        database, (blocks, _, managed) = self.database, self._before
        # An atomic step may have begun a transaction here meanwhile, which is not the body's.
        blocks += managed and not blocks and bool(database.atomic_blocks)
        was_open = len(database.atomic_blocks) > blocks
        for block in reversed(database.atomic_blocks[blocks:]):
            block.__exit__(Exception, None, None)
        if managed or database.connection is None:
            return was_open
        if self._is_in_transaction():
            was_open = True
            with database.cursor() as cursor:
                cursor.execute("ROLLBACK")
        if not database.autocommit:
            database.rollback()
            database.set_autocommit(True)
        return was_open

    def _is_in_transaction(self) -> bool:
        """As the server has it, since Django knows nothing of a `BEGIN` in raw SQL."""
        database = self.database
        if database.vendor == "postgresql":
            status = database.connection.info.transaction_status
            # Another thread is in a statement, as when an async generator closes its cursor late.
            self.unsound |= status == ACTIVE
            return bool(status) and status != ACTIVE
        if database.vendor == "sqlite":
            return bool(database.connection.in_transaction)
        if database.vendor == "mysql" and (self._unusual or not database.autocommit):
            # Outside a transaction a savepoint is gone at once.
            with suppress(Error), database.cursor() as cursor:
                cursor.execute("SAVEPOINT django_reactor")
                cursor.execute("RELEASE SAVEPOINT django_reactor")
                return True
        return False

    def _forget_blocks(self) -> None:
        """Django's own account may have been cut off half-way through a change."""
        database, (blocks, savepoints, managed) = self.database, self._before
        blocks += managed and not blocks and bool(database.atomic_blocks)
        del database.atomic_blocks[blocks:], database.savepoint_ids[savepoints:]
        database.in_atomic_block = bool(blocks)
        if not blocks:
            database.closed_in_transaction = False


def _is_connecting() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_code is not _CONNECT:
        frame = frame.f_back
    return frame is not None


class Sessions(list[Session]):
    """The connections that a user's code gets: by default, all those of this thread."""

    #: Whether the code that they are lent to runs in a context of its own, and has no propagators.
    has_a_context = False

    def __init__(self, databases: Iterable[BaseDatabaseWrapper] | None = None) -> None:
        super().__init__(map(Session, connections.all() if databases is None else databases))

    def lent_to(self, function: Callable[[], T]) -> T:
        self.lend()
        failed = True
        try:
            result, failed = function(), False
        finally:
            left_open = self.take_back(failed=failed)
        self.refuse_open_transactions(left_open)
        return result

    def lend(self) -> None:
        for session in self:
            session.lend()

    def take_back(self, *, failed: bool) -> list[str]:
        """The aliases on which a transaction had been left open."""
        return [x.database.alias for x in self if x.take_back(failed=failed)]

    def refuse_open_transactions(self, aliases: list[str]) -> None:
        if aliases:
            raise TransactionManagementError(
                f"It left a transaction open on the database {aliases[0]!r}, so that was rolled "
                "back. Use `with transaction.atomic():`, or give the step atomic=True."
            )

    def serve(self, function: Callable[[], T]) -> T:
        """While they are lent: call `function` where it can use them."""
        return function()

    @contextmanager
    def watched_by(self, wrapper: Wrapper) -> Iterator[None]:
        for session in self:
            session.database.execute_wrappers.append(wrapper)
        try:
            yield
        finally:
            for session in self:
                session.database.execute_wrappers.remove(wrapper)

    def loss_check(self) -> Callable[[BaseException], bool]:
        """Tells whether a later error came of losing the connection to the journal's database."""
        own = connection()
        session = next((x for x in self if x.database is own), None) or Session(own)
        # If it has none, the body may open one and lose it unseen: a failed atomic() connects anew.
        had = session.first_used = own.connection
        return lambda error: lost_connection(own, error, had or session.first_used)

    def tidy(self, *, replacing_soiled: bool = False) -> None:
        for session in self:
            session.tidy(replacing_soiled=replacing_soiled)
