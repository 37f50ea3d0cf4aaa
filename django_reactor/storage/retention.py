"""Deletes finished runs, a few at a time."""

from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from django_reactor.statuses import FINISHED, Kind
from django_reactor.storage import holds, tables
from django_reactor.storage.database import Now, write_transaction

if TYPE_CHECKING:
    from django_reactor.models import Execution

BATCH_SIZE = 100


def deletable() -> "QuerySet[Execution]":
    """The runs that nothing needs any more, whatever their age."""
    live_marks = tables.Hold.objects.filter(execution=OuterRef("id"), keep_until__gt=Now())
    units = tables.Execution.objects.filter(parent=OuterRef("id"), kind=Kind.UNIT)
    return tables.Execution.objects.filter(
        ~Exists(live_marks),
        # Its async units may have been given one of its maps to read.
        ~Exists(units.exclude(status__in=FINISHED, rollback_failed=False)),
        # A step of its parent may yet read an async unit, so it outlives that run.
        Q(parent=None),
        status__in=FINISHED,
        rollback_failed=False,
        token=None,
        due_at=None,
    )


def prune(older_than: float, batches: int | None = None) -> int:
    """Delete the runs that finished more than `older_than` seconds ago, and count them."""
    cutoff = timezone.now() - timedelta(seconds=older_than)
    old = deletable().filter(finished_at__lt=cutoff)
    # Ids begin with the time of creation, which lets the index skip every younger run.
    first_young_id = UUID(int=max(0, int(cutoff.timestamp() * 1000) + 1) << 80)
    deleted = 0
    for _ in range(batches) if batches is not None else count():
        pages = (old.filter(status=s, id__lt=first_young_id).order_by("id") for s in FINISHED)
        ids = [
            run_id for page in pages for run_id in page.values_list("id", flat=True)[:BATCH_SIZE]
        ]
        if not (gone := delete(old.filter(id__in=ids))):
            break
        deleted += gone
    return deleted


def delete(runs: "QuerySet[Execution]") -> int:
    """Delete those of `runs` that are deletable, with all their records, and count them."""
    chosen = deletable().filter(id__in=list(runs.values_list("id", flat=True)))
    with write_transaction():
        # Locked and looked at again, since an undo may have been asked for meanwhile.
        ids = list(chosen.select_for_update(skip_locked=True).values_list("id", flat=True))
        holds.release(holds.of_run(*ids), periods="free")
        tables.Execution.objects.filter(parent_id__in=ids, kind=Kind.LANE).delete()
        tables.Execution.objects.filter(id__in=ids).only("id").delete()
    return len(ids)
