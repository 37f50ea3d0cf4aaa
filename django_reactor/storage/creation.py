"""Inserts a run that does not begin with a step in this process."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from django_reactor.storage import announcements, database, holds, statements
from django_reactor.storage.journal import KeyTaken

if TYPE_CHECKING:
    from django_reactor.models import Execution


def insert(run: "Execution", tickets: Sequence[holds.Claim]) -> None:
    """Insert `run`, with its place in each ordered line. Its `due_at` counts from now."""
    run._state.adding = True  # Also when an earlier try was rolled back.
    if not tickets:
        _insert_row(run)
        return
    run.has_holds = True
    with database.write_transaction():
        _insert_row(run)
        holds.take(holds.Holder(run.id, None, ""), tickets)


def _insert_row(run: "Execution") -> None:
    connection = database.connection()
    if statements.write(connection, run, statements.Commit()) is None:
        raise KeyTaken
    run._state.adding, run._state.db = False, connection.alias
    announcements.status_changed(run, "")
    if run.due_at == 0:
        announcements.now_due(run)
