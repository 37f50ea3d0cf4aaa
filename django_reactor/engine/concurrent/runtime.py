"""The runtime of one execution among many. Whatever may block leaves the engine's thread."""

import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from django_reactor import codec, events
from django_reactor.engine.bodies import runner
from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.committer import SendAlone
from django_reactor.engine.concurrent.fibers import Errand
from django_reactor.engine.concurrent.floating import Floating
from django_reactor.engine.concurrent.household import Household
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.seats import ClerkSeat, GuestSeat, Seat
from django_reactor.engine.runtime import Needs, NoRoom, WorkerRuntime
from django_reactor.storage.db import database
from django_reactor.storage.journal.commits import Commit, Writer
from django_reactor.storage.scheduling import announcements
from django_reactor.storage.sessions.desks import Desk

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T")

#: A run that has waited this long for a thread is handed back, for a worker that has one.
_WAIT_FOR_A_THREAD = 0.25


class Display(Protocol):
    """What whoever can end this process is shown of one execution."""

    def enter(self, native_id: int) -> None:
        """A body starts, on this thread unless that is 0."""

    def leave(self) -> None: ...

    def timing(self, timeout: float) -> AbstractContextManager[None]: ...

    def pause(self, is_paused: bool) -> None:
        """Whether its timeout stands still."""


class ConcurrentRuntime(WorkerRuntime):
    def __init__(self, household: Household, stopping: threading.Event, display: Display) -> None:
        self._household, self._stopping, self._display = household, stopping, display
        self._is_leaving = False
        #: Those of wherever it is now. The engine's thread has none to lend.
        self.sessions = Seat.sessions
        self._seat: Seat | None = None
        self._reserved: GuestSeat | None = None
        #: By the monotonic clock, while it is in a body.
        self.called_at = math.inf

    @property
    def stopping(self) -> bool:
        return self._is_leaving or super().stopping

    def commit(self, writer: Writer, commit: Commit) -> int | None:
        if fibers.in_a_fiber():
            return self._household.committer.commit(writer, commit)
        return writer.write(commit)

    def persistently(
        self, attempt: Callable[[], T], patience: float, *, is_ours: bool, is_one_commit: bool
    ) -> T:
        if is_one_commit and fibers.in_a_fiber():
            try:
                return attempt()
            except SendAlone:
                pass
        give_up = time.monotonic() + patience  # In an outage it may wait long for a clerk.
        return self.aside(
            lambda: database.persistently(attempt, give_up - time.monotonic(), is_ours=is_ours)
        )

    def aside(self, function: Callable[[], T]) -> T:
        if not fibers.in_a_fiber():
            return function()
        return self._on_a_seat(self._household.clerks, function)

    def as_guest(self, function: Callable[[], T], only_of: Iterable[object] | None = None) -> T:
        if not fibers.in_a_fiber() or (only_of is not None and codec.are_plain(only_of)):
            return function()
        return self._at_a_desk(function)

    def perform(self, attempt: Callable[[], T], needs: Needs) -> T:
        if needs is Needs.LOOP:
            return self._floating(attempt)
        if seat := self._reserved:
            errand = Errand(partial(self._sitting, seat, partial(self._in_a_body, seat, attempt)))
            seat.give(errand.run)
            seat.give(partial(errand.wake, None))
            errand.wait()
            return errand.result()
        stay: float | None = None

        def timed() -> T:
            nonlocal stay
            began = time.monotonic()
            try:
                return self._in_a_body(cast(GuestSeat, self._seat), attempt)
            finally:
                stay = time.monotonic() - began

        if needs is Needs.LOOP_AND_THREAD:
            self._household.demand.forget(self)
            return self._on_a_seat(self._household.escorts, timed)
        self._household.demand.arrived(self)
        try:
            return self._on_a_seat(self._household.threads, timed, _WAIT_FOR_A_THREAD)
        finally:
            self._household.demand.left(self, stay)

    @contextmanager
    def reserving(self, needs: Needs) -> Iterator[None]:
        if needs is Needs.LOOP:
            yield
            return
        household, (wake, wait) = self._household, fibers.waiter()
        is_plain = needs is Needs.THREAD
        pool = household.threads if is_plain else household.escorts
        household.demand.arrived(self)
        pool.ask(wake, _WAIT_FOR_A_THREAD if is_plain else math.inf)
        seat = self._reserved = wait()
        began = time.monotonic()
        try:
            if seat is None:
                raise self._no_room()
            yield
        finally:
            self._reserved = None
            household.demand.left(self, time.monotonic() - began if seat and is_plain else None)
            if seat:
                pool.release(seat)

    def call(self, body: Callable[[], Any], timeout: float | None) -> Any:
        sessions = self.sessions
        wait_for = sessions.wait_for if isinstance(sessions, Floating) else runner.wait_for
        if timeout is None:
            return runner.call(body, timeout, sessions, wait_for)
        with self._display.timing(timeout):
            return runner.call(body, timeout, sessions, wait_for)

    def released(self, run: "Execution", *, at_rest: bool) -> None:
        if at_rest:
            self._household.came_to_rest(run.queue, run.id)
        elif self._is_leaving:
            self.aside(partial(announcements.now_due, run))

    def set_up(self) -> None:
        events.sending.set(self._send_a_signal)

    def clean_up(self) -> None:
        self._household.demand.forget(self)

    def stack(self) -> str:
        """From any thread: where its body is."""
        sessions, seat = self.sessions, self._seat
        if isinstance(sessions, Floating):
            return sessions.visit.stack() if sessions.visit else ""
        frame = sys._current_frames().get(seat.thread_id) if seat else None
        return "".join(traceback.format_stack(frame)) if frame else ""

    def _no_room(self) -> NoRoom:
        self._is_leaving = True
        return NoRoom()

    def _send_a_signal(self, send: Callable[[], object]) -> None:
        """A receiver is a user's code, so it gets neither the engine's thread nor a clerk."""
        is_ours = fibers.in_a_fiber() or (
            isinstance(self._seat, ClerkSeat) and self._seat.thread_id == threading.get_ident()
        )
        self._at_a_desk(lambda: self.sessions.lent_to(send)) if is_ours else send()

    def _floating(self, attempt: Callable[[], T]) -> T:
        self._household.demand.forget(self)
        floating = self.sessions = Floating(self._household, self._display.pause)
        self.called_at = time.monotonic()
        self._display.enter(0)
        try:
            return attempt()
        finally:
            self._display.leave()
            self.seconds_in_bodies += floating.seconds
            self.sessions, self.called_at = Seat.sessions, math.inf

    def _in_a_body(self, seat: GuestSeat, attempt: Callable[[], T]) -> T:
        borrowed = [variable.set(value) for variable, value in seat.belongings.items()]
        self.called_at = time.monotonic()
        self._display.enter(seat.native_id)
        try:
            return attempt()
        finally:
            self._display.leave()
            self.seconds_in_bodies += time.monotonic() - self.called_at
            self.called_at = math.inf
            for token in borrowed:
                token.var.reset(token)

    def _on_a_seat(
        self, pool: Pool[Any], function: Callable[[], T], patience: float = math.inf
    ) -> T:
        given: Seat | None = None
        errand = Errand(lambda: self._sitting(cast(Seat, given), function))

        def work() -> None:
            errand.run()
            pool.release(given)
            errand.wake(None)

        def sit(seat: Seat | None) -> None:
            nonlocal given
            given = seat
            seat.give(work) if seat else errand.wake(None)

        pool.ask(sit, patience)
        errand.wait()
        if given is None:
            raise self._no_room()
        return errand.result()

    def _sitting(self, seat: Seat, function: Callable[[], T]) -> T:
        before = self._seat, self.sessions
        self._seat, self.sessions = seat, seat.sessions
        try:
            return seat.do(function)
        finally:
            self._seat, self.sessions = before

    def _at_a_desk(self, function: Callable[[], T]) -> T:
        desks, (wake, wait) = self._household.desks, fibers.waiter()
        desks.ask(wake)
        desk: Desk = wait()

        def seated() -> T:
            self.sessions = desk
            with desk.in_use():
                desk.prepare()
                try:
                    return function()
                finally:
                    desk.clear()

        try:
            return self._on_a_seat(self._household.companions, seated)
        finally:
            desks.release(desk)
