"""Calls a user's function: plain or `async def`, with or without a timeout."""

import asyncio
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from asgiref.sync import async_to_sync

from django_reactor.storage.offloop import lending_connections

_LONGEST_ALARM = 1e8


class Cancellation(threading.Event):
    """Set when the task that awaits `arun` is cancelled. `body` is its `async def` in flight."""

    body: "asyncio.Task[Any] | None" = None


cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


class _Overran(BaseException):
    """Not an `Exception`, so that a body's `except Exception` cannot swallow its timeout."""


class _Alarm(_Overran, SystemExit):
    """psycopg cancels the query in flight only for an exit, and it must not outlast its step."""


def call(function: Callable[[], Any], timeout: float | None) -> Any:
    if timeout is None:
        result = function()
        return _wait_for(result, None) if _is_awaitable(result) else result
    deadline, cause = time.monotonic() + timeout, None
    try:
        with _alarm(timeout):
            result = function()
        if _is_awaitable(result):
            result = _wait_for(result, deadline - time.monotonic())
        # Where Python cannot interrupt a body, it has overrun all the same.
        if time.monotonic() < deadline:
            return result
    except _Overran as overran:
        cause = overran
    raise TimeoutError(f"The attempt took longer than its timeout of {timeout:g} s.") from cause


def _is_awaitable(result: object) -> bool:
    return hasattr(type(result), "__await__")


def _wait_for(body: Awaitable[Any], seconds: float | None) -> Any:
    with lending_connections():
        return async_to_sync(_await)(body, seconds)


async def _await(body: Awaitable[Any], seconds: float | None) -> Any:
    if caller := cancellation.get():
        caller.body = asyncio.current_task()
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await body
    except TimeoutError as error:
        if limit.expired():
            raise _Overran from error
        raise


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        yield
        return
    enclosing, interval = signal.getitimer(signal.ITIMER_REAL)
    if 0 < enclosing <= seconds:
        yield
        return

    def overran(*_: object) -> NoReturn:
        raise _Alarm

    began = time.monotonic()
    previous = signal.signal(signal.SIGALRM, overran)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_ALARM))
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)
        if enclosing:
            # An enclosing timeout, such as RQ's, goes on from where it would have been.
            remaining = max(enclosing - (time.monotonic() - began), 1e-6)
            signal.setitimer(signal.ITIMER_REAL, remaining, interval)
