"""A step keeps one record for all its snoozes, so that the last costs what the first did."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from django_reactor.state.history import DEADLINE, SNOOZED, WAITING, History
from django_reactor.state.record import Record


@dataclass(frozen=True, slots=True)
class Tally:
    """The value of that record."""

    times: int
    #: When the first of those calls began, in ISO 8601.
    since: str

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(**json.loads(record.value))

    def dumps(self) -> str:
        return json.dumps(asdict(self))


def tally_with(call: Record, history: History) -> Tally:
    for earlier in reversed(history.records):
        if earlier.status == SNOOZED:
            tally = Tally.of(earlier)
            return Tally(tally.times + 1, tally.since)
    return Tally(1, call.started_at.isoformat())


def is_superseded(status: str, value: str, latest: Record) -> bool:
    """For a record of the same step: an earlier snooze, or a wait for a limit, which is over."""
    return status in (SNOOZED, WAITING) and value not in (latest.value, DEADLINE)
