"""Executions take turns on one thread. Each is a greenlet, so the engine reads as if it blocked."""

import heapq
import time
from collections.abc import Callable, Iterator
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

from django_reactor import internals

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25


class Fiber(greenlet):
    ready: "SimpleQueue[tuple[Fiber | None, object]]"
    #: The scheduler's own greenlet.
    home: greenlet

    def wake(self, value: object = None) -> None:
        """From any thread, once for each wait."""
        self.ready.put((self, value))


class FiberScheduler:
    def __init__(self) -> None:
        self._ready: SimpleQueue[tuple[Fiber | None, object]] = SimpleQueue()
        self._idle: list[Fiber] = []
        #: A heap, by the monotonic clock.
        self._sleepers: list[tuple[float, int, Callable[[object], None]]] = []

    def pauses(self) -> Iterator[None]:
        """For a fiber that waits for a lock with no connection: each turn sleeps longer."""
        pause = _FIRST_PAUSE
        while True:
            yield
            wake, wait = waiter()
            self.call_in(pause, wake)
            wait()
            pause = min(2 * pause, _LONGEST_PAUSE)

    def call_in(self, seconds: float, wake: Callable[[object], None]) -> None:
        heapq.heappush(self._sleepers, (time.monotonic() + seconds, id(wake), wake))

    def spawn(self, function: Callable[[], None], context: Context) -> None:
        if self._idle:
            fiber = self._idle.pop()
        else:
            home = getattr(getcurrent(), "home", getcurrent())
            fiber = Fiber(self._serve, home)
            fiber.ready, fiber.home = self._ready, home
        fiber.gr_context = context
        fiber.wake(function)

    def dismiss(self, keep: int = 0) -> None:
        """End the fibers that are idle, but for so many."""
        while len(self._idle) > keep:
            self._idle.pop().switch(None)

    def interrupt(self) -> None:
        """From any thread: end the wait of `run_ready`."""
        self._ready.put((None, None))

    def run_ready(self, patience: float) -> None:
        """Give a turn to each fiber that is ready, waiting this long for the first."""
        ready, sleepers = self._ready, self._sleepers
        while sleepers and (left := sleepers[0][0] - time.monotonic()) < patience:
            if left > 0:
                patience = left
                break
            heapq.heappop(sleepers)[2](None)
        try:
            first = ready.get(timeout=patience)
        except Empty:
            return
        for fiber, value in (first, *[ready.get() for _ in range(ready.qsize())]):
            if fiber is not None:
                fiber.switch(value)

    def _serve(self, function: Callable[[], None] | None) -> None:
        """A fiber is used again, since a new one's memory costs as much time as a step."""
        fiber: Any = getcurrent()
        while function:
            function()
            function = fiber.gr_context = None
            self._idle.append(fiber)
            function = fiber.home.switch()


def offshoot(function: Callable[[], None], parent: greenlet, context: Context) -> greenlet:
    """One that only `parent` runs, and that waits as `parent` would."""
    if type(parent) is Fiber:
        fiber = Fiber(function, parent)
        fiber.ready, fiber.home = parent.ready, parent.home
    shoot = fiber if type(parent) is Fiber else greenlet(function, parent)
    shoot.gr_context = context
    return shoot


def in_a_fiber() -> bool:
    return type(getcurrent()) is Fiber


def waiter() -> tuple[Callable[[Any], None], Callable[[], Any]]:
    """How to wake this fiber or thread with a value, and how it waits for that."""
    current: Any = getcurrent()
    if type(current) is Fiber:
        return current.wake, current.home.switch
    box: SimpleQueue[Any] = SimpleQueue()
    return box.put, box.get


class Errand(Generic[T]):
    """A call that another thread makes in this context, while its owner waits."""

    __slots__ = ("_context", "_error", "_function", "_result", "wait", "wake")

    def __init__(self, function: Callable[[], T]) -> None:
        self._function, self._context = function, getcurrent().gr_context
        self._error: BaseException | None = None
        self.wake, self.wait = waiter()

    def run(self) -> None:
        # The context itself, not a copy, so that what one call sets another can reset.
        here = getcurrent()
        own, here.gr_context = here.gr_context, self._context
        try:
            internals.adopt_locals()
            self._result = self._function()
        except BaseException as error:
            self._error = error
        finally:
            here.gr_context = own

    def result(self) -> T:
        error, self._error = self._error, None
        if error is not None:
            raise error
        return self._result
