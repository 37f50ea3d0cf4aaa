"""Flags on a run's row, which its lanes may have to set too."""

from functools import partial
from typing import Literal

from django_reactor.storage import tables
from django_reactor.storage.journal import Journal


def mark(journal: Journal, flag: Literal["rollback_failed", "has_holds", "has_side_rows"]) -> None:
    if getattr(journal.execution, flag):
        return
    if journal.execution.id != journal.run_id:
        run = tables.Execution.objects.filter(id=journal.run_id)
        journal.defer(partial(run.update, **{flag: True}))
    journal.set(**{flag: True})
