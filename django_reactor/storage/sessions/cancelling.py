"""Stops the query that a body is waiting for when its time is up, and then its transactions."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

from django_reactor.storage.db.database import hang_up, in_test_case, in_transaction
from django_reactor.storage.sessions.lending import Sessions

logger = logging.getLogger("django_reactor")

#: A query younger than this is left to end by itself, as nearly all do.
_GRACE = 0.2
#: A body that is still running so long past its timeout loses its transactions, and their locks.
_LAST_CHANCE = 2.0


class Countdown:
    """When a call's time is up, unless its clock is paused meanwhile. Any thread may pause it."""

    def __init__(self, seconds: float) -> None:
        self._at, self._spare = time.monotonic() + seconds, seconds
        #: The reasons for which it stands still, each with whether that is capped, and since when.
        self._pauses: dict[str, bool] = {}
        self._since = 0.0
        self._lock = threading.Lock()

    @property
    def left(self) -> float:
        with self._lock:
            return self._at - self._settle()

    @property
    def is_stopped(self) -> bool:
        return "" in self._pauses

    def pause(self, reason: str, *, capped: bool = False) -> None:
        """Pauses that are `capped` add no more than its own length in all."""
        with self._lock:
            self._settle()
            self._pauses[reason] = capped

    def resume(self, reason: str) -> None:
        with self._lock:
            self._settle()
            self._pauses.pop(reason, None)

    def stop(self) -> None:
        self.pause("")

    def _settle(self) -> float:
        now = time.monotonic()
        paused = now - self._since if self._pauses else 0
        if all(self._pauses.values()):
            paused = min(paused, self._spare)
            self._spare -= paused
        self._at, self._since = self._at + paused, now
        return now


class Watchdog:
    """A thread does it, since a driver that waits in C lets no signal handler run."""

    def __init__(
        self, sessions: Sessions, countdown: Countdown, overran: Callable[[], BaseException]
    ) -> None:
        self._sessions, self._countdown, self._overran = sessions, countdown, overran
        self._query: tuple[Callable[[], object], float] | None = None
        self._cancelled = self._severed = False
        self._lock, self._over = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        self._watching = self._sessions.watched_by(self)
        self._watching.__enter__()

    def __exit__(self, *error: object) -> None:
        self._watching.__exit__(None, None, None)
        self._over.set()
        if self._thread:
            self._thread.join()
        if self._severed and (error[0] is None or isinstance(error[1], Exception)):
            raise self._overran()  # Or it would be taken for an outage, and run again.

    def __call__(
        self, execute: Any, sql: Any, params: Any, many: bool, context: Mapping[str, Any]
    ) -> Any:
        if self._thread is None:
            thread = threading.Thread(target=self._watch, name="reactor-timeout", daemon=True)
            thread.start()
            self._thread = thread
        if self._severed:
            raise self._overran()
        if cancel := _canceller(context["connection"]):
            self._query = cancel, time.monotonic()
        try:
            return execute(sql, params, many, context)
        finally:
            with self._lock:  # A cancellation that is on its way must not meet the next query.
                self._query, cancelled, self._cancelled = None, self._cancelled, False
            if cancelled:
                raise self._overran()

    def _watch(self) -> None:
        while not self._over.wait(
            min(max(self._countdown.left, _GRACE / 4), threading.TIMEOUT_MAX)
        ):
            if self._countdown.left > 0:
                continue
            with self._lock:
                if self._query and time.monotonic() - self._query[1] > _GRACE:
                    self._cancelled = True
                    try:
                        self._query[0]()
                    except Exception as error:
                        logger.warning("Could not cancel a query that overran: %r", error)
                        return
            if self._countdown.left < -_LAST_CHANCE and not self._severed:
                self._sever()

    def _sever(self) -> None:
        for database in [session.database for session in self._sessions]:
            if (
                database.vendor != "sqlite"
                and in_transaction(database)
                and not in_test_case(database)
            ):
                self._severed = True
                try:
                    if database.vendor == "mysql":
                        _kill(database, "CONNECTION", database.connection.thread_id())
                    else:
                        hang_up(database.connection)
                except Exception as error:
                    logger.warning("Could not end a transaction that overran: %r", error)


def _canceller(database: BaseDatabaseWrapper) -> Callable[[], object] | None:
    driver: Any = database.connection
    if database.vendor == "postgresql":
        # The older call holds the interpreter's lock while it waits for the server.
        return partial(getattr(driver, "cancel_safe", driver.cancel))
    if database.vendor == "mysql":
        return partial(_kill, database, "QUERY", driver.thread_id())
    # On SQLite it may roll back the whole transaction, which a test needs.
    return driver.interrupt if database.vendor == "sqlite" and not in_test_case(database) else None


def _kill(database: BaseDatabaseWrapper, what: str, connection_id: int) -> None:
    with closing(database.copy()) as other, other.cursor() as cursor:
        cursor.execute(f"KILL {what} %s", [connection_id])
