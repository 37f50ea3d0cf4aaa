"""Interrupts a plain body on the main thread, at a point where that breaks nothing."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from django_reactor.storage.journal.unwinding import Unwind
from django_reactor.storage.sessions.lending import Sessions

_LONGEST = 1e8
#: An exception within these would leave a connection half-way through a change.
_DATABASE = ("django.db.backends.", "django.db.transaction:", "django.db.utils:")
#: Within these it would leave a cursor open or a lock held, or Python would drop it.
_DELICATE = (
    *_DATABASE,
    *("django.db.models.sql.compiler:", "django.db.models.query:__iter__"),
    *("logging:", "importlib.", "asgiref.local:", "weakref:", "_weakrefset:", "finalizer"),
)
_TRY_AGAIN_IN = 0.002
_MOST_TRIES = 500
_LOOK_AGAIN_IN = 0.1


class Overran(Unwind):
    """Not an `Exception`, so that a body's `except Exception` cannot swallow its timeout."""


class _Rang(Overran, SystemExit):
    """psycopg cancels a query in flight only for an exit."""


class Alarm:
    def __init__(self, seconds: float, sessions: Sessions) -> None:
        self._seconds, self._sessions = seconds, sessions
        self._tries = 0

    def call(self, function: Callable[[], Any]) -> Any:
        if threading.current_thread() is not threading.main_thread() or not hasattr(
            signal, "SIGALRM"
        ):
            return function()
        enclosing, interval = signal.getitimer(signal.ITIMER_REAL)
        if 0 < enclosing <= self._seconds:
            return function()
        began = time.monotonic()
        previous = signal.signal(signal.SIGALRM, self._ring)
        try:
            return self._armed(function)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
            if enclosing:
                # An enclosing timeout, such as RQ's, goes on from where it would have been.
                remaining = max(enclosing - (time.monotonic() - began), 1e-6)
                signal.setitimer(signal.ITIMER_REAL, remaining, interval)

    def _armed(self, function: Callable[[], Any]) -> Any:
        signal.setitimer(signal.ITIMER_REAL, min(self._seconds, _LONGEST))
        return function()

    def _ring(self, number: int, frame: FrameType | None) -> None:
        if (places := self._places_entered(frame)) is None:
            return
        if self._body_is_cleaning_up():
            signal.setitimer(signal.ITIMER_REAL, _LOOK_AGAIN_IN)
            return
        self._tries += 1
        if self._tries < _MOST_TRIES and any(x.startswith(_DELICATE) for x in places):
            signal.setitimer(signal.ITIMER_REAL, _TRY_AGAIN_IN)
            return
        if any(place.startswith(_DATABASE) for place in places):
            for session in self._sessions:
                session.unsound = session.database.connection is not None
        # A bare `except:` or a finalizer may drop it, and then it is raised again.
        signal.setitimer(signal.ITIMER_REAL, _LOOK_AGAIN_IN)
        self._tries = 0
        raise _Rang(self)

    def _body_is_cleaning_up(self) -> bool:
        error = sys.exception()
        while error is not None and not (isinstance(error, _Rang) and error.args == (self,)):
            error = error.__context__
        return error is not None

    def _places_entered(self, frame: FrameType | None) -> list[str] | None:
        """Each "module:function" between the body and `frame`. None if the body has ended."""
        places: list[str] = []
        in_a_callback = False
        collecting = [getattr(callback, "__code__", None) for callback in gc.callbacks]
        while frame is not None:
            if frame.f_code is Alarm._armed.__code__ and frame.f_locals["self"] is self:
                return places
            module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
            # Django is done with a transaction by the time that it calls on_commit() callbacks.
            in_a_callback |= function == "run_and_clear_commit_hooks"
            if not in_a_callback:
                finalizes = function == "__del__" or frame.f_code in collecting
                places.append("finalizer" if finalizes else f"{module}:{function}")
            frame = frame.f_back
        return None
