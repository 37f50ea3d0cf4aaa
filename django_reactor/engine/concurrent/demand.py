"""How many more runs a process's threads could start soon."""

import math
import time
from collections import OrderedDict

from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.seats import GuestSeat

SOON = 0.03
#: A run that has not come for a thread within this is waiting for something else.
_EXPECTED_FOR = 0.25


class ThreadDemand:
    """Only the engine's thread changes it."""

    def __init__(self, threads: Pool[GuestSeat]) -> None:
        self._threads = threads
        #: Runs that have a thread, or wait for one.
        self._present, self._seated_at = 0, 0.0
        #: Those that are likely to want one in a moment, the oldest first.
        self._expected: OrderedDict[object, float] = OrderedDict()
        #: Seconds for which a run has lately kept a thread.
        self._usual_stay = math.inf

    def expect(self, run: object) -> None:
        self._expected[run] = time.monotonic()

    def forget(self, run: object) -> None:
        self._expected.pop(run, None)

    def arrived(self, run: object) -> None:
        self.forget(run)
        self._present += 1
        if self._present <= self._threads.size:
            self._seated_at = time.monotonic()

    def left(self, run: object, stay: float | None) -> None:
        self._present -= 1
        self.expect(run)
        if stay is not None:
            usual = self._usual_stay
            self._usual_stay = stay if usual == math.inf else usual + (stay - usual) / 8

    def room(self, taken_by_others: int) -> int:
        threads, expected, now = self._threads, self._expected, time.monotonic()
        while expected and next(iter(expected.values())) < now - _EXPECTED_FOR:
            expected.popitem(last=False)
        busy = self._present + taken_by_others
        one_frees_in = self._usual_stay / threads.size
        if busy >= threads.size:
            # The bodies that are running may be slower than any before them.
            one_frees_in = max(one_frees_in, now - max(threads.released_at, self._seated_at))
        return int(threads.size + SOON / max(one_frees_in, 1e-6)) - busy - len(expected)
