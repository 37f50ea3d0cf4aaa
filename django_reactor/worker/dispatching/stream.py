"""While runs keep coming, a process looks for them at intervals, and leaves the hints alone.

That costs less than a job for each run, and runs that start together share their commits.
"""

from collections import deque

SHORTEST_PAUSE, _LONGEST_PAUSE = 0.008, 0.03
#: It begins once so many have come within this time, while others were in flight.
_BURST, _WITHIN = 3, 0.015


class Stream:
    def __init__(self) -> None:
        #: Until the next look, or 0 if there is no stream.
        self.pause = 0.0
        self._arrivals = deque([0.0] * _BURST, maxlen=_BURST)
        self._since_the_pause = 0

    def note(self, claimed: int, now: float, *, is_busy: bool, is_complete: bool) -> None:
        """A look `is_complete` if it has left nothing that is due."""
        self._arrivals.extend([now] * min(claimed, _BURST))
        self._since_the_pause += claimed
        if not self.pause:
            is_dense = now - self._arrivals[0] < _WITHIN
            self.pause = SHORTEST_PAUSE if claimed and is_dense and (is_busy or claimed > 1) else 0
        elif is_complete:
            goes_on = self._since_the_pause > self.pause // _WITHIN
            self.pause = min(1.5 * self.pause, _LONGEST_PAUSE) if goes_on else 0
        if is_complete:
            self._since_the_pause = 0
