"""Folds records into what is known about each step."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from django_reactor import codec
from django_reactor.codec import failures, large
from django_reactor.codec.tree import Unread
from django_reactor.definition.outcomes import Failure, Snooze
from django_reactor.state.record import Record
from django_reactor.statuses import StepStatus

RUN, UNDO, COMPENSATE = "run", "undo", "compensate"
#: The name under which a reactor's own records are kept, beside its steps'.
WHOLE = ""

COMPLETED, SKIPPED = StepStatus.COMPLETED.value, StepStatus.SKIPPED.value
FAILED, STARTED = StepStatus.FAILED.value, StepStatus.STARTED.value
WAITING, SNOOZED = StepStatus.WAITING.value, StepStatus.SNOOZED.value
SUCCESSES = (COMPLETED, SKIPPED)
#: The arguments of the record with which an interrupt completes by its default.
DEFAULTED = '{"<timed out>":true}'
#: The value of the record that keeps the deadline of a construct or of a child reactor.
DEADLINE = '"<deadline>"'


class History:
    """One step's records, oldest first."""

    __slots__ = ("_as_read", "arguments", "live_failure", "records")
    _as_read: dict[str, codec.Tree]

    def __init__(self) -> None:
        self.records: list[Record] = []
        #: What was computed for it, as trees. Every attempt and both hooks get the same.
        self.arguments: dict[str, codec.Tree] = {}
        #: The latest failure of its body, with its exception, if that happened in this process.
        self.live_failure: Failure | None = None

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Arguments that a record has left unread are read when they are first asked for."""
            if name != "arguments":
                raise AttributeError(name)
            stored = [codec.loads(record.arguments) for record in self.records if record.arguments]
            self._as_read = {key: tree for trees in stored for key, tree in trees.items()}
            self.arguments = {**self._as_read}
            return self.arguments

    def of(self, action: str) -> list[Record]:
        return [e for e in self.records if e.action == action and e.status != WAITING]

    def last(self, action: str = RUN) -> Record | None:
        """A success is final, whatever was written as its process ended."""
        record = None
        for record in self.of(action):
            if record.status in SUCCESSES:
                break
        return record

    def next_attempt(self, action: str) -> int:
        """A snooze uses none up."""
        if not self.records:
            return 1
        return max([1, *(e.attempt + (e.status != SNOOZED) for e in self.of(action))])

    def unstored_arguments(self) -> str:
        """For its next record. They are stored once, unless that record is to be replaced."""
        if not self.arguments:
            return ""
        latest = next((e for e in reversed(self.records) if e.arguments), None)
        stored = latest.arguments if latest and latest.status != SNOOZED else ""
        if type(stored) is Unread and self._as_read == self.arguments:
            return ""
        return "" if stored == (text := large.marked(self.arguments)) else text

    @property
    def opening(self) -> Record | None:
        """The record with which a construct began."""
        return next((e for e in reversed(self.records) if e.status == STARTED), None)

    @property
    def bound(self) -> Record | None:
        """The record of its deadline. With no `wake_at`, it has none after all."""
        kept = (e for e in reversed(self.records) if e.status == WAITING and e.value == DEADLINE)
        return next(kept, None)

    @property
    def owed(self) -> str | None:
        """The one rule: undo what completed, compensate what only started, leave the rest."""
        runs = self.of(RUN)
        if any(record.status == COMPLETED for record in runs):
            return UNDO
        if any(record.status == SKIPPED for record in runs):
            # Its snoozes were that same attempt, which found nothing to do.
            runs = [record for record in runs if record.status != SNOOZED]
        started = any(e.status == STARTED or (e.attempt and e.status != SKIPPED) for e in runs)
        return COMPENSATE if started else None

    @property
    def outstanding(self) -> str | None:
        """What it owes, unless a rollback has done that."""
        action = self.owed
        last = self.last(action) if action else None
        return None if last and last.status == COMPLETED else action

    def had_hook(self, action: str) -> bool:
        """When it ran. A deploy may since have taken the hook away."""
        return any(action in record.hooks for record in self.of(RUN))

    def gave_up(self, action: str, round_: int) -> bool:
        """Whether this hook has failed for good in this round of rollback."""
        last = self.last(action)
        return bool(last and (last.status, last.wake_at, last.round) == (FAILED, None, round_))

    def failures(self, action: str, round_: int) -> int:
        """The attempts that count against its retries. `undo()` and `recover()` start afresh."""
        count, expected = 0, 1
        for record in self.of(action):
            if record.round == round_:  # Attempts that a walk has not read were failures.
                count += max(0, record.attempt - expected)
            expected = max(expected, record.attempt + (record.status != SNOOZED))
            if record.status == StepStatus.BLOCKED:
                count = 0
            elif record.status == FAILED and record.round == round_:
                count += 1
        return count

    def deadline(self, action: str, round_: int, key: str) -> float | None:
        """When its present wait for the limit `key` runs out."""
        for record in reversed(self.records):
            if record.status != WAITING:
                break
            if (record.action, record.round, record.value) == (action, round_, codec.dumps(key)):
                return record.wake_at
        return None

    @property
    def failure(self) -> Failure:
        """Why its body did not complete."""
        last = next(e for e in reversed(self.of(RUN)) if e.failure or e.status == SNOOZED)
        if last.status == SNOOZED:
            failure = Failure("It was rolled back while it snoozed.")
            failure.exception_class = Snooze.__name__
            return failures.placed(failure, "", last.path)
        return self.live_failure or failures.loads(last.failure)


#: For each reactor's path prefix, the histories of its steps by name.
HistoriesByPrefix = defaultdict[str, dict[str, History]]


def to_roll_back(histories: dict[str, History]) -> list[tuple[str, History, str]]:
    """The name, history and outstanding action of each of a reactor's steps, last to end first."""
    owing = [
        (name, history, action)
        for name, history in reversed(histories.items())
        if name != WHOLE and (action := history.outstanding)
    ]
    # A branch that was cut off has no record of its end, which came after all the others.
    return sorted(owing, key=lambda owed: owed[1].of(RUN)[-1].status != STARTED)


def fold(records: Iterable[Record]) -> HistoriesByPrefix:
    histories_by_prefix: HistoriesByPrefix = defaultdict(dict)
    for record in records:
        name = record.path.rpartition(".")[2]
        history = add(histories_by_prefix[record.path.removesuffix(name)], name, record)
        if type(record.arguments) is Unread:
            with suppress(AttributeError):
                del history.arguments
        elif record.arguments:
            history.arguments |= codec.loads(record.arguments)
    return histories_by_prefix


def add(histories: dict[str, History], name: str, record: Record) -> History:
    """Keeps `histories` in the order that their steps last ran, which rollback reverses."""
    history = histories.get(name) or History()
    if record.action == RUN:
        histories.pop(name, None)
    histories[name] = history
    history.records.append(record)
    return history
