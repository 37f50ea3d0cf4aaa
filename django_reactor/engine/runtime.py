"""How an executor commits, calls a body, waits and tells the time: in a caller, or on a worker."""

import threading
import time
from abc import ABC, abstractmethod
from asyncio import CancelledError
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from django_reactor import notifiers
from django_reactor.engine import deploys
from django_reactor.engine.bodies import runner
from django_reactor.notifiers.base import Listener
from django_reactor.state.answers import FOR_A_WORKER, Wait
from django_reactor.storage.db import clock, database
from django_reactor.storage.journal.commits import Commit, Writer
from django_reactor.storage.journal.unwinding import Unwind
from django_reactor.storage.limits import grants
from django_reactor.storage.queueing import announcements
from django_reactor.storage.rescue import rescue
from django_reactor.storage.sessions.lending import Sessions

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold

_LOOK_EVERY = 0.25
#: So many bodies of one execution can overlap.
MOST_SIBLINGS = 64

T = TypeVar("T")


class Needs(Enum):
    """What a body or a hook runs on."""

    THREAD = auto()
    LOOP = auto()
    LOOP_AND_THREAD = auto()


class NoRoom(Unwind):
    """No thread came free for an attempt, so it has not begun, and the runtime is `stopping`."""


class Runtime(ABC):
    """All that differs between the places where an execution can run."""

    #: Whether a wait gives up the lease. Otherwise this process blocks, and cannot count on lanes.
    parks: ClassVar[bool]
    #: Whether the execution starts in a context of its own.
    has_a_context: ClassVar[bool] = False
    #: Counted only on a worker.
    seconds_in_bodies = 0.0

    def __init__(self, stopping: threading.Event | None = None) -> None:
        self._stopping = stopping
        self.sessions = Sessions()

    @property
    def stopping(self) -> bool:
        return self._stopping is not None and self._stopping.is_set()

    def now(self) -> float:
        return clock.now()

    def commit(self, writer: Writer, commit: Commit) -> int | None:
        return writer.write(commit)

    def persistently(
        self, attempt: Callable[[], T], patience: float, *, is_ours: bool, is_one_commit: bool
    ) -> T:
        return database.persistently(attempt, patience, is_ours=is_ours)

    def aside(self, function: Callable[[], T]) -> T:
        """Call what may wait for a lock in the database."""
        return function()

    def as_guest(self, function: Callable[[], T], only_of: Iterable[object] | None = None) -> T:
        """Call what may run a user's code, or does so only to read or store these values."""
        return function()

    def perform(self, attempt: Callable[[], T], needs: Needs) -> T:
        """Call what goes on to `call` a body. May raise `NoRoom`."""
        return attempt()

    def reserving(self, needs: Needs) -> AbstractContextManager[None]:
        """Within this, `perform` has no need to wait. May raise `NoRoom`."""
        return nullcontext()

    def call(self, body: Callable[[], Any], timeout: float | None) -> Any:
        return runner.call(body, timeout, self.sessions, runner.wait_for)

    def set_up(self) -> None:  # noqa: B027
        """The executor is about to start."""

    def block(self, execution: "Execution", until: float | None, *, for_timer: bool) -> None:
        """For one that does not park: return when it is worth looking again."""
        raise NotImplementedError

    @abstractmethod
    def hand_over(self) -> Wait | None:
        """The answer at a point that only a worker may pass."""

    @abstractmethod
    def stop(self) -> Wait:
        """The answer, between two steps, once it is `stopping`."""

    @abstractmethod
    def patience(self, chosen: float | None, default: float) -> float | None:
        """How long a wait may take. None is for ever."""

    @abstractmethod
    def deploy_grace(self) -> float:
        """How long an execution whose code this process lacks is left to others."""

    @abstractmethod
    def kept_waiting(self, hold: "Hold") -> None:
        """A limit is taken."""

    @abstractmethod
    def released(self, run: "Execution", *, at_rest: bool) -> None:
        """A run's lease has been given up."""

    @abstractmethod
    def clean_up(self) -> None:
        """The executor has stopped."""


class CallerRuntime(Runtime):
    """In the process that called `run()`, `resume()`, `undo()` or `recover()`."""

    parks = False
    _waited_until = 0.0
    _listener: Listener | None = None

    def now(self) -> float:
        """It moves on with each wait, even under a test's frozen clock."""
        return max(clock.now(), self._waited_until)

    def block(self, execution: "Execution", until: float | None, *, for_timer: bool) -> None:
        now, began = self.now(), time.perf_counter()
        seconds = max(0, min(_LOOK_EVERY, (until or database.NEVER) - now))
        if for_timer:
            time.sleep(seconds)
        else:
            notifier = notifiers.for_queue(execution.queue)
            self._listener = self._listener or notifier.listener(execution.id)
            self._listener.wait(seconds)
            seconds = time.perf_counter() - began
        self._waited_until = now + seconds

    def hand_over(self) -> Wait:
        return FOR_A_WORKER

    def stop(self) -> Wait:
        raise CancelledError

    def patience(self, chosen: float | None, default: float) -> float:
        return default if chosen is None else chosen

    def deploy_grace(self) -> float:
        return 0

    def kept_waiting(self, hold: "Hold") -> None:
        # There may be no worker to notice that the holder's process was killed.
        for run_id in grants.lapsed_holders(hold):
            rescue.sweep(run_id)

    def released(self, run: "Execution", *, at_rest: bool) -> None:
        if run.due_at == 0:
            announcements.now_due(run)

    def clean_up(self) -> None:
        self.sessions.tidy()


class WorkerRuntime(Runtime):
    """With a thread to itself, as in a stock RQ worker or under `drain()`."""

    parks = True

    def perform(self, attempt: Callable[[], T], needs: Needs) -> T:
        began = time.monotonic()
        try:
            return attempt()
        finally:
            self.seconds_in_bodies += time.monotonic() - began

    def hand_over(self) -> None:
        return None

    def stop(self) -> Wait:
        return FOR_A_WORKER

    def patience(self, chosen: float | None, default: float) -> float | None:
        return chosen

    def deploy_grace(self) -> float:
        return deploys.grace()

    def kept_waiting(self, hold: "Hold") -> None:
        """Its maintenance rescues lapsed holders."""

    def released(self, run: "Execution", *, at_rest: bool) -> None:
        if at_rest:
            announcements.notify_waiters(run)

    def clean_up(self) -> None:
        # A caller's connections are its own, but these go on to other runs.
        self.sessions.tidy(replacing_soiled=True)
