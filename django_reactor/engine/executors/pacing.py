"""How many elements a lane takes at a time, how long its turn is, and when it adds another lane."""

import math

#: Slow elements are taken singly, so that all workers share them, and quick ones many at a time.
BATCH_SECONDS = 0.1
MAX_BATCH = 250
#: After this long a lane goes to the back of the queue, so that a large map starves no other.
TURN_SECONDS = 0.5
#: A process may always have this many lanes of one map, to share their commits.
_FEW_LANES = 4
#: It has another only while their bodies leave it this many seconds for each element.
_COST_OF_AN_ELEMENT = 0.001
_MOST_MAPS = 1000

#: By map, how long an element has lately spent in its bodies in this process.
_body_seconds: dict[object, float] = {}


class Pace:
    def __init__(self, map_id: object) -> None:
        self._map_id = map_id
        #: Each batch locks the run's row, so many lanes each take theirs less often.
        self._stretch = 1.0

    @property
    def batch_seconds(self) -> float:
        return BATCH_SECONDS * self._stretch

    @property
    def turn_seconds(self) -> float:
        return TURN_SECONDS * self._stretch

    def share(self, size: int, untaken: int, lanes: int) -> int:
        """Never so many that another lane is left with none."""
        self._stretch = max(1, lanes / _FEW_LANES)
        return min(size, math.ceil(untaken / lanes)) if untaken and lanes else size

    def next_size(self, done: int, seconds: float, in_bodies: float) -> int:
        if len(_body_seconds) > _MOST_MAPS:
            _body_seconds.clear()
        if done:
            _body_seconds[self._map_id] = in_bodies / done
        fitting = int(done * self.batch_seconds / max(seconds, 1e-6))
        return max(1, min(fitting, 4 * done, MAX_BATCH))

    def wants_another(self, lanes_here: int) -> bool:
        waits = _body_seconds.get(self._map_id, math.inf)
        return lanes_here < _FEW_LANES or waits > lanes_here * _COST_OF_AN_ELEMENT
