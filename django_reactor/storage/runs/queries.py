"""Questions about a run that its row alone does not answer."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from django_reactor import codec
from django_reactor.definition import paths
from django_reactor.definition.durations import moment_at
from django_reactor.state import rules
from django_reactor.state.record import Record, flights_in
from django_reactor.statuses import Kind, Status, StepStatus
from django_reactor.storage.db import database, tables
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.limits import grants, holds

if TYPE_CHECKING:
    from django_reactor.models import Execution, StepRecord

_ATTEMPT = ("path", "action", "status", "attempt", "started_at", "finished_at")


def records(run_id: UUID) -> "QuerySet[StepRecord]":
    return tables.StepRecord.objects.filter(execution_id=run_id).order_by("id")


def succeeded_paths(run_id: UUID) -> Iterable[str]:
    return _successes(run_id).values_list("path", flat=True)


def chosen_cases(run_id: UUID) -> dict[str, str]:
    """By the path of each switch, its case as an outline spells it."""
    chosen = records(run_id).filter(action="run", kind="switch", status=StepStatus.STARTED)
    return {path: paths.case(codec.loads(x)) for path, x in chosen.values_list("path", "value")}


def forward_records(run_id: UUID) -> Iterable[tuple[str, str, int, str]]:
    """The path, status, attempt and hooks of each."""
    return records(run_id).filter(action="run").values_list("path", "status", "attempt", "hooks")


def results(run_id: UUID) -> dict[str, codec.Tree]:
    top_level = (
        _successes(run_id)
        .filter(element=None)
        .exclude(path__contains=".")
        .values_list("path", "value")
    )
    return {name: codec.loads(value) for name, value in top_level}


def attempts(run_id: UUID) -> list[tuple[Any, ...]]:
    ended = list(records(run_id).filter(attempt__gt=0).values_list(*_ATTEMPT))
    return ended + [
        tuple(getattr(record, name) for name in _ATTEMPT) for record in in_flight(run_id)
    ]


def in_flight(run_id: UUID) -> list[Record]:
    """What the run's executor, and each of its lanes, is running now."""
    executions = tables.Execution.objects.filter(Q(id=run_id) | Q(parent_id=run_id, kind=Kind.LANE))
    return [x for text in executions.values_list("current", flat=True) for x in flights_in(text)]


def pending_paths(run: "Execution") -> list[str]:
    if not run.has_side_rows or rules.rollback_has_begun(run):
        return []
    return interrupts.pending_paths(run.id)


def obstacle(run: "Execution") -> str | None:
    """Why an unfinished run is not running."""
    if run.has_holds and (
        hold := holds.of_run(run.id).filter(state=grants.WAITING).first(order_by="id")
    ):
        return grants.describe(hold)
    now = database.now()
    if run.lease_until and run.lease_until < now:
        return f"a takeover: its process, on {run.owner}, has stopped answering"
    if run.due_at and run.due_at > now and not run.stranded_at:
        moment = local_moment(run.due_at).isoformat(" ", "seconds")
        return f"{run.waiting_for or 'its delay to end'}, until {moment}"
    if run.due_at and not run.stranded_at:
        return f"a worker on the queue {run.queue!r}"
    if run.status == Status.ABORTED and not run.waiting_for:
        return "someone to undo or recover it, since its caller ended"
    return run.waiting_for or None


def local_moment(epoch_seconds: float) -> datetime:
    """A timer in the zone in which the site shows its other times."""
    moment = moment_at(epoch_seconds)
    return timezone.localtime(moment) if settings.USE_TZ else timezone.make_naive(moment)


def _successes(run_id: UUID) -> "QuerySet[StepRecord]":
    return records(run_id).filter(
        action="run", status__in=(StepStatus.COMPLETED, StepStatus.SKIPPED)
    )
