"""Stands between the engine and its database connection, and fails at a chosen moment."""

import re
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections

AT_COMMITS = [
    (kind, moment) for kind in ("kill", "interrupt", "disconnect") for moment in ("before", "after")
]
ELSEWHERE = [("freeze", "pause"), ("disconnect", "statement"), ("interrupt", "statement")]

_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|WITH)\b")
_HANG_UP = {
    "postgresql": "SELECT pg_terminate_backend(pg_backend_pid())",
    "mysql": "KILL CONNECTION_ID()",
}


class Killed(SystemExit):
    """Unwinds a process that is cut off. Nothing that it sends from then on arrives."""


class Interrupted(KeyboardInterrupt):
    pass


@dataclass(frozen=True)
class Fault:
    #: kill, interrupt, disconnect, or freeze until the lease has been taken over.
    kind: str
    #: before or after a commit, at any other statement, or in a pause between transactions.
    moment: str
    #: Which such moment, from 0.
    number: int = 0


def hang_up(connection):
    """Have the server end this connection, and raise what the driver makes of that."""
    if connection.vendor == "sqlite":
        # It has no connection to lose, but a busy or failing disk raises the same error.
        raise OperationalError("disk I/O error")
    with connection.wrap_database_errors:
        cursor = connection.connection.cursor()
        try:
            cursor.execute(_HANG_UP[connection.vendor])
        finally:
            cursor.execute("SELECT 1")


class Wire:
    def __init__(self, fault, on_pause=lambda: None):
        self.fault, self._on_pause = fault, on_pause
        self.connection = connections[DEFAULT_DB_ALIAS]
        self.seen = dict.fromkeys(("before", "after", "statement", "pause"), 0)
        self.struck = False
        self._live = self._dead = self._in_body = False

    @contextmanager
    def installed(self):
        with ExitStack() as stack:
            stack.enter_context(self.connection.execute_wrapper(self._execute))
            for name in ("_commit", "cursor", "set_autocommit", "connect"):
                wrapper = getattr(self, f"_around_{name.lstrip('_')}")
                real = getattr(self.connection, name)
                stack.enter_context(patch.object(self.connection, name, wrapper(real)))
            yield

    def process(self):
        """Within this, statements are those of a caller or a worker, and may fail."""
        return self._state(_live=True, _dead=False)

    def bypassed(self):
        return self._state(_live=False)

    def in_body(self):
        return self._state(_in_body=True)

    def is_due(self, moment):
        number, self.seen[moment] = self.seen[moment], self.seen[moment] + 1
        due = self.fault and (self.fault.moment, self.fault.number) == (moment, number)
        self.struck |= bool(due)
        return due

    def strike(self):
        if self.fault.kind == "disconnect":
            hang_up(self.connection)
        self._dead = self.fault.kind == "kill"
        raise Killed if self._dead else Interrupted

    @contextmanager
    def _state(self, **flags):
        before = {name: getattr(self, name) for name in flags}
        vars(self).update(flags)
        try:
            yield
        finally:
            vars(self).update(before)

    def _pass(self, moment):
        if not self._live:
            return
        if self._dead:
            raise Killed
        # On SQLite an error in a body's own query is no lost connection, but the step's failure.
        if not (self._in_body and self.connection.vendor == "sqlite") and self.is_due(moment):
            self.strike()

    def _execute(self, execute, sql, *rest):
        commits = not self.connection.in_atomic_block and _WRITE.match(sql)
        self._pass("before" if commits else "statement")
        result = execute(sql, *rest)
        if commits:
            self._pass("after")
        return result

    def _around_commit(self, real):
        def commit():
            try:
                self._pass("before")
            except (Killed, Interrupted):
                self.connection.rollback()
                raise
            real()
            try:
                self._pass("after")
            except Killed:
                self.connection.run_on_commit = []
                raise

        return commit

    def _around_cursor(self, real):
        def cursor():
            # SQLite begins a transaction through a cursor, so this covers those too.
            self._pause()
            return real()

        return cursor

    def _around_set_autocommit(self, real):
        def set_autocommit(autocommit, **options):
            if not autocommit and self.connection.vendor != "sqlite":
                self._pause()
            real(autocommit, **options)

        return set_autocommit

    def _around_connect(self, real):
        def connect():
            with self.bypassed():
                real()

        return connect

    def _pause(self):
        if self._live and not self._dead and not self.connection.in_atomic_block:
            self._on_pause()
