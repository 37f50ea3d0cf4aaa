"""The event loop that `async def` bodies share, so that they can share its connections too."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar
from typing import Any


class Offspring:
    """The tasks and threads that one body starts on the shared loop."""

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self.is_disowned = False
        self._calls: set[Future[Any]] = set()
        self._pool: ThreadPoolExecutor | None = None

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._pool = self._pool or ThreadPoolExecutor(thread_name_prefix="reactor-body")
        self._calls.add(call := self._pool.submit(function, *args, **kwargs))
        call.add_done_callback(self._calls.discard)
        return call

    def cancel(self) -> list[asyncio.Future[Any]]:
        """Gives what has yet to end."""
        for task in self.tasks:
            task.cancel()
        running = [call for call in self._calls.copy() if not call.cancel()]
        return [*self.tasks, *map(asyncio.wrap_future, running)]

    def disown(self) -> None:
        self.is_disowned = True
        if self._pool:
            self._pool.shutdown(wait=False)


offspring: ContextVar[Offspring | None] = ContextVar("offspring", default=None)
#: This process has one at most.
_loops: list[asyncio.AbstractEventLoop] = []
#: Kept, since closing one would take its sockets out of the selector that the parent still uses.
_inherited: list[asyncio.AbstractEventLoop] = []


def shared() -> asyncio.AbstractEventLoop:
    if not _loops:
        loop = asyncio.new_event_loop()
        loop.set_task_factory(_new_task)
        loop.set_default_executor(_PoolForEachBody())
        thread = threading.Thread(target=_serve, args=[loop], name="reactor-loop", daemon=True)
        with _starting:
            if _loops:
                loop.close()
            else:
                Context().run(thread.start)
                _loops.append(loop)
    return _loops[0]


def if_started() -> asyncio.AbstractEventLoop | None:
    return _loops[0] if _loops else None


def can_be_shared() -> bool:
    """Under gevent a loop is seen by every thread, and Django refuses to query beside one."""
    monkey = sys.modules.get("gevent.monkey")
    return not (monkey and monkey.is_module_patched("threading"))


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while not loop.is_closed():
        # asyncio lets these out of any task, besides giving them to whoever awaits it.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(coroutine, loop=loop, **options)
    context = options.get("context")
    if owner := offspring.get() if context is None else context.get(offspring):
        owner.tasks.add(task)
        task.add_done_callback(owner.tasks.discard)
    return task


class _PoolForEachBody(ThreadPoolExecutor):
    """In one pool, a body's `to_thread()` calls would wait for others' and get their leavings."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if (owner := offspring.get()) and not owner.is_disowned:
            return owner.submit(function, *args, **kwargs)
        return super().submit(function, *args, **kwargs)


def _start_afresh() -> None:
    global _starting
    _starting = threading.Lock()
    _inherited.extend(_loops)
    _loops.clear()


_starting = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
