"""How many elements a lane takes at a time, how long its turn is, and when it adds another lane."""

import math
from uuid import UUID

from django_reactor.definition import paths

#: Slow elements are taken singly, so that all workers share them, and quick ones many at a time.
BATCH_SECONDS = 0.1
MAX_BATCH = 250
#: After this long a lane goes to the back of the queue, so that a large map starves no other.
TURN_SECONDS = 0.5
#: Beyond this many, the lanes of a map take their batches less often.
_FEW_LANES = 4
#: A process has a lane for each such share of the time that an element spends in its bodies.
_COST_OF_AN_ELEMENT = 0.001
#: Or one for so many elements that are left, up to a limit, since lanes share their commits.
_ELEMENTS_FOR_A_LANE, _MOST_SHARING = 150, 16

#: By reactor and path: how long an element has last spent in its bodies here, and in which run.
_measured: dict[tuple[str, str], tuple[float, UUID]] = {}


class Pace:
    def __init__(self, reactor: str, path: str, run_id: UUID) -> None:
        self._map, self._run_id = (reactor, paths.without_indexes(path)), run_id
        self._untaken = self._lanes = 0

    @property
    def _stretch(self) -> float:
        """Each batch locks the run's row, so many lanes each take theirs less often."""
        return max(1, self._lanes / _FEW_LANES)

    @property
    def batch_seconds(self) -> float:
        return BATCH_SECONDS * self._stretch

    @property
    def turn_seconds(self) -> float:
        return TURN_SECONDS * self._stretch

    @property
    def _body_seconds(self) -> float:
        seconds, run_id = _measured.get(self._map, (math.inf, None))
        # A second lane means that this run's elements may be slower than another's were.
        return seconds if run_id == self._run_id or self._lanes < 2 else math.inf

    def share(self, size: int, untaken: int, lanes: int) -> int:
        """Of slow elements, never so many that another lane is left with none."""
        self._untaken, self._lanes = untaken, lanes
        quick = int(BATCH_SECONDS / (self._body_seconds + _COST_OF_AN_ELEMENT))
        fair = max(math.ceil(untaken / max(lanes, 1)), quick) if untaken else MAX_BATCH
        return min(size, fair)

    def next_size(self, done: int, seconds: float, in_bodies: float) -> int:
        if done:
            _measured[self._map] = in_bodies / done, self._run_id
        fitting = int(done * self.batch_seconds / max(seconds, 1e-6))
        return max(1, min(fitting, 4 * done, MAX_BATCH))

    def delay_of_another(self, lanes_here: int) -> float:
        """One that is not needed waits, and starts only if no lane comes for a batch in time."""
        sharing = min(self._untaken / _ELEMENTS_FOR_A_LANE, _MOST_SHARING)
        is_needed = lanes_here < sharing or self._body_seconds > lanes_here * _COST_OF_AN_ELEMENT
        return 0 if is_needed else 2 * self.batch_seconds
