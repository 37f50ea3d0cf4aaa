"""Keeps a long-lived thread's database connections fit for use."""

import math
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

_PING_EVERY = 1.0
_of_thread = threading.local()


class Health:
    """Closes broken or expired connections, so that the next query opens a new one.

    Django's `close_old_connections` would reconnect for every job under the default
    `CONN_MAX_AGE = 0`, and would let a step meet a connection that died while it was idle.
    """

    def __init__(self, databases: Iterable[BaseDatabaseWrapper] = ()) -> None:
        self.databases = databases
        self._pinged_at = -math.inf

    def refresh(self, *, ping: bool = False) -> None:
        """Before use."""
        now = time.monotonic()
        if ping := ping or now - self._pinged_at > _PING_EVERY:
            self._pinged_at = now
        self.release(ping=ping)

    def release(self, *, ping: bool = False) -> None:
        """After use."""
        for database in self.databases:
            if database.connection is not None and not database.in_atomic_block:
                database.queries_log.clear()
                if _is_spent(database, ping):
                    with suppress(Error):
                        database.close()
            database.errors_occurred = False


def refresh_connections(*, ping: bool = False) -> None:
    """Those of this thread."""
    health = vars(_of_thread).get("health") or vars(_of_thread).setdefault("health", Health())
    health.databases = connections.all(initialized_only=True)
    health.refresh(ping=ping)


def close_connections() -> None:
    """Those of this thread, as it ends."""
    connections.close_all()


def _is_spent(database: BaseDatabaseWrapper, ping: bool) -> bool:
    options = database.settings_dict
    if options["OPTIONS"].get("pool"):
        return True  # Closing hands it back to the pool, for other threads to use.
    if database.autocommit != options["AUTOCOMMIT"]:
        return True
    if options["CONN_MAX_AGE"] and time.monotonic() >= (database.close_at or math.inf):
        return True
    return (ping or database.errors_occurred) and not database.is_usable()
