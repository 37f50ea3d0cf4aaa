"""Makes the row of a run, and inserts one that does not begin with a step in this process."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from django.db.models.base import ModelState

from django_reactor.state.holders import Demand, Holder
from django_reactor.statuses import Kind
from django_reactor.storage.db import database, tables
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.journal import commits, references
from django_reactor.storage.journal.unwinding import KeyTaken
from django_reactor.storage.limits import holds
from django_reactor.storage.queueing import announcements

if TYPE_CHECKING:
    from django_reactor.models import Execution


def unsaved(columns: dict[str, Any]) -> "Execution":
    """Filled in as unpickling would, since the constructor costs as much as a step."""
    constants, factories = _defaults()
    made = {name: factory() for name, factory in factories.items()}
    run = object.__new__(tables.Execution)
    run.__dict__ = {"_state": ModelState(), **constants, **made, **columns}
    return run


@cache
def _defaults() -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    fields = tables.Execution._meta.concrete_fields
    factories = {x.attname: x.default for x in fields if x.has_default() and callable(x.default)}
    return {x.attname: x.get_default() for x in fields}, factories


def insert(
    run: "Execution",
    line_demands: Sequence[Demand],
    expected: Sequence[expectations.Expected] = (),
) -> None:
    """Insert `run`, with its place in each ordered line. Its `due_at` counts from now."""
    run.has_holds, run.has_side_rows = bool(line_demands), bool(expected)
    referred_to = references.of_new_run(run)
    writer = commits.Writer(run)

    def attempt() -> None:
        with (
            database.write_transaction()
            if line_demands or expected or referred_to
            else nullcontext()
        ):
            inserted = writer.write(commits.Commit()) is not None
            # It may have met itself: a first try that was committed, and not acknowledged.
            if not inserted and not tables.Execution.objects.filter(id=run.id).exists():
                raise KeyTaken
            if line_demands:
                holds.take(Holder(run.id, None, ""), line_demands)
            if expected:
                expectations.write(run.id, expected)
            if referred_to:
                gone = references.keep(run.id, referred_to)
                # A unit is handed all that its parent has, whether it reads that or not.
                if run.kind == Kind.RUN:
                    references.refuse_gone(gone, run.inputs, "inputs")

    database.persistently(attempt, patience=0)
    run._state.adding, run._state.db = False, writer.database.alias
    announcements.status_changed(run, "")
    if run.due_at == 0:
        announcements.now_due(run)
