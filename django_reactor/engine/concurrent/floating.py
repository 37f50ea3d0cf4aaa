"""An `async def` body that has no thread: it borrows one, and connections, for each sync call."""

import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

from asgiref.current_thread_executor import CurrentThreadExecutor

from django_reactor import internals
from django_reactor.engine.bodies import runner
from django_reactor.engine.bodies.visit import Visit
from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.borrowing import Borrower
from django_reactor.engine.concurrent.fibers import Errand
from django_reactor.engine.concurrent.household import Household
from django_reactor.engine.concurrent.seats import Seat
from django_reactor.engine.concurrent.watch import Watch
from django_reactor.storage.sessions.cancelling import Countdown
from django_reactor.storage.sessions.desks import Desk

T = TypeVar("T")
#: What is to be called, and whether that is code of the user's own.
_Call = tuple[Future[Any], Callable[[], Any], bool]


class _Door(CurrentThreadExecutor):
    """An `async_to_sync` within a call takes this for an enclosing one that has ended."""

    def __init__(self, submit: Callable[[Callable[[], Any]], Future[Any]]) -> None:
        self._submit = submit
        internals.as_an_ended_executor(self)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._submit(partial(fn, *args, **kwargs) if args or kwargs else fn)


class Floating(Borrower):
    """Its calls are made one at a time. Between two it keeps a desk only if it left something.

    The first call that is not the ORM's own fixes the thread, as `sync_to_async` promises.
    """

    has_a_context = for_a_body = True

    def __init__(self, household: Household, watch: Watch) -> None:
        super().__init__(household.desks)
        self._companions, self._watch_on_it = household.companions, watch
        self.is_lent = True
        #: How long the body took.
        self.seconds = 0.0
        self._lock = threading.Lock()
        #: The first is being made, or waits for a desk.
        self._calls: deque[_Call] | None = None
        self._when_idle: Callable[[], object] | None = None
        self._is_over = self._keeps_its_seat = False
        self._seat: Seat | None = None

    # In the fiber

    def lent_to(self, function: Callable[[], T]) -> T:
        try:
            result = function()
        finally:
            if self.desk:  # The body was never reached.
                self.serve(partial(self.give_back, failed=True))
            if self._seat:
                self._companions.release(self._seat)
        self.refuse_open_transactions(self.left_open)
        return result

    def serve(self, function: Callable[[], T]) -> T:
        errand = Errand(function)
        self._enqueue(errand.run, is_users_own=True).add_done_callback(errand.wake)
        errand.wait()
        return errand.result()

    def wait_for(self, body: Awaitable[Any], countdown: Countdown | None) -> Any:
        """Returns or raises only once the body, and any call that it began, has ended."""
        visit, (wake, wait) = Visit(None, _Door(self._submit)), fibers.waiter()

        def ended() -> None:
            if self.desk:
                # Not left to its fiber, since on SQLite that thread may be waiting for this lock.
                self._enqueue(partial(self.give_back, failed=visit.has_failed), is_users_own=False)
                self._close(ended)
            else:
                self._watch_on_it.stop_the_clock()  # Its fiber's turn may be long in coming.
                self.seconds = time.monotonic() - visit.began
                wake(None)

        self._watch_on_it.awaits(visit, countdown)
        visit.start(partial(runner.within, body, countdown, visit), partial(self._close, ended))
        wait()
        return visit.outcome()

    # On any thread

    def wait_for_a_desk(self) -> Desk:
        self._watch_on_it.waits_for_a_desk(True)
        try:
            return super().wait_for_a_desk()
        finally:
            self._watch_on_it.waits_for_a_desk(False)

    def _submit(self, function: Callable[[], Any]) -> Future[Any]:
        is_users_own = not internals.is_call_of_the_orm(function)
        return self._enqueue(function, is_users_own=is_users_own, is_the_bodys=True)

    def _enqueue(
        self, function: Callable[[], Any], *, is_users_own: bool, is_the_bodys: bool = False
    ) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if is_the_bodys and self._is_over:
                raise RuntimeError("The step that started this task has ended, so it cannot query.")
            self._keeps_its_seat |= is_users_own and is_the_bodys
            is_first = not self._calls
            calls = self._calls = self._calls or deque()
            calls.append((future, function, is_users_own))
        if is_first:
            self._start_the_first()
        return future

    def _close(self, then: Callable[[], object]) -> None:
        with self._lock:
            self._is_over = True
            if self._calls:
                self._when_idle = then
                return
        then()

    def _start_the_first(self) -> None:
        future, _, is_users_own = cast(deque[_Call], self._calls)[0]
        if self.desk or is_users_own or future.cancelled():
            self._find_a_seat(None)
        else:
            # The ORM is sure to need one, and waits for it with no thread.
            self._watch_on_it.waits_for_a_desk(True)
            self.pool.ask(self._find_a_seat)

    def _find_a_seat(self, granted: Desk | None) -> None:
        self._watch_on_it.waits_for_a_desk(False)

        def sit(seat: Seat) -> None:
            self._seat = seat
            seat.give(partial(self._make_the_first, seat, granted))

        sit(self._seat) if self._seat else self._companions.ask(sit)

    # On a companion

    def _make_the_first(self, seat: Seat, granted: Desk | None) -> None:
        calls = cast(deque[_Call], self._calls)
        future, function, _ = calls[0]
        is_wanted, answer = future.set_running_or_notify_cancel(), None
        try:
            try:
                result = self.on_this_thread(function if is_wanted else _nothing, granted)
            finally:
                if not self.has_left_something:
                    self.give_back(failed=False)
            answer = partial(future.set_result, result)
        except BaseException as error:
            answer = partial(future.set_exception, error)
        if not self._keeps_its_seat:
            self._seat = None
            self._companions.release(seat)
        with self._lock:
            calls.popleft()
            then = self._start_the_first if calls else self._when_idle
            self._when_idle = self._when_idle if calls else None
        if is_wanted:
            answer()
        if then:
            then()


def _nothing() -> None:
    """In place of a call that has been cancelled."""
