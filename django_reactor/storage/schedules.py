"""Decides whether a tick starts a run. The run and the note of its tick are one commit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from uuid import UUID

from django_reactor.definition.timetable import Entry
from django_reactor.errors import InvalidState
from django_reactor.statuses import FINISHED
from django_reactor.storage.db import database, tables
from django_reactor.storage.db.digests import digest

if TYPE_CHECKING:
    from django_reactor.models import Schedule

_TICKS_KEPT = 32


def id_of(entry: Entry) -> UUID:
    return digest(entry.plan.name, entry.key)


@dataclass(frozen=True, slots=True)
class State:
    """A schedule's rows: its own, and those that it has in other versions of the code."""

    own: "Schedule"
    versions: "list[Schedule]"

    @classmethod
    def read(cls, entry: Entry) -> Self:
        rows = list(tables.Schedule.objects.filter(reactor=entry.plan.name))
        own = next((row for row in rows if row.key == entry.key), None) or _new_row(entry)
        return cls(own, [own, *(row for row in rows if _is_a_version_of(entry, row))])

    @property
    def paused(self) -> bool:
        return any(row.paused for row in self.versions)

    @property
    def latest(self) -> "Schedule":
        """The row that has the last run."""
        return max(self.versions, key=lambda row: row.last_started_at or 0)

    def is_open(self, tick: float) -> bool:
        is_spent = any(tick <= row.closed_until or tick in row.ticks for row in self.versions)
        return not is_spent and not self.paused

    def obstacle(self, entry: Entry) -> UUID | None:
        """The unfinished run beside which no other may start."""
        if entry.schedule.overlap or (last := self.latest.last_run) is None:
            return None
        unfinished = tables.Execution.objects.filter(id=last).exclude(status__in=FINISHED)
        return last if unfinished.exists() else None


@dataclass(frozen=True, slots=True)
class Firing:
    """With neither, the tick was not this caller's to decide."""

    started: UUID | None = None
    skipped_for: UUID | None = None


def enrol(entries: Sequence[Entry]) -> list[float]:
    """As a worker starts. Gives the moment after which each one's ticks count."""
    rows, ids = tables.Schedule.objects, [id_of(entry) for entry in entries]
    # Should the deploy be rolled back, these are new again, and have missed nothing.
    if dropped := set(rows.exclude(since=None).values_list("id", flat=True)).difference(ids):
        for row_id in dropped:
            with database.lone_statement():
                rows.filter(id=row_id).update(since=None)
    known = rows.in_bulk(ids)
    return [_enrolled(entry, known.get(id_of(entry))) for entry in entries]


def fire(entry: Entry, tick: float, start: Callable[[], UUID]) -> Firing:
    with _locked(entry) as state:
        if not state.is_open(tick):
            return Firing()
        _spend(state.own, tick)
        if obstacle := state.obstacle(entry):
            return Firing(skipped_for=obstacle)
        return Firing(started=_note(state.own, start()))


def give_up(entry: Entry, tick: float) -> bool:
    """So that code with a longer `within` does not start it. Says whether it was still open."""
    with _locked(entry) as state:
        if is_open := state.is_open(tick):
            _spend(state.own, tick)
        return is_open


def enrol_again(entry: Entry, since: float) -> None:
    """Once the worker that lacked it has gone: that was a straggler, and no rollback."""
    with _locked(entry) as state:
        state.own.since = state.own.since or since


def start_now(entry: Entry, start: Callable[[], UUID]) -> UUID:
    with _locked(entry) as state:
        if obstacle := state.obstacle(entry):
            raise InvalidState(
                f"The last run of the schedule {entry.name}, {obstacle}, is unfinished, and the "
                "schedule allows no overlap. Let that run end, or halt or undo it."
            )
        return _note(state.own, start())


def set_paused(entry: Entry, paused: bool) -> None:
    with _locked(entry) as state:
        if state.paused and not paused:
            state.own.closed_until = database.now()
        state.own.paused = paused
        others = [row.id for row in state.versions[1:]]
        tables.Schedule.objects.filter(id__in=others).update(paused=paused)


@contextmanager
def _locked(entry: Entry) -> Iterator[State]:
    """Locks all of the reactor's rows, so that old and new code take turns. Saves its own."""
    rows = tables.Schedule.objects
    if not rows.filter(id=id_of(entry)).exists():
        with database.lone_statement():
            rows.bulk_create([_new_row(entry)], ignore_conflicts=True)
    with database.write_transaction():
        list(rows.filter(reactor=entry.plan.name).select_for_update().order_by("id").values("id"))
        # Read apart, since a statement that waits for a lock misses rows that are added meanwhile.
        yield (state := State.read(entry))
        state.own.save(using=rows.all().db, force_update=True)


def _enrolled(entry: Entry, row: "Schedule | None") -> float:
    if row and row.since is not None and row.lineup == list(entry.lineup):
        return row.since
    with _locked(entry) as state:
        since = state.own.since = state.own.since or database.now()
        state.own.lineup, state.own.paused = list(entry.lineup), state.paused
    return since


def _new_row(entry: Entry) -> "Schedule":
    return tables.Schedule(
        id=id_of(entry), reactor=entry.plan.name, key=entry.key, lineup=list(entry.lineup)
    )


def _is_a_version_of(entry: Entry, row: "Schedule") -> bool:
    """The schedules that only one of two versions has are paired off, in order."""
    ours = [key for key in entry.lineup if key not in row.lineup]
    theirs = [key for key in row.lineup if key not in entry.lineup]
    return (entry.key, row.key) in zip(ours, theirs, strict=False)


def _spend(row: "Schedule", tick: float) -> None:
    row.ticks = sorted([*row.ticks, tick])
    if len(row.ticks) > _TICKS_KEPT:
        row.closed_until = max(row.closed_until, row.ticks.pop(0))


def _note(row: "Schedule", run_id: UUID) -> UUID:
    row.last_run, row.last_started_at = run_id, database.now()
    return run_id
