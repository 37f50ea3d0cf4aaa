"""Calls a body or a hook: plain or `async def`, with or without a timeout."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from traceback import walk_tb
from types import CoroutineType
from typing import Any

from asgiref.sync import async_to_sync

from django_reactor import offloop
from django_reactor.engine.bodies import loop
from django_reactor.engine.bodies.alarm import Alarm, Overran
from django_reactor.engine.bodies.raised import Raised
from django_reactor.engine.bodies.visit import Visit
from django_reactor.state import causes
from django_reactor.storage.sessions.cancelling import Countdown, Watchdog
from django_reactor.storage.sessions.lending import Sessions

_SHORTEST_LOOK = 0.005
_STARTING = "starting"


class Cancellation(threading.Event):
    """Set when the task that awaits `arun` is cancelled."""

    def __init__(self) -> None:
        super().__init__()
        self._loop, self._pid = asyncio.get_running_loop(), os.getpid()
        #: Its `async def` bodies in flight.
        self.bodies: set[asyncio.Task[Any]] = set()

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        """That task's, unless this is a thread or a process that has outlived it."""
        return self._loop if self._pid == os.getpid() and not self._loop.is_closed() else None


cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


WaitFor = Callable[[Awaitable[Any], Countdown | None], Any]


def call(
    function: Callable[[], Any], timeout: float | None, sessions: Sessions, wait_for: WaitFor
) -> Any:
    if timeout is None:
        result = _start(function)
        return _see_through(result, None, wait_for) if _is_awaitable(result) else result
    countdown, alarm = Countdown(timeout), Alarm(timeout, sessions)
    cause: BaseException | None = None
    try:
        with Watchdog(sessions, countdown, partial(Overran, alarm)):
            result = alarm.call(partial(_start, function))
            if _is_awaitable(result):
                result = _see_through(result, countdown, wait_for)
        # Where Python cannot interrupt a body, it has overrun all the same.
        if countdown.left > 0:
            return result
    except Overran as overran:
        if overran.args and overran.args[0] is not alarm:
            raise  # It is meant for a body that has called this run.
        cause = overran
    raise TimeoutError(causes.overran(timeout)) from cause


def _start(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except asyncio.CancelledError as error:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
        caller = cancellation.get()
        if not (caller and caller.is_set()) and any(
            module.startswith(("asyncio.", "asgiref.")) for module in modules
        ):
            raise Raised(error) from None  # From a loop that the body ran itself.
        raise


def _is_awaitable(result: object) -> bool:
    return hasattr(type(result), "__await__")


def _see_through(body: Awaitable[Any], countdown: Countdown | None, wait_for: WaitFor) -> Any:
    if countdown:
        countdown.pause(_STARTING)  # Another body may be blocking the loop.
    try:
        return wait_for(body, countdown)
    finally:
        if inspect.iscoroutine(body) and inspect.getcoroutinestate(body) == inspect.CORO_CREATED:
            body.close()


def wait_for(
    body: Awaitable[Any],
    countdown: Countdown | None,
    tell: Callable[[Visit, Countdown | None], None] | None = None,
) -> Any:
    """On this thread, which makes the body's sync calls meanwhile."""
    caller = cancellation.get()
    with offloop.lending_connections():
        if offloop.holds_up_a_loop() or not loop.can_be_shared():
            return async_to_sync(within, force_new_loop=True)(body, countdown, None)
        visit = Visit(caller.loop if caller else None)
        if tell:
            tell(visit, countdown)
        return visit.wait_for(partial(within, body, countdown, visit))


async def within(body: Awaitable[Any], countdown: Countdown | None, visit: Visit | None) -> Any:
    if (caller := cancellation.get()) and (task := asyncio.current_task()):
        caller.bodies.add(task)
        task.add_done_callback(caller.bodies.discard)
    if countdown:
        countdown.resume(_STARTING)
    _refuse_late(countdown)
    limit = asyncio.timeout(None)
    try:
        async with limit:
            with _expiring(limit, countdown) if countdown else nullcontext():
                result = await body
                while type(result) is CoroutineType:  # Its author forgot an `await`. It must run.
                    result = await result
    except TimeoutError as error:
        if limit.expired():
            raise Overran from error
        raise
    except asyncio.CancelledError as error:
        if (visit and visit.is_cancelled) or (caller and await _is_cancelled(caller)):
            raise
        raise Raised(error) from None  # The body brought it about itself.
    _refuse_late(countdown)  # It may have swallowed its cancellation.
    return result


@contextmanager
def _expiring(limit: asyncio.Timeout, countdown: Countdown) -> Iterator[None]:
    running = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look() -> None:
        nonlocal timer
        if (left := countdown.left) > 0:  # Its clock was stopped for a while.
            timer = running.call_later(max(left, _SHORTEST_LOOK), look)
        else:
            limit.reschedule(running.time())

    timer = running.call_later(countdown.left, look)
    try:
        yield
    finally:
        timer.cancel()


def _refuse_late(countdown: Countdown | None) -> None:
    if countdown and countdown.left <= 0:
        raise Overran


async def _is_cancelled(caller: Cancellation) -> bool:
    for _ in range(3):  # A loop that is closing cancels `arun` too, which has yet to say so.
        await asyncio.sleep(0)
    return caller.is_set()
