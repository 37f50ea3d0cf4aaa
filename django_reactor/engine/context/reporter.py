"""`context.report()`. A call only remembers, and one thread writes for all of this process."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from uuid import UUID

from django_reactor import codec
from django_reactor.codec.failures import readable
from django_reactor.state.record import Record
from django_reactor.storage.db import database, transient
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.storage.journal.journal import Journal
from django_reactor.storage.reports import reports

logger = logging.getLogger("django_reactor")

_WRITE_EVERY, _LEAST_PAUSE = 0.3, 0.01
_LONGEST_NOTE = 500
#: Where nothing can be written, as in a test's transaction, this many are remembered.
_MOST_KEPT = 10_000
_PATIENCE_AT_EXIT = 2.0


class Reporter:
    """For one call of a body or a hook. Until it is called it does nothing."""

    is_waiting = False
    _said: tuple[float | None, float | None, str] = (None, None, "")
    _id: UUID | None = None

    def __init__(
        self, journal: Journal, record: Record, known: Callable[[], list[codec.Tree]]
    ) -> None:
        """`known` gives the values whose secrets a note must not show."""
        self._journal, self._record, self._known = journal, record, known

    def __call__(self, done: float | None, total: float | None, note: str) -> None:
        if self._id is None:
            self._id = self._begin()
        if note:
            self._secrets_read = codec.secrets_read()
        before = self._said
        self._said = (
            before[0] if done is None else done,
            before[1] if total is None else total,
            note,
        )
        if not self.is_waiting:
            self.is_waiting = True
            _scribe.add(self._id, self, is_shared=self._is_shared)

    def latest(self) -> reports.Reported:
        done, total, note = self._said
        if note:
            secrets = codec.secrets_in([self._trees, self._secrets_read])
            note = readable(note, secrets)[:_LONGEST_NOTE]
        return reports.Reported(done, total, note)

    def _begin(self) -> UUID:
        self.run_id, self._trees = self._journal.run_id, self._known()
        is_in_memory = database.is_in_memory(database.connection())
        self._is_shared = self._journal.is_visible and not is_in_memory
        return reports.id_of(self.run_id, self._record)


class _Scribe:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._waiting: dict[UUID, Reporter] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._is_wanted_now = threading.Event()
        reports.local.clear()

    def add(self, report_id: UUID, reporter: Reporter, *, is_shared: bool) -> None:
        with self._lock:
            reports.local[report_id] = reporter
            if not is_shared:
                if len(reports.local) > _MOST_KEPT:
                    del reports.local[next(iter(reports.local))]
                return
            self._waiting[report_id] = reporter
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._keep, name="reactor-reports", daemon=True
                )
                self._thread.start()

    def finish(self) -> None:
        """Give the last reports of a process that is ending a moment to be written."""
        if thread := self._thread:
            self._is_wanted_now.set()
            thread.join(_PATIENCE_AT_EXIT)
            self._is_wanted_now.clear()

    def _keep(self) -> None:
        failing, lifeline = False, Lifeline("writing the progress of steps")
        while batch := self._take():
            try:
                with lifeline.in_use():
                    reports.write(batch)
            except Exception as error:
                will_pass = isinstance(error, database.TRANSIENT) and transient.will_pass(error)
                # On SQLite an atomic step keeps everyone else from writing.
                if not failing and not (will_pass and lifeline.database.vendor == "sqlite"):
                    logger.warning("Could not write the progress of steps: %r", error)
                failing = True
                lifeline.close()
                self._settle(batch, is_over=not will_pass)
            else:
                failing = False
                self._settle(batch, is_over=True)
            time.sleep(_LEAST_PAUSE)
            self._is_wanted_now.wait(_WRITE_EVERY)
        lifeline.close()

    def _take(self) -> dict[UUID, Reporter]:
        with self._lock:
            batch, self._waiting = self._waiting, {}
            for reporter in batch.values():
                reporter.is_waiting = False
            if not batch:
                self._thread = None
            return batch

    def _settle(self, batch: dict[UUID, Reporter], *, is_over: bool) -> None:
        with self._lock:
            for report_id in batch.keys() - self._waiting.keys():
                if is_over:
                    reports.local.pop(report_id, None)
                else:
                    self._waiting[report_id] = batch[report_id]


_scribe = _Scribe()
finish = _scribe.finish
atexit.register(finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_scribe.reset)
