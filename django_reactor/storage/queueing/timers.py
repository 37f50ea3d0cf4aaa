"""Ends a run's sleeps, snoozes and retry delays ahead of their time."""

from uuid import UUID

from django.db.models import Q

from django_reactor.statuses import StepStatus
from django_reactor.storage.db import database, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.queueing import requests

#: The timeout of an interrupt, or of a wait for a limit, is not one of these.
_TIMERS = Q(status__in=(StepStatus.SNOOZED, StepStatus.FAILED)) | (
    Q(status=StepStatus.STARTED) & ~Q(kind="interrupt")
)
#: An executor's clock lags a little behind the database's.
_LAG = 1.0


def end_now(run_id: UUID) -> None:
    """The run's row is locked."""
    records, now = tables.StepRecord.objects, database.now()
    ahead = records.filter(_TIMERS, execution_id=run_id, wake_at__gt=now)
    found = list(ahead.values_list("id", "element_id"))
    for some in chunks(found):
        records.filter(id__in=[pk for pk, _ in some]).update(wake_at=now - _LAG)
        requests.wake_many_elements({element for _, element in some if element})
    if found:
        requests.wake(run_id, None)
