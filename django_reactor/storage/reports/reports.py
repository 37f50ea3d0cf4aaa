"""What bodies have said of their progress. The newest of this process may not be written yet."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol
from uuid import UUID

from django_reactor.state.record import Record
from django_reactor.storage.db import tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.database import TRANSIENT, connection, write_transaction
from django_reactor.storage.db.digests import digest
from django_reactor.storage.reports import spilled_reports

_SQLITE_PATIENCE_MS = 100


class Reported(NamedTuple):
    done: float | None = None
    total: float | None = None
    note: str = ""

    def __str__(self) -> str:
        done, total = (x if x is None else f"{x:,.15g}" for x in (self.done, self.total))
        count = f"{done or 0} / {total}" if total else done
        return ": ".join(filter(None, (count, self.note)))


class Reporting(Protocol):
    run_id: UUID

    def latest(self) -> Reported: ...


#: By id, the attempts in this process that may be ahead of their rows.
local: dict[UUID, Reporting] = {}


def id_of(run_id: UUID, attempt: Record) -> UUID:
    """A retry starts afresh, and one that was taken over cannot write over its successor."""
    return digest(run_id, attempt.path, attempt.action, attempt.attempt)


def write(sources: Mapping[UUID, Reporting]) -> None:
    """On a connection that does nothing else. If it raises, others may see them all the same."""
    try:
        if connection().vendor == "sqlite":
            with connection().cursor() as cursor:
                cursor.execute(f"PRAGMA busy_timeout = {_SQLITE_PATIENCE_MS}")
        with write_transaction():
            _upsert(sources)
    except TRANSIENT:
        spilled_reports.write({x: source.latest() for x, source in sources.items()})
        raise
    spilled_reports.discard(sources)


def _upsert(sources: Mapping[UUID, Reporting]) -> None:
    names_its_target = connection().features.supports_update_conflicts_with_target
    # In order, so that two processes cannot wait for each other.
    for ids in chunks(sorted(sources)):
        rows = [
            tables.ProgressReport(
                id=x, execution_id=sources[x].run_id, **sources[x].latest()._asdict()
            )
            for x in ids
        ]
        tables.ProgressReport.objects.bulk_create(
            rows,
            update_conflicts=True,
            update_fields=Reported._fields,
            unique_fields=["id"] if names_its_target else None,
        )


def of_attempts(
    run_id: UUID, attempts: Iterable[Record], *, stored_too: bool
) -> dict[tuple[str, str], Reported]:
    """By path and action, for those that have reported."""
    wanted = {id_of(run_id, x): (x.path, x.action) for x in attempts}
    found = {x: Reported(*values) for x, values in spilled_reports.read(wanted).items()}
    found |= {x: source.latest() for x in wanted if (source := local.get(x))}
    for ids in chunks(wanted.keys() - found.keys() if stored_too else ()):
        rows = tables.ProgressReport.objects.filter(id__in=ids).values_list("id", *Reported._fields)
        found |= {pk: Reported(*values) for pk, *values in rows}
    return {
        name: Reported(_whole(said.done), _whole(said.total), said.note)
        for pk, name in wanted.items()
        if (said := found.get(pk))
    }


def _whole(number: float | None) -> float | None:
    return int(number) if number is not None and number == int(number) else number
