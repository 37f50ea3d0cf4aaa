"""Which runs a run refers to, noted along with the value, so that pruning reads no values."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor import codec
from django_reactor.codec.secrets.encryption import unseal
from django_reactor.errors import CodeMismatch, InputError
from django_reactor.statuses import FINISHED
from django_reactor.storage.db import database, sql, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.digests import digest
from django_reactor.storage.db.lookups import Rows

if TYPE_CHECKING:
    from django_reactor.models import Execution


def _pattern(compact: str) -> re.Pattern[str]:
    """A failure's JSON has spaces, and is escaped once more for each value that holds it."""
    return re.compile(compact.replace('"', r'\\*"').replace(",", ", ?").replace('":', '": ?'))


_ID = "([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_HANDLE = f'handle","kind":"(?:map|outcomes|failures|run|unit)","v":"{_ID}'
_BARE_HANDLE, _ANY_HANDLE = re.compile(_HANDLE), _pattern(_HANDLE)
_SEALED = _pattern(r'sealed","v":"([\w=-]+)')
_SHARED_LOCK = {"postgresql": "FOR KEY SHARE", "mysql": "LOCK IN SHARE MODE"}
_MOST_REMEMBERED = 10_000
NONE: frozenset[UUID] = frozenset()


def found_in(text: str) -> frozenset[UUID]:
    """The ids of the runs and maps in a stored text, at any depth."""
    found = frozenset(map(UUID, set(_ANY_HANDLE.findall(text)))) if "handle" in text else NONE
    if "sealed" not in text:
        return found
    unsealed = []
    for token in _SEALED.findall(text):
        with suppress(CodeMismatch):  # What cannot be decrypted cannot be followed either.
            unsealed.append(codec.dumps(unseal({"$": "sealed", "v": token})))
    return found.union(*map(found_in, unsealed))


def of_new_run(run: "Execution") -> frozenset[UUID]:
    return found_in(run.inputs + run.setup + (run.surroundings or ""))


class Noted:
    """The runs and maps that an executor knows to be its run's own, or to be noted already."""

    __slots__ = ("_execution", "_ids")

    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._ids: set[UUID] = set()

    def add(self, ids: Iterable[UUID]) -> None:
        if len(self._ids) > _MOST_REMEMBERED:
            self._ids.clear()  # Forgetting one only costs a look-up.
        self._ids.update(ids)

    def news_in(self, text: str) -> frozenset[UUID]:
        if not (found := found_in(text)):
            return found
        if (run_id := self._execution.run_id) not in self._ids:
            self._ids |= {run_id, *of_new_run(self._execution)}
        return found - self._ids


def keep(run_id: UUID, ids: Collection[UUID]) -> set[UUID]:
    """In a write transaction, note that a run refers to these. Returns those that have gone."""
    return keep_all({run_id: ids})


def keep_all(referred_to: Mapping[UUID, Collection[UUID]]) -> set[UUID]:
    """The same for many runs."""
    gone: set[UUID] = set()
    for links in chunks(sorted((x, run_id) for run_id, ids in referred_to.items() for x in ids)):
        ids = {x for x, _ in links}
        run_of_map = dict(Rows(tables.Map).filter(id=(*ids,)).values("id", "execution_id"))
        pairs = {(to, run_id) for x, run_id in links if (to := run_of_map.get(x, x)) != run_id}
        targets = {target for target, _ in pairs}
        missing = targets - _hold(targets)
        gone |= {x for x in ids if run_of_map.get(x, x) in missing}
        rows = [
            tables.Reference(id=digest(run_id, target), execution_id=run_id, target=target)
            for target, run_id in sorted(pairs)
        ]
        tables.Reference.objects.bulk_create(rows, ignore_conflicts=True)
    return gone


def refuse_gone(gone: Collection[UUID], text: str, subject: str) -> None:
    """A caller can still be told. Text that only quotes a reference is no reason to refuse."""
    if gone and any(UUID(x) in gone for x in _BARE_HANDLE.findall(text)):
        message = (
            "It refers to a run, or to the map of a run, that has been deleted. "
            "Pass the values themselves, or raise RETENTION."
        )
        raise InputError({subject: [message]}, subject)


def _hold(run_ids: set[UUID]) -> set[UUID]:
    """Those that exist. Pruning skips a locked run, so none goes before this commits."""
    if not run_ids:
        return set()
    runs, connection = Rows(tables.Execution), database.connection()
    statuses = dict(runs.filter(id=(*run_ids,)).values("id", "status"))
    # An unfinished run is safe, and its executor must not have to wait for this transaction.
    finished = sorted(x for x, status in statuses.items() if status in FINISHED)
    if not finished or connection.vendor not in _SHARED_LOCK:
        return set(statuses)
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT id FROM {sql.EXECUTIONS} WHERE id IN ({sql.placeholders(len(finished))}) "
            + _SHARED_LOCK[connection.vendor],
            sql.adapted(connection, finished),
        )
        locked = sql.converted(connection, tables.Execution, ["id"], cursor.fetchall())
    return statuses.keys() - finished | {run_id for (run_id,) in locked}
