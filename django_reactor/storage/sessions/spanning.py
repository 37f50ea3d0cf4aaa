"""An atomic step's transactions on the databases other than the journal's."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from django_reactor.storage.db.database import has_failed, outlasting_callbacks
from django_reactor.storage.sessions.lending import Sessions


class Span:
    """Within this, every database that is used has a transaction. `own` has one already."""

    def __init__(self, sessions: Sessions, own: BaseDatabaseWrapper) -> None:
        self._sessions, self._own = sessions, own
        self._transactions = ExitStack()
        #: The aliases on which the body did more than read.
        self.written: list[str] = []

    def __enter__(self) -> "Span":
        with ExitStack() as transactions:
            for session in self._sessions:
                session.written, session.chose_a_level = set(), False
                transactions.callback(setattr, session, "written", None)
                if session.database is not self._own:
                    transactions.enter_context(_Dormant(session.database))
            self._transactions = transactions.pop_all()
        self._callbacks = [len(session.database.run_on_commit) for session in self._sessions]
        return self

    def __exit__(self, *error: Any) -> None:
        self._transactions.__exit__(*error)

    @property
    def chose_a_level(self) -> bool:
        return any(x.chose_a_level for x in self._sessions if x.database is self._own)

    def host_callbacks(self, host: Callable[[Callable[[], object]], object]) -> int:
        """Have each `on_commit` callback of the body called through `host`, and count them."""
        count = 0
        for session, first in zip(self._sessions, self._callbacks, strict=True):
            callbacks: list[Any] = session.database.run_on_commit
            callbacks[first:] = [
                (savepoints, _named(partial(host, callback)), robust)
                for savepoints, callback, robust in callbacks[first:]
            ]
            count += len(callbacks) - first
        return count

    def check(self) -> None:
        """Raise now what a commit would, since by then it would find others committed."""
        for session in self._sessions:
            session.database.validate_no_broken_transaction()
            if has_failed(session.database):  # PostgreSQL would answer COMMIT by rolling back.
                raise transaction.TransactionManagementError(
                    f"It caught an error of the database {session.database.alias!r}, which has "
                    "ended its transaction. Put that query in an atomic() of its own."
                )
        written = [session for session in self._sessions if session.written]
        self.written = [session.database.alias for session in written]
        for session in written if len(written) > 1 else ():
            if session.database.features.can_defer_constraint_checks:
                session.database.check_constraints(sorted(filter(None, session.written or ())))


def _named(callback: Callable[[], object]) -> Callable[[], object]:
    """Django logs the error of a robust callback by its name, which a partial lacks."""
    return lambda: callback()


class _Dormant:
    """`atomic()`, but it begins at first use: most steps never touch a replica or a shard."""

    def __init__(self, database: Any) -> None:
        self._database, self._begun = database, False
        self._atomic = ExitStack()

    def __enter__(self) -> None:
        if self._database.in_atomic_block:
            self._begin()
        else:
            self._database.close_if_health_check_failed()
            self._doze()

    def __exit__(self, kind: type[BaseException] | None, *error: Any) -> None:
        database = self._database
        try:
            if not self._begun and kind is None and database.run_on_commit:
                self._wake()
        finally:
            if not self._begun:
                self._stir()
                database.needs_rollback, database.run_on_commit = False, []
        self._atomic.__exit__(kind, *error)

    def _doze(self) -> None:
        # So that the body's own atomic() nests, and its on_commit() waits.
        self._database.in_atomic_block, self._database.ensure_connection = True, self._wake

    def _stir(self) -> None:
        database = self._database
        del database.ensure_connection
        database.in_atomic_block = False
        if database.closed_in_transaction:  # There was none to lose.
            database.connection, database.closed_in_transaction = None, False

    def _begin(self) -> None:
        atomic = transaction.atomic(self._database.alias)
        self._atomic.enter_context(outlasting_callbacks(atomic, self._database))
        self._begun = True

    def _wake(self) -> None:
        database = self._database
        self._stir()
        # What the body has begun meanwhile goes inside this transaction.
        names = ("atomic_blocks", "savepoint_ids", "run_on_commit")
        inner = {name: getattr(database, name) for name in names}
        vars(database).update({name: [] for name in names})
        try:
            self._begin()
        finally:
            for name, items in inner.items():
                getattr(database, name).extend(items)
            if not self._begun:
                self._doze()
