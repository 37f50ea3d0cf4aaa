"""Indexes the runs that an older release wrote, a few at a time and the newest first."""

import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from django.db import Error, connections
from django.db.models import QuerySet

from django_reactor import codec, tenants
from django_reactor.definition import registry
from django_reactor.statuses import Kind
from django_reactor.storage.db import database, subjects, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.runs import about
from django_reactor.surroundings import Surroundings

if TYPE_CHECKING:
    from django_reactor.models import Execution

logger = logging.getLogger("django_reactor")

PAGE_SIZE = 200
_COLUMNS = ("kind", "reactor", "key", "inputs", "setup", "surroundings")


def is_behind() -> bool:
    return bool(_waiting().values("id")[:1])


def before_a_search() -> None:
    """So that the runs of a process which has yet to be replaced are found at once."""
    # A transaction would keep these rows from their executors, and a tenant has its own tables.
    if not any(map(database.in_transaction, connections.all())) and not tenants.visible():
        with suppress(Error):  # This process may be allowed only to read.
            advance()


def advance() -> int:
    """Index one page, and say how many runs that was. It calls the user's code."""
    page = _waiting().values_list("id", flat=True)[:PAGE_SIZE]
    # Inputs can be large, so a few at a time. A cursor would not outlast PgBouncer's transaction.
    runs = tables.Execution.objects.only(*_COLUMNS)
    rows = {run.id: _rows_of(run) for few in chunks(page, 20) for run in runs.filter(id__in=few)}

    def store() -> int:
        own = database.connection().features.has_select_for_no_key_update
        free = tables.Execution.objects.select_for_update(skip_locked=True, no_key=own)
        ids = [x for x, waits in free.filter(id__in=rows).values_list("id", "unindexed") if waits]
        subjects.insert([row for run_id in ids for row in rows[run_id]])
        return tables.Execution.objects.filter(id__in=ids).update(unindexed=False)

    return database.transact(store) if rows else 0


def _waiting() -> "QuerySet[Execution]":
    return tables.Execution.objects.filter(unindexed__in=[True]).order_by("-id")


def _rows_of(run: "Execution") -> list[subjects.Row]:
    if run.kind == Kind.LANE:
        return []
    inputs = codec.loads(run.inputs or "{}")
    found = about.of_inputs(inputs, may_name_replicas=True)
    try:
        if not run.setup and (plan := registry.get_plan(run.reactor)).meta.about:
            found += Surroundings(run.surroundings).call(partial(about.declared, plan, inputs))
    except database.TRANSIENT:
        if any(map(database.is_broken, connections.all(initialized_only=True))):
            raise
    except Exception as error:  # Its rows, or its reactor, may be long gone.
        logger.debug("Run %s is indexed without Meta.about: %s.", run.id, type(error).__name__)
    return subjects.rows_for(run, found)
