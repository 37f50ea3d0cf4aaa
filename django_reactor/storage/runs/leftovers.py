"""Rows of runs that an older release has pruned, which knew nothing of these tables."""

from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from django_reactor.storage.db import tables
from django_reactor.storage.db.database import write_transaction
from django_reactor.storage.finding.listing import FIRST_ID, id_at

PAGE_SIZE = 500


def delete(older_than: float) -> None:
    """After pruning, since it reads the rows of all the runs that began so long ago."""
    end = id_at((timezone.now() - timedelta(seconds=older_than)).timestamp(), FIRST_ID)
    for table in (tables.Subject, tables.ProgressReport):
        owners = table.objects.filter(execution_id__lt=end).order_by("execution_id")
        rest = owners
        while page := list(rest.values_list("execution_id", flat=True)[:PAGE_SIZE]):
            if gone := _gone(set(page)):
                with write_transaction():
                    table.objects.filter(execution_id__in=gone).delete()
            rest = owners.filter(execution_id__gt=page[-1])


def _gone(ids: set[UUID]) -> set[UUID]:
    return ids.difference(tables.Execution.objects.filter(id__in=ids).values_list("id", flat=True))
