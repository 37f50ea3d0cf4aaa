"""Deletes one run on a person's word."""

from uuid import UUID

from django.db.models import Subquery

from django_reactor.client import operations
from django_reactor.models import Execution
from django_reactor.state import rules
from django_reactor.statuses import FINISHED, Kind
from django_reactor.storage.db import database
from django_reactor.storage.finding import backfill
from django_reactor.storage.runs import retention


def objection(run: Execution) -> rules.Objection | None:
    over = rules.is_over(run)
    # Both in one query, since a run's page asks.
    own = retention.deletable().filter(id=run.id)
    unindexed = list(own.values_list(Subquery(backfill.next_in_line()), flat=True)) if over else []
    deletable = bool(unindexed)
    units = Execution.objects.filter(parent_id=run.id, kind=Kind.UNIT)
    unsettled = units.exclude(status__in=FINISHED, rollback_failed=False)
    if over and not deletable and unsettled.exists():
        return rules.Objection.UNIT_OUTSTANDING
    if any(unindexed):
        return rules.Objection.NOT_INDEXED
    return rules.why_not_deleted(
        run, referred_to=over and retention.is_needed(run.id), deletable=deletable
    )


def delete(run_id: UUID, stamp: str) -> bool:
    """False if it is kept, since something has come to need it."""

    def remove() -> bool:
        operations.locked(run_id, stamp)
        return bool(retention.delete(Execution.objects.filter(id=run_id)))

    return database.transact(remove)
