"""Every use of another library's private names. `tests/test_internals.py` fails if one changes."""

import asyncio
import atexit
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any

from asgiref.current_thread_executor import CurrentThreadExecutor
from asgiref.sync import AsyncToSync, SyncToAsync, _restore_context
from django.utils.functional import empty
from pydantic_core import SchemaValidator

#: Where attrs keeps the hash of an instance, under `cache_hash=True`.
ATTRS_CACHED_HASH = "_attrs_cached_hash"
#: What dateutil's `tzrange` keeps its arguments as, in their order.
TZRANGE = ("_std_abbr", "_std_offset", "_dst_abbr", "_dst_offset", "_start_delta", "_end_delta")

_NEVER = threading.Lock()

#: This thread's event loop, or None. The public function raises, which costs every call.
running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop


def waiting_thread() -> tuple[Executor, threading.Thread] | None:
    """The thread that waits for this coroutine in `async_to_sync`, and how to give it work."""
    executor = getattr(AsyncToSync.executors, "current", None)
    return executor and (executor, executor._work_thread)


def send_sync_calls_to(executor: Executor) -> None:
    """In a task whose context came from another thread."""
    adopt_locals()
    AsyncToSync.executors.current = executor


def adopt_locals() -> None:
    """Let this thread see the asgiref `Local`s that another has set in the current context."""
    _restore_context(copy_context())


def as_an_ended_executor(executor: CurrentThreadExecutor) -> None:
    """In place of its `__init__`, for one that has no thread, and its own way to `submit`."""
    vars(executor).update(_work_ready=_NEVER, _work_thread=None, _old_executor=None, _broken=True)


def is_call_of_the_orm(work: Any) -> bool:
    """Whether what `sync_to_async` has submitted is one of Django's own database functions."""
    with suppress(AttributeError, IndexError):
        return bool(work.args[-1].func.__module__.startswith("django.db."))
    return False


@contextmanager
def apart_from_callers_loop() -> Iterator[None]:
    """`async_to_sync` goes to the last loop that gave this thread work, even long afterwards."""
    state = vars(SyncToAsync.threadlocal)
    before = state.copy()
    state.clear()
    try:
        yield
    finally:
        state.clear()
        state.update(before)


@contextmanager
def cancelled_with_its_caller(task: object) -> Iterator[None]:
    """If the `sync_to_async` call that this thread is in is cancelled, it cancels and awaits it."""
    tasks = getattr(SyncToAsync.threadlocal, "task_context", [])
    tasks.append(task)
    try:
        yield
    finally:
        tasks.remove(task)


def hide_task(task: asyncio.Task[Any]) -> None:
    """From `asyncio.all_tasks()`."""
    asyncio._unregister_task(task)


def is_opened_by_test_case(atomic_block: Any) -> bool:
    return bool(atomic_block._from_testcase)


def is_setting_tenants_path(connection: object) -> bool:
    return bool(getattr(connection, "_setting_search_path", False))


def unwrapped(lazy: Any, call: Callable[[Callable[[], None]], None]) -> Any:
    """What a `LazyObject` stands for. `call` is given the function that finds out."""
    if lazy._wrapped is empty:
        call(lazy._setup)
    return lazy._wrapped


def is_mutable(query_dict: Any) -> bool:
    return bool(query_dict._mutable)


def set_mutable(query_dict: Any, mutable: bool) -> None:
    query_dict._mutable = mutable


def tzfile_path(zone: Any) -> str:
    return str(zone._filename)


def tzstr_text(zone: Any) -> str:
    return str(zone._s)


def compiled(schema: Any) -> SchemaValidator:
    """Whole, since a nested model's own validator would bypass a schema that was rewritten."""
    return SchemaValidator(schema, _use_prebuilt=False)


def run_exit_handlers() -> None:
    """For a forked process, which ends by `os._exit`: what the interpreter does at its end."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def leave_finalizers_to_the_parent() -> None:
    """Or the end of a forked process would remove its parent's temporary folders."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
