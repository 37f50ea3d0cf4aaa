"""What a node answers when it is run or rolled back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from django_reactor.definition.outcomes import Failure
from django_reactor.statuses import Status


class Ended(Enum):
    DONE = auto()
    #: Its rollback is over, and a hook failed.
    UNCLEAN = auto()


DONE, UNCLEAN = Ended


@dataclass(frozen=True, slots=True)
class Refused:
    """A period or a strict line refused it, so it did not run."""

    reason: str


@dataclass(frozen=True, slots=True)
class Failed:
    failure: Failure


@dataclass(frozen=True, slots=True)
class Halted:
    reason: str


@dataclass(frozen=True, slots=True)
class Wait:
    """Nothing more can be done now. Whoever is woken, or due, walks back to the same place."""

    reason: str
    status: Status = Status.WAITING
    #: When to look again without being woken, in seconds since the epoch.
    until: float | None = None
    #: What blocked it.
    failure: Failure | None = None
    #: The rate limit that refused it.
    throttle: str | None = None
    #: When that can next admit anyone, though others may be ahead.
    room_at: float = 0
    #: For one that is due at once: its place in the queue, if not the last.
    queued_since: float | None = None


Answer = Ended | Refused | Failed | Halted | Wait

FOR_A_WORKER = Wait("a worker", Status.QUEUED, until=0)
OVERDUE = Wait("its deadline to be applied", until=0)
LANES_STOPPING = Wait("its fan-out to stop")


def all_of(waits: Sequence[Wait]) -> Wait:
    """What to answer for several places that wait at once. None of them is blocked."""
    if OVERDUE in waits and LANES_STOPPING in waits:
        return LANES_STOPPING
    if urgent := [wait for wait in waits if wait.until == 0 or len(waits) == 1]:
        return urgent[0]
    return Wait(
        " and ".join(wait.reason for wait in waits),
        Status.PAUSED if all(wait.status == Status.PAUSED for wait in waits) else Status.WAITING,
        until=min((wait.until for wait in waits if wait.until), default=None),
    )
