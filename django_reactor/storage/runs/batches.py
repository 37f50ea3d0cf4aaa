"""Inserts many runs in one transaction, with a few statements for each thousand."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db import IntegrityError, transaction

from django_reactor import events, notifiers
from django_reactor.notifiers.base import MAX_WAITING
from django_reactor.state.holders import Demand
from django_reactor.storage.db import database, sql, subjects, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.journal import references
from django_reactor.storage.limits import grants
from django_reactor.storage.queueing import announcements
from django_reactor.storage.runs import bulk_rows

if TYPE_CHECKING:
    from django_reactor.models import Execution

_AT_ONCE = 1000


class Newcomer(NamedTuple):
    """An unsaved run, whose `due_at` counts from now, and what is stored with it."""

    run: "Execution"
    line_demands: Sequence[Demand]
    expected: Sequence[expectations.Expected]


#: Is given a new run, and the stored one that has its key. If it raises, nothing is inserted.
OnDuplicate = Callable[["Execution", "Execution"], object]


def insert(newcomers: Sequence[Newcomer], on_duplicate: OnDuplicate) -> None:
    """All of those whose keys are new, or none. No two of them have the same key."""
    inserted: list[Newcomer] = []
    tries = count()

    def attempt() -> None:
        with database.write_transaction():
            # The last try may have been committed, and not acknowledged.
            if next(tries) and inserted and _stored(id=inserted[0].run.id).exists():
                return
            inserted.clear()
            for page in _pages(newcomers):
                inserted.extend(_insert_page(page, on_duplicate))
            _join_lines(inserted)
            expectations.write_first((x.run.id, x.expected) for x in inserted if x.expected)
            _keep_references(inserted)

    database.persistently(attempt, patience=0)
    _announce([x.run for x in inserted])


def without_duplicates(newcomers: Sequence[Newcomer], on_duplicate: OnDuplicate) -> list[Newcomer]:
    keyed = {x.run.key_digest: x.run for x in newcomers if x.run.key_digest}
    taken = set()
    for digests in chunks(keyed):
        for first in _stored(key_digest=digests).objects():
            on_duplicate(keyed[first.key_digest], first)  # type: ignore[index]
            taken.add(first.key_digest)
    return [x for x in newcomers if x.run.key_digest not in taken]


def _stored(**columns: object) -> "Rows[Execution]":
    return Rows(tables.Execution).filter(**columns)


def _pages(newcomers: Sequence[Newcomer]) -> Iterator[Sequence[Newcomer]]:
    for chunk in chunks(newcomers, _AT_ONCE):
        longest = max(len(x.run.inputs) for x in chunk)
        yield from chunks(chunk, max(1, sql.MOST_TEXT // longest))


def _insert_page(page: Sequence[Newcomer], on_duplicate: OnDuplicate) -> Sequence[Newcomer]:
    """Keys are looked up only once one has turned out to be taken, as it may be at any moment."""
    has_keys = any(x.run.key_digest for x in page)
    while page:
        try:
            with transaction.atomic(database.connection().alias) if has_keys else nullcontext():
                bulk_rows.insert([x.run.__dict__ for x in page])
            break
        except IntegrityError:
            if not has_keys or len(rest := without_duplicates(page, on_duplicate)) == len(page):
                raise
            page = rest
    subjects.insert([row for x in page for row in subjects.attached(x.run)])
    return page


def _join_lines(newcomers: Sequence[Newcomer]) -> None:
    """As `grants.join` would for each. An ordered lock has one holder, so the rest wait."""
    held = set()
    for digests in chunks(sorted({d.digest for x in newcomers for d in x.line_demands})):
        grants.lock_keys(digests)
        held |= {x for (x,) in grants.rows(digest=digests, state=grants.HELD).values("digest")}

    def holds() -> Iterator[Any]:
        for run, demands, _ in newcomers:
            for digest, demand in {x.digest: x for x in demands}.items():
                state = grants.WAITING if digest in held else grants.HELD
                held.add(digest)
                columns = {name: getattr(demand, name) for name in Demand.__slots__}
                yield tables.Hold(execution_id=run.id, path="", state=state, **columns)

    for chunk in chunks(holds(), _AT_ONCE):
        tables.Hold.objects.bulk_create(chunk)


def _keep_references(newcomers: Sequence[Newcomer]) -> None:
    referring = {x.run: ids for x in newcomers if (ids := references.of_new_run(x.run))}
    if gone := references.keep_all({run.id: ids for run, ids in referring.items()}):
        for run in referring:
            references.refuse_gone(gone, run.inputs, "inputs")


def _announce(runs: "list[Execution]") -> None:
    own = database.connection()
    due: defaultdict[str, list[Any]] = defaultdict(list)
    for run in runs:
        run._state.adding, run._state.db = False, own.alias
        if run.due_at == 0 and len(work := due[run.queue]) < MAX_WAITING:
            work.append((run.id, announcements.describe(run.reactor, run.kind, "", run.id)))
    for queue, work in due.items():
        own.on_commit(partial(notifiers.for_queue(queue).work_is_due, work))

    def tell_listeners() -> None:
        for run in runs:
            events.status_changed(run, status=run.status, previous=None)

    database.after_commit(tell_listeners)
