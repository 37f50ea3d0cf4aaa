"""The signals that stop a worker."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

logger = logging.getLogger("django_reactor")

SIGNALS = (signal.SIGINT, signal.SIGTERM)
#: Wrappers such as `timeout` pass on a signal that their whole process group got as well.
_ECHO = 0.1

_replaced_handlers: dict[signal.Signals, Any] = {}
_forking = threading.local()


def exit_at_once(number: int) -> None:
    os._exit(128 + number)


@contextmanager
def stop_on_signals(
    stopping: threading.Event, on_second: Callable[[int], None] | None = exit_at_once
) -> Iterator[None]:
    """The first SIGTERM or SIGINT asks the worker to stop, and a second ends it at once."""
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

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _replaced_handlers.update({number: signal.signal(number, handle) for number in SIGNALS})
    try:
        yield
    finally:
        _restore_handlers()


def _restore_handlers() -> None:
    while _replaced_handlers:
        signal.signal(*_replaced_handlers.popitem())


def _hold_back_signals() -> None:
    """A child that got one before it had its own handlers again would take it for the worker's."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS if _replaced_handlers else ())


def _let_signals_through() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _leave_the_worker() -> None:
    """What a step forks, such as a `multiprocessing.Pool`, must die of SIGTERM as usual."""
    _restore_handlers()
    _let_signals_through()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_back_signals,
        after_in_parent=_let_signals_through,
        after_in_child=_leave_the_worker,
    )
