"""What other threads, and the supervisor, can tell of the body that an execution is in."""

import math
import sys
import time
import traceback
from contextlib import AbstractContextManager
from typing import Protocol

from django_reactor.engine.bodies.visit import Visit
from django_reactor.storage.sessions.cancelling import Countdown


class Display(Protocol):
    """What whoever can end this process is shown."""

    def enter(self, native_id: int) -> None:
        """A body starts: on this thread, or with 0 on the event loop."""

    def leave(self) -> None: ...

    def timing(self, timeout: float) -> AbstractContextManager[None]: ...

    def pause(self, is_paused: bool) -> None:
        """Whether its timeout stands still."""

    def excuse(self, seconds: float) -> None:
        """Add these to its timeout."""

    def for_sibling(self, path: str) -> "AbstractContextManager[Display]":
        """Another, for one attempt at a parallel step."""

    def leaving_it_to_siblings(self) -> AbstractContextManager[None]:
        """Within this it has nothing to do until one of those ends."""


class Watch:
    def __init__(self, display: Display) -> None:
        self.display = display
        #: By the monotonic clock, while it is in a body.
        self.called_at = math.inf
        self.visit: Visit | None = None
        self._countdown: Countdown | None = None
        self._thread_id, self._held_up_at = 0, 0.0

    def enter(self, thread_id: int = 0, native_id: int = 0) -> None:
        self.called_at, self._thread_id = time.monotonic(), thread_id
        self.display.enter(native_id)

    def leave(self) -> None:
        self.display.leave()
        self.called_at, self.visit, self._countdown = math.inf, None, None

    def awaits(self, visit: Visit, countdown: Countdown | None) -> None:
        self.visit, self._countdown, self._held_up_at = visit, countdown, 0.0

    def waits_for_a_desk(self, is_waiting: bool) -> None:
        """Its neighbours' slow queries may double its time, and no more: its other tasks go on."""
        if countdown := self._countdown:
            countdown.pause("desk", capped=True) if is_waiting else countdown.resume("desk")
            self.display.pause(is_waiting or countdown.is_stopped)

    def waits_for_the_loop(self, is_waiting: bool) -> None:
        """While another body blocks it. The supervisor counts on, in case that is for good."""
        if countdown := self._countdown:
            if is_waiting:
                countdown.pause("loop")
                self._held_up_at = time.monotonic()
            elif self._held_up_at:
                countdown.resume("loop")
                self.display.excuse(time.monotonic() - self._held_up_at)

    def stop_the_clock(self) -> None:
        if countdown := self._countdown:
            countdown.stop()
            self.display.pause(True)

    def stack(self) -> str:
        if visit := self.visit:
            return visit.stack()
        frame = sys._current_frames().get(self._thread_id)
        return "".join(traceback.format_stack(frame)) if frame else ""
