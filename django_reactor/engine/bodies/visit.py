"""Runs a coroutine on another thread's loop, while this thread serves its `sync_to_async` calls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from traceback import StackSummary
from typing import Any, NoReturn

from asgiref.current_thread_executor import CurrentThreadExecutor

from django_reactor import internals
from django_reactor.definition.outcomes import Failure
from django_reactor.engine.bodies import loop as loops


class Visit:
    """`async_to_sync` can neither be given a loop nor cancel what it waits for."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop | None, executor: CurrentThreadExecutor | None = None
    ) -> None:
        """None is for the shared loop, and for this thread."""
        self._loop, self._is_shared = loop or loops.shared(), loop is None
        #: From outside, rather than by anything that the coroutine did.
        self.is_cancelled = False
        # With no executor to fall back on, a task that is left behind cannot reach this thread.
        self._executor = executor or CurrentThreadExecutor(None)
        self._offspring = loops.Offspring()
        self._when_over: Callable[[], None] = _nothing
        self._task: asyncio.Task[None] | None = None
        self.began = time.monotonic()
        self._result: Any = None
        self._error: BaseException | None = None

    def wait_for(self, function: Callable[[], Awaitable[Any]]) -> Any:
        """Returns or raises only once the coroutine has ended."""
        over: Future[None] = Future()
        end = self._when_over = partial(over.set_result, None)  # It may be cancelled at once.
        with internals.cancelled_with_its_caller(self), internals.apart_from_callers_loop():
            try:
                self.start(function, end)
                self._executor.run_until_future(over)
            except BaseException:  # From a signal's handler.
                self._see_out(over)
                raise
        return self.outcome()

    def start(self, function: Callable[[], Awaitable[Any]], then: Callable[[], None]) -> None:
        self._when_over = then
        self._loop.call_soon_threadsafe(self._start, function)

    @property
    def has_failed(self) -> bool:
        return self._error is not None or issubclass(type(self._result), Failure)

    def outcome(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._result

    def owns(self, task: object) -> bool:
        return task is not None and (task is self._task or task in self._offspring.tasks)

    def stack(self) -> str:
        """From any thread: what it is awaiting."""
        frames, awaited = [], self._task and self._task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            awaited = getattr(awaited, "cr_await", None)
        return "".join(StackSummary.extract(frames).format())

    def cancel(self) -> None:
        if not self.is_cancelled:
            self.is_cancelled = True
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._cancel)

    def __await__(self) -> NoReturn:
        """`sync_to_async` awaits what it has cancelled. This tells it to be cancelled as well."""
        raise asyncio.CancelledError

    def _see_out(self, over: "Future[None]") -> None:
        self.cancel()
        while not self._loop.is_closed():
            try:
                self._executor.run_until_future(over)
                return
            except KeyboardInterrupt:  # Someone will not wait.
                self._finish()
                raise
            except BaseException:
                continue

    # On the loop

    def _start(self, function: Callable[[], Awaitable[Any]]) -> None:
        if self.is_cancelled:
            return
        loops.offspring.set(None)  # It may be that of a body which has called this run.
        self._task = self._loop.create_task(self._main(function))
        self._task.add_done_callback(self._wind_up)
        if self._is_shared:
            # A body may cancel or await `all_tasks()`, which must not include other runs' bodies.
            internals.hide_task(self._task)

    async def _main(self, function: Callable[[], Awaitable[Any]]) -> None:
        self.began = time.monotonic()
        internals.send_sync_calls_to(self._executor)
        loops.offspring.set(self._offspring)
        try:
            self._result = await function()
        except BaseException as error:
            self._error = error
        if not (self.has_failed or self.is_cancelled):
            self._finish()  # Its task's callback would come a turn of the loop later.

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()
        else:
            self._error = asyncio.CancelledError()
            self._finish()

    def _wind_up(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self._error = asyncio.CancelledError()
        # What a failed body began, such as the rest of a `gather`, must not race its rollback.
        if (self.has_failed or self.is_cancelled) and (left := self._offspring.cancel()):
            asyncio.gather(*left, return_exceptions=True).add_done_callback(self._finish)
        else:
            self._finish()

    def _finish(self, _: object = None) -> None:
        self._offspring.disown()
        then, self._when_over = self._when_over, _nothing
        then()


def _nothing() -> None:
    """Once it is over, it keeps nothing alive that waited for it."""
