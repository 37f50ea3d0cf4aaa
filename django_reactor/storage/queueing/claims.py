"""Finds and claims the executions that are due. Every query here goes by index."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import F

from django_reactor.notifiers.base import TrackTurns
from django_reactor.statuses import Kind
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.database import CLOCK, Now, connection
from django_reactor.storage.queueing import announcements, free_rows, lineup, tracks
from django_reactor.storage.queueing.leases import new_lease

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: How often a claim looks again, if those that it chose were locked, taken or not due.
_MOST_LOOKS = 8
#: A look for certain reactors goes this many times less far among tracks, where it costs more.
_SHORTER_ON_TRACKS = 4
_NO_SUSPECT = "AND crashes = 0"


def claim(execution_id: UUID) -> "Execution | None":
    """Lease this execution to the calling worker, if it is due."""
    return next(iter(claim_these([execution_id])), None)


def claim_these(ids: Sequence[UUID], *, suspects: bool = True) -> "list[Execution]":
    """Those that are due."""
    select = _those_due(len(ids), "" if suspects else _NO_SUSPECT)
    return _claim_if_any(select, ids) if ids else []


def claim_out_of_turn(execution_id: UUID, queue: str) -> "Execution | None":
    """Only while nothing that is due in its queue has a priority or a key."""
    return next(iter(_claim_if_any(_those_due(1), [execution_id], if_plain=queue)), None)


def claim_next(
    queue: str, limit: int, *, suspects: bool, turns: TrackTurns | None = None
) -> "list[Execution]":
    """Lease those whose turn it is, in order. A suspect was in a process when that died."""
    also = "" if suspects else _NO_SUSPECT
    if claimed := _claim_if_any(tracks.longest_due(limit, also=also), [queue], if_plain=queue):
        return claimed
    if not _survey_and_file(queue).has_due:
        return []
    turns = turns or TrackTurns()
    exhausted: set[int] = set()
    for _ in range(_MOST_LOOKS):
        wanted = limit - len(claimed)
        chosen = lineup.choose(queue, wanted, turns, suspects=suspects, without=exhausted)
        claimed += (won := _claim_in_order(chosen, suspects=suspects))
        ids = {x.id for x in won}
        if not (missed := [x for x in chosen if x.id not in ids]):
            return claimed
        track = missed[0].track
        if misplaced := [x for x in missed if x.is_misplaced]:
            tracks.set_aside(queue, misplaced[0].track)
        owed = sum(x.track == track for x in missed)
        claimed += (others := _lease(tracks.due_on(track, owed, also=also), [queue]))
        if len(others) < owed:
            exhausted.add(track)
        if len(claimed) == limit:
            return claimed
    # Out of turn, rather than idle.
    return claimed + _claim_if_any(tracks.longest_due(limit - len(claimed), also=also), [queue])


def claim_first_of(
    queue: str, reactors: Collection[str], limit: int, *, within: int, turns: TrackTurns
) -> "list[Execution]":
    """The next of these reactors, among so many of all. None is a suspect."""
    survey = _survey_and_file(queue)
    if not survey.has_due:
        return []
    if survey.has_filed or survey.has_unfiled:
        among = reactors, max(limit, within // _SHORTER_ON_TRACKS)
        return _claim_in_order(lineup.choose(queue, limit, turns, among=among), suspects=False)
    rows = sql.read(
        f"SELECT id FROM ({tracks.due_on(tracks.PLAIN, within, 'id, reactor, crashes')}) due "
        f"WHERE reactor IN ({sql.placeholders(len(reactors))}) {_NO_SUSPECT} LIMIT {limit:d}",
        [queue, *reactors],
    )
    return claim_these([x for (x,) in sql.converted(connection(), tables.Execution, ["id"], rows)])


def suspects(queue: str, within: int) -> Sequence[tuple[UUID, str, int]]:
    """The id, reactor and crashes of each. Plain ones are found among so many that are due."""
    columns = ("id", "reactor", "crashes")
    firsts = [tracks.due_on(x, within, ", ".join(columns)) for x in (tracks.SUSPECTS, tracks.PLAIN)]
    rows = tracks.union(queue, [f"SELECT * FROM ({x}) due WHERE crashes > 0" for x in firsts])
    return sql.converted(connection(), tables.Execution, columns, rows)


def busy_queues(queues: Sequence[str]) -> list[str]:
    """Those in which something is due, by one statement."""
    firsts = ", ".join([f"({tracks.longest_due(1, '1')})"] * len(queues))
    return list(compress(queues, sql.read(f"SELECT {firsts}", queues)[0]))


def due(queue: str, limit: int) -> list[tuple[UUID, str]]:
    """The ids and descriptions of those that need a job."""
    columns = ("reactor", "kind", "parent_path", "id")
    found = sql.read(tracks.longest_due(limit, ", ".join(columns)), [queue])
    rows = sql.converted(connection(), tables.Execution, columns, found)
    return [(row[-1], announcements.describe(*row)) for row in rows]


def others_wait(lane: "Execution") -> bool:
    """Whether a run waits for a worker, or a lane that goes first or takes turns with this one."""
    rivals = "AND (kind <> %s OR priority > %s OR (priority = %s AND fair_key <> %s))"
    values = [lane.queue, Kind.LANE.value, lane.priority, lane.priority, lane.fair_key]
    return bool(sql.read(tracks.longest_due(1, "1", rivals), values))


def seconds_until_due(**which: object) -> float | None:
    later = tables.Execution.objects.filter(due_at__gt=Now(), **which).order_by("due_at")
    seconds: float | None = later.values_list(F("due_at") - Now(), flat=True).first()
    return seconds


def _survey_and_file(queue: str) -> tracks.QueueSurvey:
    if (survey := tracks.survey(queue)).has_unfiled:
        tracks.file_some(queue)
    return survey


def _claim_in_order(chosen: list[tracks.Candidate], *, suspects: bool) -> "list[Execution]":
    places = {candidate.id: place for place, candidate in enumerate(chosen)}
    return sorted(claim_these([*places], suspects=suspects), key=lambda x: places[x.id])


def _claim_if_any(
    select: str, values: Sequence[object], *, if_plain: str | None = None
) -> "list[Execution]":
    """`if_plain` names a queue: none is claimed if any there has a priority or a key."""
    condition, queues = (f"{tracks.is_plain()} AND", [if_plain] * 2) if if_plain else ("", [])
    if connection().vendor == "postgresql":
        return _lease(select.replace("WHERE", f"WHERE {condition}", 1), [*queues, *values])
    # SQLite's one lock is not taken for nothing. In a WHERE it would test this on each row.
    first = f"SELECT {condition} (SELECT 1 FROM ({select}) due LIMIT 1) IS NOT NULL"
    return _lease(select, values) if sql.read(first, [*queues, *values])[0][0] else []


def _those_due(count: int, also: str = "") -> str:
    these = f"id IN ({sql.placeholders(count)}) AND due_at <= {CLOCK[connection().vendor]}"
    return f"SELECT id FROM {sql.EXECUTIONS} WHERE {these} {also}"


def _lease(select: str, values: Sequence[object]) -> "list[Execution]":
    """They share a token."""
    lease = new_lease(in_caller=False)
    changes = f"{sql.assignments(connection().vendor, lease)}, {tracks.LEAVING}"
    return free_rows.update_and_read(select, values, changes, [*lease.values()])
