"""Runs a blocking call for its `async` twin."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from asgiref.sync import sync_to_async
from django.db import close_old_connections

from django_reactor import surroundings
from django_reactor.engine.bodies.runner import Cancellation, cancellation
from django_reactor.storage.db import database

T = TypeVar("T")

# Threads are made only as needed, and most of these wait on the network.
_MAX_THREADS = 256


async def launching(call: Callable[[], T]) -> T:
    """`awaiting`, for a call that creates a run in the surroundings of this task."""
    captured = await sync_to_async(surroundings.capture)() if surroundings.propagators() else None
    token = surroundings.of_async_caller.set(captured)
    try:
        return await awaiting(call)
    finally:
        surroundings.of_async_caller.reset(token)


async def awaiting(call: Callable[[], T]) -> T:
    """Await `call` in a thread. If this task is cancelled, a run stops at its next boundary."""
    if await sync_to_async(database.is_private)():
        in_thread = sync_to_async(call)
    else:
        # Django's one thread for synchronous work would make concurrent runs take turns.
        in_thread = sync_to_async(
            lambda: _like_a_request(call), thread_sensitive=False, executor=_threads()
        )
    signal = Cancellation()
    token = cancellation.set(signal)
    thread = asyncio.ensure_future(in_thread())
    cancellation.reset(token)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        signal.set()
        for body in signal.bodies.copy():
            body.get_loop().call_soon_threadsafe(body.cancel)
        # The run is recorded as aborted before the cancellation goes on.
        await asyncio.gather(thread, return_exceptions=True)
        raise


def _like_a_request(call: Callable[[], T]) -> T:
    close_old_connections()
    try:
        return call()
    finally:
        close_old_connections()


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="reactor")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.cache_clear)
