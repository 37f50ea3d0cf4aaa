"""Tracks: the due executions of one queue, priority and key, side by side in an index.

No index can give both what is due and what goes first. So an execution with a priority or a key
is on its track only while it is due, and otherwise aside, from where a worker files it in time.
`Execution.track` is no more than a hint, since not every writer of `due_at` keeps it up: one that
is on a track and not due is set aside by the claim that meets it.
"""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django_reactor.definition.queueing import HIGHEST, LOWEST
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.database import CLOCK, connection
from django_reactor.storage.queueing import free_rows

#: Those with no priority and no key never leave this one, due or not.
PLAIN = 0
ASIDE = 1
#: Those that were in a process when it died, which a worker must find wherever they belong.
SUSPECTS = 2
_KEY_BYTES = 6
#: Each priority has a level of this many numbers. Lower numbers go first.
LEVEL = 1 << 8 * _KEY_BYTES
#: The columns that say which track is an execution's own.
PLACE = ("queue", "priority", "fair_key")
#: Assignment for an execution that is no longer due.
LEAVING = f"track = CASE WHEN track = {PLAIN} THEN {PLAIN} ELSE {ASIDE} END"

_FILING = (
    f"track = CASE WHEN crashes > 0 THEN {SUSPECTS} "
    f"ELSE ({HIGHEST + 1} - priority) * {LEVEL} + fair_key END"
)
_AT_ONCE = 500
#: Each keeps the planner from the index of due times, in which it would read the other tracks too.
_OF_A_QUEUE = {
    "postgresql": 'WHERE due_at IS NOT NULL AND queue COLLATE "C" = %s',
    "mysql": "FORCE INDEX (reactor_execution_track) WHERE queue = %s",
    "sqlite": "INDEXED BY reactor_execution_track WHERE queue = %s",
}


def number(priority: int, fair_key: int) -> int:
    return (HIGHEST + 1 - priority) * LEVEL + fair_key


#: Where the plain track comes in the order.
PLAIN_PLACE = number(0, 0)
END = number(LOWEST - 1, 0)


class Candidate(NamedTuple):
    id: UUID
    reactor: str
    track: int
    due_at: float | None
    is_misplaced: bool


def fair_key(text: str) -> int:
    """Never 0, which is for those with no key."""
    hashed = hashlib.blake2b(ascii(text).encode(), digest_size=_KEY_BYTES)
    return int.from_bytes(hashed.digest()) or 1


def of_new(priority: int, fair_key: int, *, is_due: bool) -> int:
    if not priority and not fair_key:
        return PLAIN
    return number(priority, fair_key) if is_due else ASIDE


def longest_due(limit: int, columns: str = "id", also: str = "") -> str:
    """A SELECT, whatever their tracks. Its first parameter is the queue."""
    vendor = connection().vendor
    # Or MariaDB may begin with the queue's finished runs, whose `due_at` is null.
    hint = "FORCE INDEX (reactor_execution_due)" if vendor == "mysql" else ""
    # In the order of the index, so that no planner prefers to scan the table.
    return (
        f"SELECT {columns} FROM {sql.EXECUTIONS} {hint} WHERE queue = %s "
        f"AND due_at <= {CLOCK[vendor]} {also} ORDER BY due_at LIMIT {limit:d}"
    )


def due_on(track: int, limit: int, columns: str = "id", also: str = "", order: str = "") -> str:
    """The same on one track."""
    stored = PLAIN if track == PLAIN_PLACE else track
    which = f"track = {stored:d} AND due_at <= {CLOCK[connection().vendor]} {also}"
    return _select(columns, which, f"due_at {order}", limit)


def is_plain() -> str:
    """A condition: nothing due has a priority or a key. Both of its parameters are the queue."""
    return f"COALESCE({_filed_and_unfiled()}) IS NULL"


def read(
    queue: str, low: int, high: int, limit: int, *, suspects: bool, without: Collection[int] = ()
) -> list[Candidate]:
    """The first on the tracks from `low` up to `high`, in order."""
    own = connection()
    not_due = f"(due_at IS NULL OR due_at > {CLOCK[own.vendor]})"
    which = f"track >= {low:d} AND track < {high:d}"
    if not suspects:
        which += f" AND (track > {SUSPECTS} OR crashes = 0 OR {not_due})"
    if without:
        which += f" AND track NOT IN ({', '.join(f'{x:d}' for x in without)})"
    misplaced = f"({not_due} OR (crashes > 0 AND track > {SUSPECTS}))"
    columns = f"id, reactor, track, due_at, {misplaced} AS misplaced"
    selects = [_select(columns, which, "track, due_at", limit)]
    if low <= PLAIN_PLACE < high and PLAIN_PLACE not in without:
        columns = f"id, reactor, {PLAIN_PLACE} AS place, due_at, FALSE AS misplaced"
        selects.append(due_on(PLAIN, limit, columns, "" if suspects else "AND crashes = 0"))
    rows = sql.converted(own, tables.Execution, ["id"], union(queue, selects))
    return sorted(map(Candidate._make, rows), key=lambda x: (x.track, x.due_at or 0))[:limit]


def union(queue: str, selects: Sequence[str]) -> Sequence[Any]:
    parts = (f"SELECT * FROM ({select}) part{n}" for n, select in enumerate(selects))
    return sql.read(" UNION ALL ".join(parts), [queue] * len(selects))


class QueueSurvey(NamedTuple):
    has_due: bool
    has_filed: bool
    has_unfiled: bool


def survey(queue: str) -> QueueSurvey:
    [row] = sql.read(f"SELECT ({longest_due(1, '1')}), {_filed_and_unfiled()}", [queue] * 3)
    return QueueSurvey._make(map(bool, row))


def file_some(queue: str) -> bool:
    """Put on their tracks some of those that have come due. Says whether there may be more.

    From both ends, so that one that comes due behind a crowd does not wait until that is filed.
    """
    return all(
        free_rows.update(due_on(ASIDE, _AT_ONCE, order=end), [queue], _FILING) == _AT_ONCE
        for end in ("ASC", "DESC")
    )


def set_aside(queue: str, track: int) -> None:
    """Those that are misplaced, among the first from this track on."""
    if ids := [x.id for x in read(queue, track, END, _AT_ONCE, suspects=True) if x.is_misplaced]:
        these = f"SELECT id FROM {sql.EXECUTIONS} WHERE id IN ({sql.placeholders(len(ids))})"
        free_rows.update(these, ids, LEAVING)


def _filed_and_unfiled() -> str:
    filed = _select("1", f"track > {ASIDE}", "track, due_at", 1)
    return f"({filed}), ({due_on(ASIDE, 1, '1')})"


def _select(columns: str, which: str, order: str, limit: int) -> str:
    vendor = connection().vendor
    # If it can see the limit, PostgreSQL sorts a whole track that it takes to be a short one.
    most = f"(SELECT {limit:d})" if vendor == "postgresql" and limit > 1 else f"{limit:d}"
    return (
        f"SELECT {columns} FROM {sql.EXECUTIONS} {_OF_A_QUEUE[vendor]} AND {which} "
        f"ORDER BY {order} LIMIT {most}"
    )
