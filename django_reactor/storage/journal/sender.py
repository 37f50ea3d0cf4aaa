"""Makes a journal's batch durable exactly once, through conflicts and lost connections."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast

from django.db import transaction

from django_reactor.conf import config
from django_reactor.state.record import Record, flights_text
from django_reactor.storage.db import database, isolation, tables
from django_reactor.storage.db.sql import FromNow
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.journal import commits, records, references
from django_reactor.storage.journal.batch import Batch, Shortcut
from django_reactor.storage.journal.free_keys import Swap
from django_reactor.storage.journal.unwinding import KeyTaken, LeaseLost, Unreachable, Unwind
from django_reactor.storage.queueing import announcements
from django_reactor.storage.queueing.leases import NO_LEASE, RESCUE_JUMP, Lease, heartbeat

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T")

#: Writes the journal's part of an atomic step. It is told if the body set an isolation level.
Seal = Callable[[bool], None]


class Courier(Protocol):
    """Takes a journal's writes to the database."""

    def commit(self, writer: commits.Writer, commit: commits.Commit) -> int | None:
        """Returns once it is durable, with what `Writer.write` does."""

    def persistently(
        self, attempt: Callable[[], T], patience: float, *, is_ours: bool, is_one_commit: bool
    ) -> T:
        """As `database.persistently`. One that `is_one_commit` sends nothing else."""


class _FencedOut(Unwind):
    """The fence let nothing be written."""


class Sender:
    #: What the last commit has named ahead of its start.
    foretold: Record | None = None
    _is_a_draft = _is_cut_off = False

    def __init__(self, execution: "Execution", courier: Courier) -> None:
        self.execution, self._courier = execution, courier
        self.run_id = execution.run_id
        self.patience = database.patience()
        self.noted = references.Noted(execution)
        #: The attempts in flight in parallel steps, which every commit names.
        self.beside: list[Record] = []
        self._writer = commits.Writer(execution)
        self._batch = Batch()
        #: A batch that was sent, or nearly, and not acknowledged.
        self._in_doubt: Batch | None = None
        self._committed_status = "" if execution._state.adding else execution.status
        self._lease = Lease(execution.id, execution.token)

    def __enter__(self) -> Self:
        # Inside a transaction no other connection can see the lease, to renew it or to take it.
        self.is_visible = not database.connection().in_atomic_block
        if self.is_visible:
            heartbeat.add(self._lease)
        return self

    def __exit__(self, *error: object) -> None:
        heartbeat.discard(self._lease)

    @property
    def backlog(self) -> int:
        """How many records and elements wait for the next commit."""
        return len(self._batch.records) + len(self._batch.elements)

    def commit(self) -> None:
        if not (self._batch.deferred and self.cut_short(None)):
            self._write(None)

    def flush(self) -> None:
        """Commit, if anything waits for it."""
        if self._is_behind or self.foretold:
            self.commit()

    def transact(self, work: Callable[[], T]) -> T:
        """Commit `work`, and what it records, with what is waiting.

        `work` may be called again. It does not see the waiting records, so flush before reading.
        """
        self._clear_the_way()
        return cast(T, self._write(work))

    def cut_short(self, swap: Swap | None, amend: Callable[[], None] | None = None) -> bool:
        """Commit `swap`, what `amend` adds and what is waiting in one statement, or nothing."""
        staged = self._batch
        if isinstance(staged.deferred, Shortcut):
            swap = staged.deferred.swap.then(swap) if swap else staged.deferred.swap
        elif staged.deferred:
            return False
        if swap is None or self._in_doubt:
            return False
        doubted: Batch | None = None

        def attempt() -> bool:
            nonlocal doubted
            doubted = doubted or self._in_doubt
            if self._in_doubt and self._arrived():
                return True
            try:
                batch = self._batch = replace(staged.copy(), swap=swap, deferred=None)
                if amend:
                    amend()
                if batch.touches_other_tables or isolation.keeps_a_snapshot(database.connection()):
                    return False
                requests = self._try_to_send(batch)
            finally:
                self._batch = staged
            if requests is not None:
                self._acknowledge(batch, requests)
                return True
            # An earlier try may have been waiting for a key, before it locked the run's row.
            self._in_doubt = doubted
            return bool(doubted) and self._arrived()

        return self._patiently(attempt)

    def enclose(self, work: Callable[[Seal], object]) -> None:
        """Like `transact`, for a user's code, which gets the project's own isolation level.

        In a snapshot only its record is committed with it, and the rest waits for the next commit:
        heartbeats and other runs change rows while it runs, and it could update none of those.
        """
        connection, tries, requests = database.connection(), count(), 0
        self._clear_the_way()

        def attempt() -> None:
            if self._in_doubt and self._arrived():
                return
            if next(tries) and self._writer.read_requests() is None:
                raise LeaseLost  # That may have been the conflict.
            strict = not connection.in_atomic_block and isolation.keeps_a_snapshot(connection)
            atomic = (
                transaction.atomic(connection.alias) if strict else database.write_transaction()
            )
            staged = self._batch
            batch = self._batch = staged.copy()
            batch.records_only = strict or self._is_a_draft

            def seal(chose_a_level: bool) -> None:
                nonlocal requests
                batch.records_only |= chose_a_level
                requests = self._append(batch) if batch.records_only else self._send_all(batch)

            try:
                with database.outlasting_callbacks(atomic):
                    work(seal)
            finally:
                self._batch = staged
            self._acknowledge(batch, requests)

        self._patiently(attempt, is_ours=False)

    def release(
        self,
        columns: dict[str, Any],
        *,
        answered: int = 0,
        unless_asked: int = 0,
        work: Callable[[], object] | None = None,
    ) -> bool:
        """Commit and give up the lease, unless one of these requests has come. Say which."""

        def add_columns() -> None:
            self._batch.columns |= {**columns, **NO_LEASE}
            self._batch.answered |= int(answered)
            self._batch.unless_asked = int(unless_asked)

        swap = work.swap if isinstance(work, Shortcut) else None
        if (swap or not work) and self.cut_short(swap, add_columns):
            return True
        if work:
            self._clear_the_way()
        try:
            self._write(work, add_columns)
        except _FencedOut:
            self.commit()
            return False
        return True

    def poll(self) -> None:
        """Read the pending requests without writing."""
        requests = self._patiently(self._writer.read_requests)
        if requests is None:
            raise LeaseLost
        self.execution.requests = requests

    def settle_doubt(self) -> None:
        """After an exception cut a commit short, find out at once whether it arrived.

        If it cannot, it writes no more: what is added from now on might pass for having arrived.
        """
        if not self._in_doubt:
            return
        usual, self.patience = self.patience, 0
        try:
            self._patiently(self._arrived)
        except BaseException:
            self._is_cut_off = True
            raise
        finally:
            self.patience = usual

    @property
    def has_deferred(self) -> bool:
        return self._batch.deferred is not None

    @property
    def _is_behind(self) -> bool:
        batch = self._batch
        waiting = self.backlog or batch.columns or batch.deferred or batch.expected
        return bool(waiting or batch.answered or self._in_doubt)

    def _clear_the_way(self) -> None:
        """One change to other tables takes its locks in a safe order. Two might not."""
        if self._batch.deferred or self.execution._state.adding:
            self.commit()

    def _write(
        self, work: Callable[[], object] | None, amend: Callable[[], None] | None = None
    ) -> object:
        result = None

        def attempt() -> None:
            nonlocal result
            if self._in_doubt and self._arrived():
                return
            staged = self._batch
            batch = staged.copy() if work or amend else staged
            try:
                self._batch = batch
                if amend:
                    amend()
                if work or batch.touches_other_tables:
                    with database.outlasting_callbacks(database.write_transaction()):
                        result = work() if work else None
                        requests = self._send_all(batch)
                else:
                    requests = self._send(batch)
            finally:
                self._batch = staged
            self._acknowledge(batch, requests)

        needs_more = work or self._in_doubt or self._batch.touches_other_tables
        self._patiently(attempt, is_one_commit=not needs_more)
        return result

    def _send_all(self, batch: Batch) -> int:
        if batch.deferred:
            batch.deferred()
        if batch.referred_to:
            references.keep(self.run_id, batch.referred_to)
        # Late, so that a lane locks its run's row before its own.
        requests = self._send(batch)
        if batch.expected:
            expectations.write(self.run_id, batch.expected)
        return requests

    def _append(self, batch: Batch) -> int:
        references.keep(self.run_id, batch.referred_to)
        if not self._writer.append(batch.records):
            raise LeaseLost
        self._in_doubt = batch
        return self.execution.requests

    def _send(self, batch: Batch) -> int:
        if (requests := self._try_to_send(batch)) is not None:
            return requests
        if self.execution._state.adding:
            raise KeyTaken
        raise _FencedOut if batch.unless_asked else LeaseLost

    def _try_to_send(self, batch: Batch) -> int | None:
        execution = self.execution
        flight = batch.flight or batch.foretold
        batch.columns["current"] = flight.in_flight() if flight else flights_text(self.beside)
        batch.columns["version"] = execution.version + 1
        if self._lease.needs_renewal:
            # On SQLite a long atomic step keeps the heartbeat from writing.
            batch.columns.setdefault("lease_until", FromNow(config().lease))
        self._in_doubt = batch
        requests = self._courier.commit(self._writer, batch)
        if requests is None:
            self._in_doubt = None
        return requests

    def _arrived(self) -> bool:
        batch = cast(Batch, self._in_doubt)
        own = tables.Execution.objects.filter(id=self.execution.id)
        with database.write_transaction():
            # Locked, to wait for a commit that the server is still working on.
            row = own.select_for_update().values_list("token", "version", "requests").first()
        if row is None and self.execution._state.adding:
            self._in_doubt = None
            return False
        expected = batch.columns.get("version", 0)
        token, version, requests = row or (None, expected, 0)
        releasing = "token" in batch.columns and version < self.execution.version + RESCUE_JUMP
        if token != self._lease.token and not releasing:
            raise LeaseLost
        if version < expected or (
            batch.records_only and not records.outcome_of(self.run_id, batch.records[-1])
        ):
            self._in_doubt = None
            return False
        self._acknowledge(batch, requests)
        return True

    def _acknowledge(self, batch: Batch, requests: int) -> None:
        execution = self.execution
        if batch.records_only:
            self._batch = replace(batch, records=[], records_only=False, foretold=None)
            self._in_doubt = None
            return
        execution.__dict__.update(batch.columns, requests=requests)
        execution._state.adding, execution._state.db = False, config().database
        self._batch = Batch(flight=batch.flight)
        self._in_doubt, self.foretold = None, batch.foretold
        if batch.referred_to:
            self.noted.add(batch.referred_to)
        if batch.columns.get("lease_until"):
            self._lease.renewed_at = time.monotonic()
        if execution.status != self._committed_status:
            previous, self._committed_status = self._committed_status, execution.status
            announcements.status_changed(execution, previous)

    def _patiently(
        self, attempt: Callable[[], T], *, is_ours: bool = True, is_one_commit: bool = False
    ) -> T:
        if self._is_cut_off:
            raise Unreachable
        # Until its row exists a run has done nothing, so its caller may as well know at once.
        patience = 0 if self.execution._state.adding else self.patience
        try:
            return self._courier.persistently(
                attempt, patience, is_ours=is_ours, is_one_commit=is_one_commit
            )
        except database.TRANSIENT as error:
            raise Unreachable from error
