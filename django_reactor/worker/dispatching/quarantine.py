"""Tries the runs of a process that died apart from each other, to find the one that killed it."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from uuid import UUID

from django_reactor.conf import config
from django_reactor.models import Execution

#: After this many crashes without progress, suspects get a process to themselves.
ALONE_AFTER = 3
_FIRST_TRIAL = 1.0
#: Suspects are tried in this many parties, so each crash leaves that many times fewer.
_PARTIES = 8


class Quarantine:
    """A process tries one party of suspects at a time. A run is none once it has made progress.

    Most deaths are no run's fault, so after a first one the parties only start a moment apart.
    """

    def __init__(self) -> None:
        #: The id, reactor and crashes of those that were due at the last look.
        self._seen: deque[tuple[UUID, str, int]] = deque()
        #: For each number of crashes.
        self._party_sizes: dict[int, int] = {}
        self._on_trial: dict[Execution, float] = {}

    @property
    def knows_suspects(self) -> bool:
        return bool(self._seen)

    @property
    def is_closed(self) -> bool:
        """Whether the process must take no other work."""
        now = time.monotonic()
        return any(x.crashes >= ALONE_AFTER and now < end for x, end in [*self._on_trial.items()])

    def see(self, due: Iterable[tuple[UUID, str, int]]) -> None:
        self._seen = deque(row for row in due if row[2])
        # A party does not shrink with the crowd, or the last ones would go one by one.
        self._party_sizes = {
            crashes: max(math.ceil(count / _PARTIES), self._party_sizes.get(crashes, 0))
            for crashes, count in Counter(row[2] for row in self._seen).items()
        }

    def choose(self, has_room: Callable[[str], bool]) -> list[UUID]:
        """Those that may be claimed now. `has_room` is asked once for each, with its reactor."""
        seen = self._seen
        crashes = self._crashes_on_trial() or seen[0][2]
        places = self._party_sizes.get(crashes, 0) - len(self._on_trial)
        chosen: list[UUID] = []
        while seen and len(chosen) < places and seen[0][2] == crashes and has_room(seen[0][1]):
            chosen.append(seen.popleft()[0])
        return chosen

    def admit(self, suspect: Execution) -> None:
        trial = _FIRST_TRIAL if suspect.crashes == 1 else config().very_long
        self._on_trial[suspect] = time.monotonic() + trial

    def discharge(self, execution: Execution) -> None:
        self._on_trial.pop(execution, None)

    def _crashes_on_trial(self) -> int:
        now = time.monotonic()
        self._on_trial = {x: end for x, end in self._on_trial.items() if x.crashes and now < end}
        return max((suspect.crashes for suspect in self._on_trial), default=0)
