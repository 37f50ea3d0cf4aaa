"""What the rest of the package asks of a notifier, and of rate counters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol
from uuid import UUID

#: A worker goes on to other due executions, so hints of this many serve any backlog.
MAX_WAITING = 32

#: Executions that are due, each with a description for people.
Work = Sequence[tuple[UUID, str]]
#: For each key, its windows as `(count, seconds)`.
Rates = Mapping[str, Sequence[tuple[int, float]]]


class Consumer(NamedTuple):
    """A worker as a queue's transport knows it."""

    name: str
    host: str
    pid: int
    started_at: float
    is_busy: bool


class Listener(Protocol):
    def wait(self, seconds: float) -> None:
        """Return within `seconds`, and soon in any case, as not every change is notified."""


class TrackTurns:
    """For each priority's level, the track whose turn it was last. It may be forgotten."""

    def __init__(self) -> None:
        self._last: dict[int, int] = {}

    def last(self, level: int) -> int:
        return self._last.get(level, 0)

    def note(self, level: int, track: int) -> None:
        self._last[level] = track


class Notifier(ABC):
    """Passes hints between the processes of one queue. Any may be lost, and no outage raises."""

    @abstractmethod
    def work_is_due(self, work: Work) -> None:
        """Tell the workers. Repeating a call adds nothing."""

    @abstractmethod
    def run_changed(self, *run_ids: UUID) -> None:
        """Tell each of these runs' listeners."""

    @abstractmethod
    def listener(self, run_id: UUID) -> Listener:
        """For one thread that waits for the run to change."""

    @abstractmethod
    def is_repeat(self, subject: str, seconds: int) -> bool:
        """Whether any process is known to have asked about `subject` within `seconds`."""

    @abstractmethod
    def is_losing_hints(self) -> bool:
        """Whether workers may not have heard of what is due, and should look for themselves."""

    def turns(self) -> TrackTurns:
        """For one job of a stock RQ worker, whose process remembers nothing of the job before."""
        return TrackTurns()

    def consumers(self) -> Sequence[Consumer]:
        """The workers that are known to be taking the queue's hints."""
        return ()


class RateWaiter(NamedTuple):
    """One that stands in line if a rate limit refuses it."""

    name: str
    #: Whether it asks again every moment, and so need not be called.
    polls: bool


class RateRefusal(NamedTuple):
    key: str
    #: Seconds until it should ask again, unless it is called sooner.
    delay: float
    #: Seconds until anyone can be admitted.
    full_for: float


#: Has each of these waiters ask again within so many seconds. For those that it could look at, it
#: says whether they still wait.
Call = Callable[[Mapping[str, float]], Mapping[str, bool]]


class RateCounters(ABC):
    """Only `acquire` is needed where no two wait at once, as in a test."""

    @abstractmethod
    def acquire(self, rates: Rates) -> dict[str, float]:
        """Count one start in each window of every key, if they all have room.

        Otherwise count nothing, and return the keys that refused, with the seconds until it is
        worth asking again.
        """

    def take_turn(self, rates: Rates, waiter: RateWaiter, call: Call) -> RateRefusal | None:
        """The same, but a waiter that is refused keeps a place, and none may overtake it."""
        refusals = [RateRefusal(key, delay, delay) for key, delay in self.acquire(rates).items()]
        return max(refusals, key=lambda refusal: refusal.delay, default=None)

    def leave(self, rates: Rates, waiter: RateWaiter, call: Call) -> None:  # noqa: B027
        """Give up a place."""

    def tend(self, call: Call) -> Iterator[None]:
        """Move on the lines whose first waiter has not come. It yields after each bit of work."""
        return iter(())
