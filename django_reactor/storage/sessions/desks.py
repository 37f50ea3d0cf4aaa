"""The connections that a worker keeps for users' code, apart from the journal's."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.utils import load_backend
from django.utils.connection import ConnectionProxy

from django_reactor import tenants
from django_reactor.conf import config
from django_reactor.storage.db import database
from django_reactor.storage.db.health import Health
from django_reactor.storage.sessions.lending import Sessions

_TRY_AGAIN_IN = 0.1
#: When this process was last refused a connection.
_refused_at = -math.inf


class Desk(Sessions):
    """One for each alias. None is opened before it is used, and any one thread may have them."""

    def __init__(self, databases: list[BaseDatabaseWrapper]) -> None:
        super().__init__(databases)
        self._health = Health(databases)
        self._sqlite: list[Any] = [x.features for x in databases if x.vendor == "sqlite"]

    @classmethod
    def new(cls, *, is_pooled: bool = True) -> "Desk":
        return cls([_for_a_guest(alias, is_pooled) for alias in connections])

    def install(self) -> None:
        """Make them this thread's connections."""
        for session in self:
            connections[session.database.alias] = session.database

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with _restoring_connections():
            self.install()
            yield

    def prepare(self, *, for_a_body: bool) -> None:
        self._health.refresh()
        for features in self._sqlite:
            # With a cursor open it could not write once another run had. A source only reads.
            features.can_use_chunked_reads = not for_a_body

    def clear(self) -> None:
        """For the next run. While connections are short, whoever waits for one gets these."""
        self.tidy(replacing_soiled=True)
        for session in self:
            tenants.leave(session.database)
        self._health.release()
        if connections_are_short():
            self.close()

    def close(self) -> None:
        for session in self:
            with suppress(Error):
                session.database.close()


def connections_are_short() -> bool:
    return time.monotonic() < _refused_at + 3 * _TRY_AGAIN_IN


@contextmanager
def stand_ins(find: Callable[[], Desk]) -> Iterator[Callable[[Desk | None], None]]:
    """Within this, this thread's connections are those that `find` gives at the first use of one.

    It gives the function that puts a desk in the place of the stand-ins, or them back in its.
    """
    lookup = _Lookup(find)

    def install(desk: Desk | None) -> None:
        if desk and lookup.find:
            desk.install()
        elif lookup.find:
            for alias in connections:
                connections[alias] = cast(Any, _StandIn(cast(Any, lookup), alias))

    with _restoring_connections():
        install(None)
        try:
            yield install
        finally:
            lookup.find = None


class _StandIn(ConnectionProxy):  # type: ignore[type-arg]
    __hash__ = object.__hash__


class _Lookup:
    def __init__(self, find: Callable[[], Desk]) -> None:
        self.find: Callable[[], Desk] | None = find
        self._thread = threading.get_ident()

    def __getitem__(self, alias: str) -> BaseDatabaseWrapper:
        """One that is kept for later, or for another thread, is as `django.db.connection`."""
        if self.find is None or threading.get_ident() != self._thread:
            return connections[alias]
        return next(session.database for session in self.find() if session.database.alias == alias)


@contextmanager
def _restoring_connections() -> Iterator[None]:
    usual = {alias: connections[alias] for alias in connections}
    try:
        yield
    finally:
        for alias, own in usual.items():
            connections[alias] = own


def _for_a_guest(alias: str, is_pooled: bool) -> BaseDatabaseWrapper:
    options = connections.settings[alias]
    if not is_pooled and options["OPTIONS"].get("pool"):
        options = {**options, "OPTIONS": {**options["OPTIONS"], "pool": False}}
    kind = load_backend(options["ENGINE"]).DatabaseWrapper
    if kind.vendor == "sqlite":
        # Once another run has committed, SQLite lets no transaction that has read write.
        settings = {"transaction_mode": "IMMEDIATE", **options["OPTIONS"]}
        own = kind({**options, "OPTIONS": settings}, alias)
    else:
        own = (_patient(kind) if alias == config().database else kind)(options, alias)
    own.inc_thread_sharing()
    return cast(BaseDatabaseWrapper, own)


@cache
def _patient(kind: Any) -> Any:
    class DatabaseWrapper(kind):  # type: ignore[misc]
        """The journal has its connections, so a body may start while no other is to be had."""

        def get_new_connection(self, conn_params: Any) -> Any:
            global _refused_at
            give_up = time.monotonic() + database.patience()
            while True:
                try:
                    return super().get_new_connection(conn_params)
                except self.Database.OperationalError:
                    if (_refused_at := time.monotonic()) > give_up:
                        raise
                time.sleep(_TRY_AGAIN_IN)

    return DatabaseWrapper
