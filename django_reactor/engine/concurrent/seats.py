"""The threads beside the engine's: for users' code, and for the journal's transactions."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Self, TypeVar

from django_reactor import surroundings
from django_reactor.storage.db import database
from django_reactor.storage.db.health import Health, close_connections
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.storage.sessions.desks import Desk
from django_reactor.storage.sessions.lending import Sessions

T = TypeVar("T")

_IDLE_AFTER = 10.0


class Seat:
    """A thread that does what it is given, in order. No job may raise."""

    name = "reactor-companion"
    sessions = Sessions(())
    is_daemon: bool | None = None

    def __init__(self) -> None:
        self._inbox: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self.give = self._inbox.put

    def started(self) -> Self:
        self._thread = threading.Thread(
            target=Context().run, args=[self.serve], name=self.name, daemon=self.is_daemon
        )
        self._thread.start()
        return self

    def serve(self) -> None:
        """Until it is given None."""
        self.thread_id, self.native_id = threading.get_ident(), threading.get_native_id()
        with self._settled():
            while True:
                try:
                    job = self._inbox.get(timeout=_IDLE_AFTER)
                except Empty:
                    self._rest()
                    job = self._inbox.get()
                if job is None:
                    break
                job()
                del job
        if self._thread:
            close_connections()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def do(self, job: Callable[[], T]) -> T:
        """On its thread: `job` gets its connections fit for use, and leaves nothing on them."""
        return job()

    def _settled(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _rest(self) -> None:
        """It has been idle for a while."""


class GuestSeat(Seat):
    """For bodies that need a thread, and for the project's own jobs."""

    name = "reactor-guest"
    sessions: Desk
    is_pooled = True

    def do(self, job: Callable[[], T]) -> T:
        self.sessions.prepare(for_a_body=True)
        try:
            return job()
        finally:
            self.sessions.clear()

    @contextmanager
    def lending_its_caches(self) -> Iterator[None]:
        tokens = [variable.set(value) for variable, value in self.belongings.items()]
        try:
            yield
        finally:
            for token in tokens:
                token.var.reset(token)

    @contextmanager
    def _settled(self) -> Iterator[None]:
        self.sessions = Desk.new(is_pooled=self.is_pooled)
        #: Its caches, so that their connections are as few as the threads.
        self.belongings = surroundings.with_caches()
        with closing(self.sessions), self.sessions.in_use():
            yield

    def _rest(self) -> None:
        self.sessions.close()


class CallersSeat(GuestSeat):
    """For a parallel step in a caller, which waits for it."""

    #: After a second Ctrl-C, its body must not keep the process.
    is_daemon = True
    #: Callers keep their connections while they wait, and may have all that psycopg's pool has.
    is_pooled = False


class ClerkSeat(Seat):
    """For what may wait for a lock, or has several statements."""

    name = "reactor-clerk"

    def do(self, job: Callable[[], T]) -> T:
        self._health.refresh()
        try:
            return job()
        finally:
            self.sessions.tidy(replacing_soiled=True)
            self._health.release()

    @contextmanager
    def _settled(self) -> Iterator[None]:
        lifeline = Lifeline("transactions", may_be_slow=True)
        with closing(lifeline), lifeline.in_use():
            self.sessions = Sessions()
            self._health = Health([session.database for session in self.sessions])
            with suppress(*database.TRANSIENT):
                lifeline.open()
            yield
