"""Flags on a run's row that its lanes may have to set too."""

from functools import partial

from django_reactor.storage import tables
from django_reactor.storage.journal import Journal


def rollback_failed(journal: Journal) -> None:
    if journal.execution.id == journal.run_id:
        journal.set(rollback_failed=True)
    else:
        run = tables.Execution.objects.filter(id=journal.run_id)
        journal.defer(partial(run.update, rollback_failed=True))


def has_side_rows(journal: Journal) -> None:
    """A run with lanes has it set already, so a lane's own row will do."""
    if not journal.execution.has_side_rows:
        journal.set(has_side_rows=True)
