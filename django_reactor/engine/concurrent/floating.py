"""An `async def` body that has no thread: it borrows one, and connections, for each sync call."""

import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from asgiref.current_thread_executor import CurrentThreadExecutor

from django_reactor import internals
from django_reactor.engine.bodies import runner
from django_reactor.engine.bodies.visit import Visit
from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.fibers import Errand
from django_reactor.engine.concurrent.household import Household
from django_reactor.engine.concurrent.seats import Seat
from django_reactor.storage.db import database, outages
from django_reactor.storage.sessions.cancelling import Deadline
from django_reactor.storage.sessions.desks import Desk
from django_reactor.storage.sessions.lending import Sessions, Wrapper

T = TypeVar("T")


class _Door(CurrentThreadExecutor):
    """An `async_to_sync` within a call takes this for an enclosing one that has ended."""

    def __init__(self, submit: Callable[[Callable[[], Any]], "Future[Any]"]) -> None:
        super().__init__(None)
        self._submit = submit
        internals.mark_as_ended(self)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return self._submit(partial(fn, *args, **kwargs) if args or kwargs else fn)


class Floating(Sessions):
    """Its calls are made one at a time. It is empty between two, unless one has left something.

    The first call that is not the ORM's own fixes the thread, as `sync_to_async` promises.
    """

    def __init__(self, household: Household, show_pause: Callable[[bool], None]) -> None:
        super().__init__(())
        self._household, self._show_pause = household, show_pause
        self.visit: Visit | None = None
        #: How long the body took.
        self.seconds = 0.0
        self._deadline: Deadline | None = None
        self._wrappers: list[Wrapper] = []
        self._lock = threading.Lock()
        #: The first is being made, or waits for a desk.
        self._calls: deque[tuple[Future[Any], Callable[[], Any], bool]] | None = None
        self._when_idle: Callable[[], object] | None = None
        self._is_over = self._lost_a_connection = self._keeps_its_seat = False
        self._seat: Seat | None = None
        self._desk: Desk | None = None
        self._left_open: list[str] = []

    # In the fiber

    def lent_to(self, function: Callable[[], T]) -> T:
        try:
            result = function()
        finally:
            if self._desk:  # The body was never reached.
                self.serve(partial(self._give_back, failed=True))
            if self._seat:
                self._household.companions.release(self._seat)
        self.refuse_open_transactions(self._left_open)
        return result

    def serve(self, function: Callable[[], T]) -> T:
        errand = Errand(function)
        self._enqueue(errand.run, fixes_thread=False).add_done_callback(errand.wake)
        errand.wait()
        return errand.result()

    @contextmanager
    def watched_by(self, wrapper: Wrapper) -> Iterator[None]:
        self._wrappers.append(wrapper)
        try:
            yield
        finally:
            self._wrappers.remove(wrapper)

    def loss_check(self) -> Callable[[BaseException], bool]:
        return lambda error: self._lost_a_connection and outages.may_be_a_disconnection(error)

    def wait_for(self, body: Awaitable[Any], deadline: Deadline | None) -> Any:
        """Returns or raises only once the body, and any call that it began, has ended."""
        self._deadline, (wake, wait) = deadline, fibers.waiter()

        def ended() -> None:
            if self._desk:
                # Not left to its fiber, since on SQLite that thread may be waiting for this lock.
                self._enqueue(partial(self._give_back, failed=visit.has_failed), fixes_thread=False)
                self._close(ended)
            else:
                self._pause(True)  # Its fiber's turn may be long in coming.
                self.seconds = time.monotonic() - visit.began
                wake(None)

        visit = self.visit = Visit(None, _Door(self._submit))
        over = visit.start(partial(runner.within, body, deadline, visit))
        over.add_done_callback(lambda _: self._close(ended))
        wait()
        self.visit = None
        return visit.outcome()

    # On any thread

    def _submit(self, function: Callable[[], Any]) -> "Future[Any]":
        fixes_thread = not internals.is_call_of_the_orm(function)
        return self._enqueue(function, fixes_thread=fixes_thread, is_the_bodys=True)

    def _enqueue(
        self, function: Callable[[], Any], *, fixes_thread: bool, is_the_bodys: bool = False
    ) -> "Future[Any]":
        future: Future[Any] = Future()
        with self._lock:
            if is_the_bodys and self._is_over:
                raise RuntimeError("The step that started this task has ended, so it cannot query.")
            is_first = not self._calls
            calls = self._calls = self._calls or deque()
            calls.append((future, function, fixes_thread))
        if is_first:
            self._find_a_desk()
        return future

    def _close(self, then: Callable[[], object]) -> None:
        with self._lock:
            self._is_over = True
            if self._calls:
                self._when_idle = then
                return
        then()

    def _pause(self, is_paused: bool) -> None:
        if self._deadline:
            self._deadline.pause() if is_paused else self._deadline.resume()
            self._show_pause(is_paused)

    def _find_a_desk(self) -> None:
        if self._desk:
            self._find_a_seat(self._desk)
        else:
            self._pause(True)  # It must not time out because its neighbours' queries are slow.
            self._household.desks.ask(self._find_a_seat)

    def _find_a_seat(self, desk: Desk) -> None:
        self._pause(False)

        def sit(seat: Seat) -> None:
            self._seat = seat
            seat.give(partial(self._make_a_call, seat, desk))

        sit(self._seat) if self._seat else self._household.companions.ask(sit)

    # On a companion

    def _make_a_call(self, seat: Seat, desk: Desk) -> None:
        assert self._calls is not None
        future, function, fixes_thread = self._calls[0]
        self._keeps_its_seat |= fixes_thread
        answer: Callable[[], None] | None = None
        with desk.in_use():
            if not self._desk:
                self._borrow(desk)
            if future.set_running_or_notify_cancel():
                was_lost = desk.loss_check()
                try:
                    answer = partial(future.set_result, function())
                except BaseException as error:
                    self._lost_a_connection |= was_lost(error)
                    answer = partial(future.set_exception, error)
            if self._desk and not self._has_left_something():
                self._give_back(failed=False)
        if not self._desk:
            self._household.desks.release(desk)
        if not self._keeps_its_seat:
            self._seat = None
            self._household.companions.release(seat)
        with self._lock:
            self._calls.popleft()
            then = self._find_a_desk if self._calls else self._when_idle
            self._when_idle = self._when_idle if self._calls else None
        for step in filter(None, (answer, then)):
            step()

    def _borrow(self, desk: Desk) -> None:
        desk.prepare()
        self._desk, self[:] = desk, desk
        self._cursors: WeakSet[object] = WeakSet()
        self._watching = ExitStack()
        self.lend()
        self._watching.enter_context(desk.watched_by(self._watch))

    def _watch(self, execute: Any, sql: Any, params: Any, many: bool, at: Mapping[str, Any]) -> Any:
        self._cursors.add(at["cursor"])
        for wrapper in self._wrappers:
            execute = partial(wrapper, execute)
        return execute(sql, params, many, at)

    def _has_left_something(self) -> bool:
        """A cursor, a transaction or a setting, which its next call will expect to find."""
        return bool(self._cursors) or any(
            session.soiled or database.in_transaction(session.database) for session in self
        )

    def _give_back(self, *, failed: bool) -> None:
        assert self._desk is not None
        self._watching.close()
        self._left_open = self.take_back(failed=failed)
        self._desk.clear()
        self._desk, self[:] = None, ()
