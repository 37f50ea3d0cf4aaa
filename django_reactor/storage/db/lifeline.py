"""A connection of the worker's own, which must work when its steps' do not."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error, connections

from django_reactor.conf import config
from django_reactor.storage.db.database import ACTIVE, hang_up

logger = logging.getLogger("django_reactor")

_LEAST_PATIENCE = 2
_LOOKS = 8


class Lifeline:
    """It is outside any pool, which steps may have emptied, and is given up if it goes silent."""

    def __init__(self, purpose: str, *, may_be_slow: bool = False) -> None:
        """One that `may_be_slow` doubles its patience each time, so that a long statement ends."""
        self._purpose, self._may_be_slow = purpose, may_be_slow
        self._asked_at = 0.0
        self._lenient_until = math.inf
        self.database = connections.create_connection(config().database)
        self.database.execute_wrappers.append(self._note_the_time)
        self._allow(_usual_patience())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, it is this thread's connection to the journal's database."""
        alias = self.database.alias
        usual, connections[alias] = connections[alias], self.database
        try:
            with self._watched():
                yield
        finally:
            connections[alias] = usual

    def open(self) -> None:
        """Ahead of need, since by then the server may have no connection to spare."""
        if self.database.connection is None:
            with self._watched():
                self.database.ensure_connection()

    def close(self) -> None:
        with suppress(Error):
            self.database.close()

    def _allow(self, patience: float) -> None:
        self._patience, database = patience, self.database
        options = {n: x for n, x in database.settings_dict["OPTIONS"].items() if n != "pool"}
        timeouts = {
            "postgresql": ("connect_timeout",),
            "mysql": ("connect_timeout", "read_timeout", "write_timeout"),
        }.get(database.vendor, ())
        options |= dict.fromkeys(timeouts, math.ceil(patience))
        database.settings_dict = {**database.settings_dict, "OPTIONS": options}

    def _note_the_time(self, execute: Any, *statement: Any) -> Any:
        asked_at = self._asked_at = time.monotonic()
        if asked_at > self._lenient_until:
            self._lenient_until = math.inf
            self._allow(_usual_patience())
        try:
            return execute(*statement)
        except Error:
            if self._may_be_slow and time.monotonic() - asked_at > self._patience * 0.8:
                self._allow(2 * self._patience)
                self._lenient_until = time.monotonic() + 4 * self._patience
            raise

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """psycopg has no timeout for reading, so a thread keeps the time."""
        if self.database.vendor != "postgresql":
            yield
            return
        over = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(over,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def _watch(self, over: threading.Event) -> None:
        # Counted in waits, so that a process which was frozen does not blame its database.
        seen, waits = self._asked_at, 0
        while not over.wait(self._patience / _LOOKS):
            driver = self.database.connection
            is_waiting = driver and driver.info.transaction_status == ACTIVE
            seen, waits = self._asked_at, waits + 1 if is_waiting and self._asked_at == seen else 0
            if waits >= _LOOKS:
                waits = 0
                self._cut(driver)

    def _cut(self, driver: Any) -> None:
        logger.warning(
            "The database connection for %s has been silent for %g s, and is given up.",
            self._purpose,
            self._patience,
        )
        with suppress(Exception):
            hang_up(driver)


def _usual_patience() -> float:
    return max(config().lease / 4, _LEAST_PATIENCE)
