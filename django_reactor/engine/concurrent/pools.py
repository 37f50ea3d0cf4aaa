"""Threads and connections that executions borrow, first come first served."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Pool(Generic[T]):
    """Each is made when it is first needed, and the one that was used last is lent first."""

    def __init__(self, make: Callable[[], T], size: float = math.inf) -> None:
        self.size = self._usual_size = size
        self._make = make
        self.made: list[T] = []
        self.released_at = time.monotonic()
        self._idle: list[T] = []
        #: Whom to tell, since when it waits, and until when.
        self._waiting: deque[tuple[Callable[[Any], object], float, float]] = deque()
        self._lock = threading.Lock()

    @property
    def longest_wait(self) -> float:
        if not self._waiting:
            return 0
        with self._lock:
            return time.monotonic() - self._waiting[0][1] if self._waiting else 0

    def ask(self, tell: Callable[[Any], object], patience: float = math.inf) -> None:
        """`tell` gets one, now or in the thread that releases it, or None from `turn_away`."""
        with self._lock:
            if self._idle:
                item = self._idle.pop()
            elif len(self.made) < self.size and self._add():
                item = self.made[-1]
            else:
                now = time.monotonic()
                self._waiting.append((tell, now, now + patience))
                return
        tell(item)

    def release(self, item: T) -> None:
        with self._lock:
            self.released_at = time.monotonic()
            if not self._waiting:
                self._idle.append(item)
                return
            tell = self._waiting.popleft()[0]
        tell(item)

    def trim(self, keep: float = math.inf) -> list[T]:
        """Give up idle ones beyond its first size, or beyond `keep`."""
        with self._lock:
            surplus = len(self.made) - min(self._usual_size, keep)
            spare = self._idle[: int(max(0, surplus))]
            del self._idle[: len(spare)]
            gone = set(map(id, spare))
            self.made = [item for item in self.made if id(item) not in gone]
            self.size = max(self._usual_size, len(self.made))
        return spare

    def grow(self) -> None:
        """By one, which is there at once."""
        with self._lock:
            if not self._add():
                return
            self.size, item = max(self.size, len(self.made)), self.made[-1]
        self.release(item)

    def turn_away(self, *, everyone: bool) -> None:
        """Those whose patience has run out."""
        with self._lock:
            now, waiting = math.inf if everyone else time.monotonic(), self._waiting
            self._waiting = deque(x for x in waiting if x[2] > now)
        for tell, _, until in waiting:
            if until <= now:
                tell(None)

    def _add(self) -> bool:
        try:
            self.made.append(self._make())
        except RuntimeError:  # The system allows no more threads, so those that there are must do.
            if not self.made:
                raise
            return False
        return True
