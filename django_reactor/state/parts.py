"""`undo(only=)`: how the request to undo one part of a finished run is kept.

The run's status stays, and it gets no `ending` and no request, so no release can take this for a
whole undo. `PENDING` is in its outline meanwhile, which keeps away code that knows nothing of it.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self

from django_reactor.state.history import COMPENSATE, COMPLETED, RUN, UNDO, WAITING
from django_reactor.state.record import Record

#: In an outline, and as the path of the records below.
PENDING = "<undo>"
#: The kinds of the records that ask for a part, and that say a person has settled a hook.
REQUEST, DISMISSAL = "request", "dismissal"


@dataclass(frozen=True, slots=True)
class Part:
    path: str
    #: What the run has once this is done, whatever became of it meanwhile.
    status: str
    reason: str

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(**json.loads(record.value))

    def request(self, round_: int) -> Record:
        # It claims a compensate, or 0.1.0's recover() would drop `PENDING` and go forward.
        record = Record(None, PENDING, REQUEST, RUN, 0, round_, COMPENSATE, status=WAITING)
        record.value = json.dumps(asdict(self))
        return record


def receipt(round_: int) -> Record:
    """Says that the oldest open request has been dealt with."""
    return Record(None, PENDING, REQUEST, UNDO, 0, round_, "", status=COMPLETED)


def is_pending(outline: str) -> bool:
    return outline.startswith(PENDING)


def marked(outline: str) -> str:
    return f"{PENDING} {unmarked(outline)}"


def unmarked(outline: str) -> str:
    return outline.removeprefix(PENDING).lstrip()


def asked(records: Iterable[Record]) -> list[tuple[int, Part]]:
    """From the records at `PENDING`: each part with its round, oldest first."""
    return [(record.round, Part.of(record)) for record in records if record.action == RUN]


def open_in(records: list[Record], round_: int) -> list[Part]:
    current = [record for record in records if record.round == round_]
    done = sum(record.action == UNDO for record in current)
    return [part for _, part in asked(current)[done:]]
