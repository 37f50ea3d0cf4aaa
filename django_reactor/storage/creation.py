"""Inserts a run that does not begin with a step in this process."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from django_reactor.storage import announcements, database, holds, statements, tables
from django_reactor.storage.journal import KeyTaken

if TYPE_CHECKING:
    from django_reactor.models import Execution


def insert(run: "Execution", tickets: Sequence[holds.Claim]) -> None:
    """Insert `run`, with its place in each ordered line. Its `due_at` counts from now."""
    run.has_holds = bool(tickets)
    writer = statements.Writer(database.connection(), run)

    def attempt() -> None:
        with database.write_transaction() if tickets else nullcontext():
            inserted = writer.write(statements.Commit()) is not None
            # It may have met itself: a first try that was committed, and not acknowledged.
            if not inserted and not tables.Execution.objects.filter(id=run.id).exists():
                raise KeyTaken
            if tickets:
                holds.take(holds.Holder(run.id, None, ""), tickets)

    database.persistently(attempt, patience=0)
    run._state.adding, run._state.db = False, writer.database.alias
    announcements.status_changed(run, "")
    if run.due_at == 0:
        announcements.now_due(run)
