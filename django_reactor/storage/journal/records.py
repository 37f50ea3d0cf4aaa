"""Reads a run's records back."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any
from uuid import UUID

from django_reactor.codec.large import MARK
from django_reactor.codec.tree import Unread
from django_reactor.offloop import off_loop
from django_reactor.state import snoozes
from django_reactor.state.record import COLUMNS, Record
from django_reactor.statuses import StepStatus
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.database import connection
from django_reactor.storage.db.lookups import Rows

_LARGE = ("arguments", "value")
_IS_ONE_OF_MANY = "wake_at IS NOT NULL AND status IN ('failed', 'waiting')"


def of_run(run_id: UUID) -> list[Record]:
    """What a walk needs, without those of map elements."""
    return _for_a_walk("element_id IS NULL", [run_id])


def of_elements(run_id: UUID, element_ids: Collection[int]) -> dict[int | None, list[Record]]:
    found = defaultdict(list)
    if element_ids:
        first, last = min(element_ids), max(element_ids)
        if last - first + 1 == len(element_ids):  # The usual case, and two parameters for hundreds.
            records = _for_a_walk("element_id BETWEEN %s AND %s", [run_id, first, last])
        else:
            among = f"element_id IN ({sql.placeholders(len(element_ids))})"
            records = _for_a_walk(among, [run_id, *element_ids])
        for record in records:
            found[record.element_id].append(record)
    return found


def _for_a_walk(which: str, values: list[object]) -> list[Record]:
    """Oldest first. Large values are left unread, and of a step's retries only the last comes."""
    found = _read(_abridged(connection().vendor, which), values * 2)
    if unclear := _unclear_retries(found):
        found |= _read(f"execution_id = %s AND {which} AND {unclear}", values)
    # Sorted here, so that the planner is never tempted to walk the primary key.
    return [found[pk] for pk in sorted(found)]


def _unclear_retries(found: dict[int, Record]) -> str:
    """A condition for those that the gaps in the attempts' numbers cannot stand for.

    An attempt that was cut off for its timeout also has a failure, under the same number. A block
    between attempts has no number, and the failures before it no longer count.
    """
    if all(x.wake_at is None for x in found.values()):
        return ""
    cut_off = {x.attempt for x in found.values() if x.status == StepStatus.INTERRUPTED}
    blocks = [pk for pk, x in found.items() if x.status == StepStatus.BLOCKED and not x.attempt]
    ways = [f"id < {max(blocks):d}"] if blocks else []
    if cut_off:
        ways.append(f"attempt IN ({', '.join(f'{x:d}' for x in cut_off)})")
    return f"{_IS_ONE_OF_MANY} AND ({' OR '.join(ways)})" if ways else ""


def _read(condition: str, values: list[object]) -> dict[int, Record]:
    database = connection()
    with database.cursor() as cursor:
        statement = f"{_select(database.vendor)} WHERE {condition}"
        cursor.execute(statement, sql.adapted(database, values))
        rows = sql.converted(database, tables.StepRecord, ("id", *COLUMNS), cursor.fetchall())
    found = {}
    for pk, *row in rows:
        record = found[pk] = Record(*row)
        if record.value == MARK:
            record.value = _unread(pk, "value")
        if record.arguments == MARK:
            record.arguments = _unread(pk, "arguments")
    return found


@lru_cache
def _select(vendor: str) -> str:
    def column(name: str) -> str:
        quoted = sql.names(vendor, name)
        # The next snooze deletes this one's row, perhaps before an onlooker has read it.
        stays = f"SUBSTR({quoted}, 1, 1) = '{MARK}' AND {_filled(quoted)} AND status <> 'snoozed'"
        return f"CASE WHEN {stays} THEN '{MARK}' ELSE {quoted} END" if name in _LARGE else quoted

    return f"SELECT id, {', '.join(map(column, COLUMNS))} FROM {sql.RECORDS}"


@lru_cache
def _abridged(vendor: str, which: str) -> str:
    own = f"execution_id = %s AND {which}"
    # MySQL ignores case.
    path, value = (f"CAST({x} AS BINARY)" if vendor == "mysql" else x for x in ("path", "value"))
    alike = f"element_id, {path}, {sql.names(vendor, 'action', 'round')}, hooks, status, {value}"
    return (
        f"{own} AND (NOT ({_IS_ONE_OF_MANY}) OR {_filled('arguments')} OR id IN "
        f"(SELECT MAX(id) FROM {sql.RECORDS} WHERE {own} AND {_IS_ONE_OF_MANY} GROUP BY {alike}))"
    )


def _filled(column: str) -> str:
    """MySQL takes a space to equal nothing, and PostgreSQL would unpack it all to count it."""
    return f"LENGTH(SUBSTR({column}, 1, 1)) = 1"


def _unread(pk: int, column: str) -> Unread:
    row, text = Rows(tables.StepRecord).filter(id=pk), Unread(MARK)
    text.fetch = lambda: off_loop(lambda: row.values(column)[0][0])
    return text


def timers(run_id: UUID, element_id: int | None) -> Sequence[Any]:
    """The path, status, attempt, start and timer of each record that has a timer, oldest first."""
    own = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=element_id)
    timed = own.exclude(wake_at=None).exclude(status=StepStatus.WAITING.value)
    return timed.values("path", "status", "attempt", "started_at", "wake_at", order_by="id")


def outcome_of(run_id: UUID, attempt: Record) -> str | None:
    """The status with which this very attempt is recorded, if it is."""
    names = ("element_id", "path", "action", "attempt")
    records = Rows(tables.StepRecord).filter(
        execution_id=run_id, **{name: getattr(attempt, name) for name in names}
    )
    found = records.values("status", "started_at")
    return next((status for status, began in found if attempt.ended_in(status, began)), None)


def drop_superseded(run_id: UUID, snooze: Record) -> None:
    """Remove what a step's latest snooze stands for, whether that is inserted yet or not."""
    rows = Rows(tables.StepRecord)
    own = rows.filter(execution_id=run_id, element_id=snooze.element_id, path=snooze.path)
    ids = tuple(
        pk
        for pk, path, status, value in own.values("id", "path", "status", "value")
        # MySQL ignores case.
        if path == snooze.path and snoozes.is_superseded(status, value, snooze)
    )
    if ids:
        rows.filter(id=ids).delete()


def at(run_id: UUID, element_id: int | None, path: str) -> list[Record]:
    rows = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=element_id, path=path)
    found = (Record(*row) for row in rows.values(*COLUMNS, order_by="id"))
    return [record for record in found if record.path == path]  # MySQL ignores case.
