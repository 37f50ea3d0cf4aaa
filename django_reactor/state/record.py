"""A `StepRecord` as the engine holds it: a light object, since there is one for every step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Self

from django.utils import timezone

from django_reactor import codec
from django_reactor.statuses import StepStatus

_LATELY = timedelta(seconds=0.25)


@dataclass(slots=True)
class Record:
    element_id: int | None
    path: str
    kind: str
    action: str
    attempt: int
    round: int
    hooks: str
    arguments: str = ""
    status: str = StepStatus.RUNNING.value
    value: str = ""
    failure: str = ""
    wake_at: float | None = None
    started_at: datetime = field(default_factory=timezone.now)
    finished_at: datetime | None = None

    @property
    def stored_text(self) -> str:
        """All of it that can hold a value."""
        return self.arguments + self.value + self.failure

    def row(self, run_id: object) -> tuple[object, ...]:
        return run_id, *_values(self)

    def in_flight(self) -> str:
        """The text for `Execution.current`."""
        return codec.dumps([*_identity(self), self.started_at.isoformat()])

    def stands_for(self, later: Self) -> bool:
        """Whether it names the same attempt, and so lately that the requests are known."""
        return _identity(self) == _identity(later) and later.started_at - self.started_at < _LATELY

    def ended_in(self, status: str, started_at: datetime) -> bool:
        """Whether a record of this attempt is of this call. One that snoozes has several."""
        return status != StepStatus.SNOOZED or started_at == self.started_at

    def cut_off(self, failure: str) -> Self:
        self.status, self.failure = StepStatus.INTERRUPTED.value, failure
        self.finished_at = timezone.now()
        return self


#: `Execution.current` is stored in this order, so a new field goes after `status`.
COLUMNS = tuple(column.name for column in fields(Record))
_identity = attrgetter(*COLUMNS[: COLUMNS.index("status")])
#: As a row is inserted, with `Record.row`.
ROW = ("execution_id", *COLUMNS)
_values = attrgetter(*COLUMNS)


def flights_text(flights: Sequence[Record]) -> str:
    """Several are a list of lists. 0.1.0 cannot read that, so it loses none in a rescue."""
    texts = ",".join(flight.in_flight() for flight in flights)
    return f"[{texts}]" if len(flights) > 1 else texts


def flights_in(current: str) -> list[Record]:
    """What `Execution.current` names."""
    if not current:
        return []
    stored, flights = codec.loads(current), []
    for *identity, started_at in stored if isinstance(stored[0], list) else [stored]:
        flights.append(flight := Record(*identity))
        flight.started_at = datetime.fromisoformat(started_at)
    return flights
