"""The connections that a worker keeps for users' code, apart from the journal's."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.utils import load_backend
from django.utils.connection import ConnectionProxy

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

    @classmethod
    def new(cls, *, for_bodies: bool = False) -> "Desk":
        return cls([_for_a_guest(alias, for_bodies) for alias in connections])

    def install(self) -> None:
        """Make them this thread's connections."""
        for session in self:
            connections[session.database.alias] = session.database

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with _restoring_connections():
            self.install()
            yield

    def prepare(self) -> None:
        self._health.refresh()

    def clear(self) -> None:
        """For the next run. While connections are short, whoever waits for one gets these."""
        self.tidy(replacing_soiled=True)
        self._health.release()
        if time.monotonic() < _refused_at + 2 * _TRY_AGAIN_IN:
            self.close()

    def close(self) -> None:
        for session in self:
            with suppress(Error):
                session.database.close()


@contextmanager
def stand_ins(find: Callable[[], Desk]) -> Iterator[Callable[[Desk | None], None]]:
    """Within this, this thread's connections are those that `find` gives at the first use of one.

    It gives the function that puts a desk in the place of the stand-ins, or them back in its.
    """
    lookup, is_over = _Lookup(find), False

    def install(desk: Desk | None) -> None:
        if desk and not is_over:
            desk.install()
        elif not is_over:
            for alias in connections:
                connections[alias] = cast(Any, _StandIn(cast(Any, lookup), alias))

    with _restoring_connections():
        install(None)
        try:
            yield install
        finally:
            is_over = True


class _StandIn(ConnectionProxy):  # type: ignore[type-arg]
    __hash__ = object.__hash__


class _Lookup:
    def __init__(self, find: Callable[[], Desk]) -> None:
        self._find = find

    def __getitem__(self, alias: str) -> BaseDatabaseWrapper:
        return next(session.database for session in self._find() if session.database.alias == alias)


@contextmanager
def _restoring_connections() -> Iterator[None]:
    usual = {alias: connections[alias] for alias in connections}
    try:
        yield
    finally:
        for alias, own in usual.items():
            connections[alias] = own


def _for_a_guest(alias: str, for_bodies: bool) -> BaseDatabaseWrapper:
    options = connections.settings[alias]
    kind = load_backend(options["ENGINE"]).DatabaseWrapper
    if kind.vendor == "sqlite":
        # Once another run has committed, SQLite lets no transaction or cursor that has read write.
        settings = {"transaction_mode": "IMMEDIATE", **options["OPTIONS"]}
        own = kind({**options, "OPTIONS": settings}, alias)
        own.features.can_use_chunked_reads = not for_bodies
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
