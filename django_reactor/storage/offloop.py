"""Lets `async def` code read what is fetched lazily, such as `self.order` or `run.trace`."""

from asyncio import _get_running_loop
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from asgiref.sync import AsyncToSync
from django.db import connections

T = TypeVar("T")


def off_loop(query: Callable[[], T]) -> T:
    """Call `query` where Django allows it: here, unless this thread runs an event loop."""
    if _get_running_loop() is None:
        return query()
    # The thread that waits for this coroutine has the transaction of an atomic step or a test.
    query = partial(copy_context().run, query)
    if waiting_thread := getattr(AsyncToSync.executors, "current", None):
        result: T = waiting_thread.submit(query).result()
        return result
    with ThreadPoolExecutor(max_workers=1) as thread:
        try:
            return thread.submit(query).result()
        finally:
            thread.submit(connections.close_all)
