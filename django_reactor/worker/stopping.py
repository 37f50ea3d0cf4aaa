"""SIGTERM and SIGINT: the first asks the worker to stop, and a second ends it at once."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("django_reactor")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ECHO = 0.1
"""Wrappers such as `timeout` pass on a signal that their whole process group got as well."""


def exit_at_once(number: int) -> None:
    os._exit(128 + number)


@contextmanager
def stop_on_signals(
    stopping: threading.Event, on_second: Callable[[int], None] | None = exit_at_once
) -> Iterator[None]:
    first_at: float | None = None

    def ask_to_stop() -> None:
        stopping.set()
        if on_second:
            logger.info("Stopping once the steps in flight end. Signal again to stop at once.")

    def handle(number: int, frame: object) -> None:
        nonlocal first_at
        if first_at is None:
            first_at = time.monotonic()
            # The code that this handler interrupted may hold the event's lock.
            threading.Thread(target=ask_to_stop).start()
        elif on_second and time.monotonic() - first_at > _ECHO:
            on_second(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in STOP_SIGNALS if on_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
