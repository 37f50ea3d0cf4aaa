"""Notes what an older release's runs are about and refer to, a few at a time, the newest first."""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import Error, connections
from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from django_reactor import codec, tenants
from django_reactor.definition import registry
from django_reactor.statuses import Kind
from django_reactor.storage.db import database, subjects, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.finding import about
from django_reactor.storage.journal import references
from django_reactor.surroundings import Surroundings

if TYPE_CHECKING:
    from django_reactor.models import Execution

logger = logging.getLogger("django_reactor")

PAGE_SIZE = 200
_COLUMNS = ("kind", "reactor", "key", "inputs", "setup", "surroundings")
#: Values can be large, so only a few are held at once.
_FEW = 20


def is_behind() -> bool:
    return bool(next_in_line())


def next_in_line() -> "QuerySet[Any]":
    """The id of one run that is yet to be indexed, if there is any."""
    return _waiting().values("id")[:1]


def before_a_search() -> None:
    """So that the runs of a process which has yet to be replaced are found at once."""
    # A transaction would keep these rows from their executors, and a tenant has its own tables.
    if not any(map(database.in_transaction, connections.all())) and not tenants.visible():
        with suppress(Error):  # This process may be allowed only to read.
            advance()


def advance() -> int:
    """Index one page, and say how many runs that was. It calls the user's code."""
    page = _waiting().values_list("id", flat=True)[:PAGE_SIZE]
    # Not with a cursor, which would not outlast PgBouncer's transaction.
    runs = tables.Execution.objects.only(*_COLUMNS)
    rows = {run.id: _rows_of(run) for few in chunks(page, _FEW) for run in runs.filter(id__in=few)}
    # On its own: it may wait for the runs referred to, which it must not do with these locked.
    if rows and (referred_to := _referred_to_by([*rows])):
        database.transact(partial(references.keep_all, referred_to))

    def store() -> int:
        own = database.connection().features.has_select_for_no_key_update
        free = tables.Execution.objects.select_for_update(skip_locked=True, no_key=own)
        ids = [x for x, waits in free.filter(id__in=rows).values_list("id", "unindexed") if waits]
        subjects.insert([row for run_id in ids for row in rows[run_id]])
        return tables.Execution.objects.filter(id__in=ids).update(unindexed=False)

    return database.transact(store) if rows else 0


def _waiting() -> "QuerySet[Execution]":
    # Not a parameter: a prepared plan could not use the partial index, and would read every run.
    return tables.Execution.objects.filter(Q(unindexed__in=[RawSQL("TRUE", ())])).order_by("-id")


def _referred_to_by(ids: Collection[UUID]) -> dict[UUID, set[UUID]]:
    """The ids of the runs and maps in each one's values."""
    places: list[tuple[QuerySet[Any], str, str]] = [
        (tables.Execution.objects.exclude(kind=Kind.LANE), "id", "inputs setup current failure"),
        (tables.StepRecord.objects.all(), "execution_id", "arguments value failure"),
        (tables.ElementOutcome.objects.all(), "execution_id", "item failure"),
        (tables.Interrupt.objects.all(), "execution_id", "payload"),
    ]
    found: defaultdict[UUID, set[UUID]] = defaultdict(set)
    for rows, owner, names in places:
        columns = names.split()
        tests = [(f"{name}__contains", word) for name in columns for word in ("handle", "sealed")]
        likely = rows.filter(Q(*tests, _connector=Q.OR), **{f"{owner}__in": ids})
        for few in chunks(likely.values_list("pk", flat=True), _FEW):
            for run_id, *texts in rows.filter(pk__in=few).values_list(owner, *columns):
                if targets := references.found_in("".join(texts)):
                    found[run_id] |= targets
    return found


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
