"""The runtime of one execution among many. Whatever may block leaves the engine's thread."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from django_reactor import codec, events
from django_reactor.engine.bodies import runner
from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.borrowing import Borrower
from django_reactor.engine.concurrent.committer import SendAlone
from django_reactor.engine.concurrent.fibers import Errand
from django_reactor.engine.concurrent.floating import Floating
from django_reactor.engine.concurrent.household import Household
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.seats import ClerkSeat, GuestSeat, Seat
from django_reactor.engine.concurrent.watch import Display, Watch
from django_reactor.engine.runtime import Needs, NoRoom, WorkerRuntime
from django_reactor.state.answers import Wait
from django_reactor.storage.db import database
from django_reactor.storage.journal import group_commits
from django_reactor.storage.journal.commits import Commit, Writer
from django_reactor.storage.queueing import announcements

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T")

#: A run that has waited this long for a thread is handed back, for a worker that has one.
_WAIT_FOR_A_THREAD = 0.25
#: After this long it looks whether its own row is locked, as those before it may be.
_WAIT_FOR_A_CLERK = 0.1


class _TurnedAway(BaseException):
    """No seat came free in time."""


class ConcurrentRuntime(WorkerRuntime):
    has_a_context = True
    #: Those of its parallel steps that are in flight. Other threads read this.
    siblings: tuple["ConcurrentRuntime", ...] = ()

    def __init__(
        self,
        execution: "Execution",
        household: Household,
        stopping: threading.Event,
        display: Display,
    ) -> None:
        self._execution, self.household, self._stopping = execution, household, stopping
        self.watch = Watch(display)
        self.found_no_room = False
        #: Those of wherever it is now. The engine's thread has none to lend.
        self.sessions = Seat.sessions
        self._seat: Seat | None = None
        self._reserved: GuestSeat | None = None

    @property
    def stopping(self) -> bool:
        return self.found_no_room or super().stopping

    def commit(self, writer: Writer, commit: Commit) -> int | None:
        if fibers.in_a_fiber():
            return self.household.committer.commit(writer, commit)
        return writer.write(commit)

    def persistently(
        self, attempt: Callable[[], T], patience: float, *, is_ours: bool, is_one_commit: bool
    ) -> T:
        if is_one_commit and fibers.in_a_fiber():
            try:
                return attempt()
            except SendAlone:
                pass
        while True:
            try:
                return self.aside(partial(_until, time.monotonic() + patience, attempt, is_ours))
            except database.TRANSIENT:
                # A wait for a lock is given up as silence would be, but is no outage.
                if not fibers.in_a_fiber() or not self._wait_for_its_rows():
                    raise

    def aside(self, function: Callable[[], T]) -> T:
        if not fibers.in_a_fiber():
            return function()
        household = self.household
        if not household.clerks_have_stuck:
            with suppress(_TurnedAway):
                return self._on_a_seat(household.clerks, function, _WAIT_FOR_A_CLERK)
        self._wait_for_its_rows()
        return self._on_a_seat(household.clerks, function)

    def as_guest(self, function: Callable[[], T], only_of: Iterable[object] | None = None) -> T:
        if not fibers.in_a_fiber() or (only_of is not None and codec.are_plain(only_of)):
            return function()
        return self._at_a_desk(function)

    def perform(self, attempt: Callable[[], T], needs: Needs) -> T:
        if needs is Needs.LOOP:
            return self._floating(attempt)
        household, before = self.household, self.seconds_in_bodies
        in_a_body = partial(self._in_a_body, attempt, needs)
        if seat := self._reserved:
            errand = Errand(partial(self._sitting, seat, in_a_body))
            seat.give(errand.run)
            seat.give(partial(errand.wake, None))
            errand.wait()
            return errand.result()
        if needs is Needs.LOOP_AND_THREAD:
            household.demand.forget(self)
            return self._on_a_seat(household.escorts, in_a_body, refusal=self._no_room)
        household.demand.arrived(self)
        try:
            return self._on_a_seat(household.threads, in_a_body, _WAIT_FOR_A_THREAD, self._no_room)
        finally:
            household.demand.left(self, self.seconds_in_bodies - before or None)

    @contextmanager
    def reserving(self, needs: Needs) -> Iterator[None]:
        if needs is Needs.LOOP:
            yield
            return
        try:
            with self.seat_for(needs) as self._reserved:
                yield
        finally:
            self._reserved = None

    @contextmanager
    def seat_for(self, needs: Needs, *, has_company: bool = False) -> Iterator[GuestSeat]:
        """A run that `has_company`, a body in flight, cannot be handed back for lack of one."""
        household, (wake, wait) = self.household, fibers.waiter()
        is_plain = needs is Needs.THREAD
        pool = household.threads if is_plain else household.escorts
        household.demand.arrived(self)
        pool.ask(wake, _WAIT_FOR_A_THREAD if is_plain or has_company else math.inf)
        seat, began = wait(), time.monotonic()
        try:
            if seat is None:
                raise NoRoom if has_company else self._no_room()
            yield seat
        finally:
            household.demand.left(self, time.monotonic() - began if seat and is_plain else None)
            if seat:
                pool.release(seat)

    @contextmanager
    def sibling(self, path: str, seat: GuestSeat | None) -> Iterator["ConcurrentRuntime"]:
        """For one attempt at a parallel step, in a fiber and a context of its own."""
        assert self._stopping
        self.household.demand.forget(self)
        with self.watch.display.for_sibling(path) as display:
            sibling = ConcurrentRuntime(self._execution, self.household, self._stopping, display)
            sibling._reserved = seat
            sibling.set_up()
            self.siblings += (sibling,)
            yield sibling
            self.siblings = tuple(other for other in self.siblings if other is not sibling)
            self.seconds_in_bodies += sibling.seconds_in_bodies

    def call(self, body: Callable[[], Any], timeout: float | None) -> Any:
        sessions = self.sessions
        wait_for: runner.WaitFor = (
            sessions.wait_for
            if isinstance(sessions, Floating)
            else partial(runner.wait_for, tell=self.watch.awaits)
        )
        if timeout is None:
            return runner.call(body, timeout, sessions, wait_for)
        with self.watch.display.timing(timeout):
            return runner.call(body, timeout, sessions, wait_for)

    def stop(self) -> Wait:
        if not self.found_no_room:
            return super().stop()
        # Ahead of runs that have yet to start, or those would all be left half done like this one.
        return replace(super().stop(), queued_since=self._execution.created_at.timestamp())

    def released(self, run: "Execution", *, at_rest: bool) -> None:
        if at_rest:
            self.household.came_to_rest(run.queue, run.id)
        elif self.found_no_room:
            self.aside(partial(announcements.now_due, run))

    def set_up(self) -> None:
        events.sending.set(self._send_a_signal)

    def clean_up(self) -> None:
        self.household.demand.forget(self)

    def _no_room(self) -> NoRoom:
        self.found_no_room = True
        return NoRoom()

    def _wait_for_its_rows(self) -> bool:
        """Says whether a transaction had one. Meanwhile it takes up no clerk."""
        execution, had_to_wait = self._execution, False
        with suppress(*database.TRANSIENT):
            for _ in self.household.scheduler.pauses():
                if self.stopping or not group_commits.are_busy({execution.id, execution.run_id}):
                    break
                had_to_wait = True
        return had_to_wait

    def _send_a_signal(self, send: Callable[[], object]) -> None:
        """A receiver is a user's code, so it gets neither the engine's thread nor a clerk."""
        is_ours = fibers.in_a_fiber() or (
            isinstance(self._seat, ClerkSeat) and self._seat.thread_id == threading.get_ident()
        )
        self._at_a_desk(lambda: self.sessions.lent_to(send)) if is_ours else send()

    def _floating(self, attempt: Callable[[], T]) -> T:
        self.household.demand.forget(self)
        floating = self.sessions = Floating(self.household, self.watch)
        self.watch.enter()
        try:
            return attempt()
        finally:
            self.watch.leave()
            self.seconds_in_bodies += floating.seconds
            self.sessions = Seat.sessions

    def _in_a_body(self, attempt: Callable[[], T], needs: Needs) -> T:
        seat, watch = cast(GuestSeat, self._seat), self.watch
        watch.enter(seat.thread_id, seat.native_id if needs is Needs.THREAD else 0)
        try:
            with seat.lending_its_caches():
                return attempt()
        finally:
            self.seconds_in_bodies += time.monotonic() - watch.called_at
            watch.leave()

    def _on_a_seat(
        self,
        pool: Pool[Any],
        function: Callable[[], T],
        patience: float = math.inf,
        refusal: Callable[[], BaseException] = _TurnedAway,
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
            raise refusal()
        return errand.result()

    def _sitting(self, seat: Seat, function: Callable[[], T]) -> T:
        before = self._seat, self.sessions
        self._seat, self.sessions = seat, seat.sessions
        try:
            return seat.do(function)
        finally:
            self._seat, self.sessions = before

    def _at_a_desk(self, function: Callable[[], T]) -> T:
        def seated() -> T:
            borrower = self.sessions = Borrower(self.household.desks)
            try:
                return borrower.on_this_thread(function)
            finally:
                borrower.give_back(failed=False)

        return self._on_a_seat(self.household.helpers, seated)


def _until(give_up: float, attempt: Callable[[], T], is_ours: bool) -> T:
    """In an outage it may have waited long for a clerk, and that counts."""
    return database.persistently(attempt, give_up - time.monotonic(), is_ours=is_ours)
