"""Reads a run's records back."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

from django_reactor.state import snoozes
from django_reactor.state.record import COLUMNS, Record
from django_reactor.statuses import StepStatus
from django_reactor.storage.db import tables
from django_reactor.storage.db.lookups import Rows


def of_run(run_id: UUID) -> list[Record]:
    """Oldest first, without those of map elements."""
    records = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=None)
    return [Record(*row) for row in records.values(*COLUMNS, order_by="id")]


def of_elements(run_id: UUID, element_ids: Collection[int]) -> dict[int, list[Record]]:
    found = defaultdict(list)
    if element_ids:
        records = Rows(tables.StepRecord).filter(execution_id=run_id)
        first, last = min(element_ids), max(element_ids)
        if last - first + 1 == len(element_ids):  # The usual case, and two parameters for hundreds.
            records = records.filter(element_id__gte=first, element_id__lte=last)
        else:
            records = records.filter(element_id=(*element_ids,))
        # Sorted here, so that the planner is never tempted to walk the primary key.
        for _, *row in sorted(records.values("id", *COLUMNS)):
            found[row[0]].append(Record(*row))
    return found


def timers(run_id: UUID, element_id: int | None) -> Sequence[Any]:
    """The path, status, attempt, start and timer of each record that has a timer, oldest first."""
    own = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=element_id)
    timed = own.exclude(wake_at=None).exclude(status=StepStatus.WAITING.value)
    return timed.values("path", "status", "attempt", "started_at", "wake_at", order_by="id")


def outcome_of(run_id: UUID, attempt: Record) -> str | None:
    """The status with which this very attempt is recorded, if it is."""
    names = ("element_id", "path", "action", "attempt")
    records = Rows(tables.StepRecord).filter(
        execution_id=run_id, **{name: getattr(attempt, name) for name in names}
    )
    found = records.values("status", "started_at")
    return next((status for status, began in found if attempt.ended_in(status, began)), None)


def drop_superseded(run_id: UUID, snooze: Record) -> None:
    """Remove what a step's latest snooze stands for, whether that is inserted yet or not."""
    rows = Rows(tables.StepRecord)
    own = rows.filter(execution_id=run_id, element_id=snooze.element_id, path=snooze.path)
    ids = tuple(
        pk
        for pk, path, status, value in own.values("id", "path", "status", "value")
        # MySQL ignores case.
        if path == snooze.path and snoozes.is_superseded(status, value, snooze)
    )
    if ids:
        rows.filter(id=ids).delete()
