"""How others reach an execution: they ask, and its executor acts.

Call these inside a write transaction. Whatever touches a run's lanes, maps, elements or
interrupts locks the run's row first, so that such changes take turns and cannot deadlock.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db.models import Q

from django_reactor.statuses import DECISIONS, FINISHED, Request, Status
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.database import CLOCK, Now, connection
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.queueing import announcements

if TYPE_CHECKING:
    from django_reactor.models import Execution, Map

LARGE_COLUMNS = ("inputs", "value", "outline", "setup", "current", "failure", "termination")
#: An element that a lane is working on is woken too, or it would park and miss the news.
_IN_PLAY = Q(lane__isnull=False) | Q(parked__in=(Status.WAITING, Status.PAUSED))


def row(execution_id: UUID) -> "Rows[Execution]":
    return Rows(tables.Execution).filter(id=execution_id)


def lock(run_id: UUID, *, whole: bool = False) -> "Execution | None":
    return row(run_id).first(lock=True, defer=() if whole else LARGE_COLUMNS)


def try_lock(run_id: UUID) -> bool:
    """For whoever must not wait behind another's transaction."""
    rows = tables.Execution.objects.filter(id=run_id).select_for_update(skip_locked=True)
    return bool(rows.values_list("id"))


def read(execution_id: UUID) -> "Execution":
    return row(execution_id).get()


def write_ahead(run_id: UUID, columns: dict[str, Any]) -> None:
    """For its own executor, so that the rest of the transaction can read them."""
    row(run_id).update(**columns)


def has_a_parent(run_id: UUID) -> bool:
    return row(run_id).exclude(parent_id=None).exists()


def reason(run_id: UUID) -> str:
    """What came with a request to halt or block."""
    return tables.Execution.objects.values_list("reason", flat=True).get(id=run_id)


def standing(ids: Sequence[UUID]) -> dict[UUID, tuple[UUID | None, bool]]:
    """The token of each, and whether it is asked to stop or has turned back."""
    rows = Rows(tables.Execution).filter(id=(*ids,)).values("id", "token", "requests", "ending")
    return {pk: (token, bool(asked & DECISIONS or ending)) for pk, token, asked, ending in rows}


def change(execution: "Execution", **columns: Any) -> None:
    """Update a row that this transaction has locked. A lease or a timer counts from now."""
    row(execution.id).update(**columns)
    previous = execution.status
    execution.__dict__.update(columns)
    if execution.status != previous:
        announcements.status_changed(execution, previous)


def ask(execution: "Execution", request: int, **columns: Any) -> None:
    """Leave a request for the executor of a locked row. If it has none, a worker will be next."""
    if execution.token:
        change(execution, requests=execution.requests | int(request), **columns)
        if execution.in_caller:
            announcements.notify_waiters(execution)
    else:
        if columns:
            change(execution, **columns)
        execution.requests |= int(request) & ~int(Request.WAKE)
        _make_due(execution.id, execution.requests)
        announcements.now_due(execution)


def wake(run_id: UUID, element_id: int | None) -> None:
    """Have a run, and its element, look again at what they wait for."""
    if run := lock(run_id):
        wake_locked(run, element_id)


def wake_locked(run: "Execution", element_id: int | None) -> None:
    wake_elements(element_id)
    # Not one that is queued: it may have been started with a delay.
    waits_to_undo_a_part = run.status in FINISHED and run.due_at is not None
    if run.token or waits_to_undo_a_part or run.status in (Status.WAITING, Status.ROLLING_BACK):
        ask(run, Request.WAKE)


def wake_reader(run_id: UUID) -> None:
    """If this run is an async unit, wake the run that started it."""
    unit = tables.Execution.objects.filter(id=run_id, parent__isnull=False)
    for parent_id, element_id in unit.values_list("parent_id", "parent_element_id"):
        wake(parent_id, element_id)


def wake_elements(element_id: int | None) -> list["Map"]:
    """Make an element due, and those that it is nested in. Returns their maps."""
    maps = []
    while element_id is not None:
        element = tables.ElementOutcome.objects.filter(id=element_id)
        element.filter(_IN_PLAY).update(due_at=Now())
        maps.append(tables.Map.objects.get(id=element.values_list("map_id").get()[0]))
        element_id = maps[-1].parent_element_id
    return maps


def wake_many_elements(ids: set[int]) -> None:
    """The same, with two statements for each level of nesting."""
    while ids:
        elements = tables.ElementOutcome.objects.filter(id__in=ids)
        elements.filter(_IN_PLAY).update(due_at=Now())
        ids = set(filter(None, elements.values_list("map__parent_element_id", flat=True)))


def _make_due(execution_id: UUID, requests: int) -> None:
    """One that is due already keeps its place in the queue."""
    now = CLOCK[connection().vendor]
    sql.write(
        f"UPDATE {sql.EXECUTIONS} SET requests = %s, "
        f"due_at = CASE WHEN due_at < {now} THEN due_at ELSE {now} END WHERE id = %s",
        [requests, execution_id],
    )
