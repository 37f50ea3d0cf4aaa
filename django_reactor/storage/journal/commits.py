"""A fenced commit, which on PostgreSQL is a single statement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

from django.db import IntegrityError, transaction

from django_reactor.state.record import ROW, Record
from django_reactor.storage.db import isolation, sql, subjects, tables
from django_reactor.storage.db.database import connection
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.journal.free_keys import Parts, Swap

if TYPE_CHECKING:
    from django_reactor.models import Execution


#: Stands for that of a swap.
_CONDITION = "<condition>"


class Busy(Enum):
    """Nothing of a commit was written, since a transaction has one of its rows."""

    BUSY = "busy"


@dataclass(slots=True)
class Commit:
    """What one commit writes: columns of the execution, new records and changes to elements."""

    columns: dict[str, Any] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    elements: dict[int, dict[str, Any]] = field(default_factory=dict)
    #: Requests to clear.
    answered: int = 0
    #: Requests that the executor has not acted on. If one has been made, nothing is written.
    unless_asked: int = 0
    #: Unless this can be done too, nothing is written.
    swap: Swap | None = None

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        changes = self.columns, *self.elements.values()
        texts = (x for change in changes for x in change.values() if type(x) is str)
        return sum(map(len, texts)) + sum(len(record.stored_text) for record in self.records)


class Writer:
    """Writes one execution's commits, through one cursor for as long as the connection lasts."""

    def __init__(self, execution: "Execution") -> None:
        self.execution, self.run_id = execution, execution.run_id
        self._requests_seen = execution.requests
        self._cursor: Any = None
        self._cursors_connection: object = None

    def write(self, commit: Commit) -> int | None:
        """Write all of `commit` and return the pending requests, or nothing and return None.

        Nothing is written if the lease is gone, a request forbids it, or a new run's key is taken.
        """
        self.database = connection()
        if self.execution._state.adding:
            return 0 if self._insert(commit) else None
        return cast(int | None, self._write(commit, waits=True))

    def write_unless_busy(self, commit: Commit) -> int | Busy | None:
        """On PostgreSQL."""
        self.database = connection()
        return self._write(commit, waits=False)

    def append(self, records: list[Record]) -> bool:
        """Write only records, and leave the executor's row alone. Says whether it has the lease."""
        database, execution = connection(), self.execution
        own = f"SELECT 1 FROM {sql.EXECUTIONS} WHERE id = %s AND token = %s"
        insert_record = sql.insert(database.vendor, sql.RECORDS, ROW)
        with database.cursor() as cursor:
            fence = sql.adapted(database, [execution.id, execution.token])
            cursor.execute(isolation.sharing(database, own), fence)
            if not cursor.fetchone():
                return False
        for record in records:
            sql.write(insert_record, record.row(self.run_id))
        return True

    def read_requests(self, **fence: int) -> int | None:
        """None if the lease is gone."""
        execution = self.execution
        own = Rows(tables.Execution).filter(id=execution.id, token=execution.token, **fence)
        # Without a lock, MySQL might answer from its transaction's snapshot.
        for (requests,) in own.values("requests", lock=connection().in_atomic_block):
            self._requests_seen = int(requests)
            return self._requests_seen
        return None

    def _write(self, commit: Commit, *, waits: bool) -> int | Busy | None:
        # The fence includes the requests, so they are read only when they have changed.
        expected = self._requests_seen & ~commit.unless_asked
        while not self._update(commit, expected, waits):
            if commit.swap:
                return None
            found = self.read_requests(version=self.execution.version)
            if found is None or found & commit.unless_asked:
                return None
            if found == expected and not waits:
                return Busy.BUSY
            expected = found
        self._requests_seen = expected & ~commit.answered
        return self._requests_seen

    def _insert(self, commit: Commit) -> bool:
        row = self.execution.__dict__ | commit.columns
        said = {name: row[name] for name, blank in _blanks().items() if row[name] != blank}
        own_row = _insert_execution(self.database.vendor, (*said,), bool(commit.swap))
        return self._send(own_row, [*said.values()], commit, subjects.attached(self.execution))

    def _update(self, commit: Commit, requests: int, waits: bool) -> bool:
        execution, columns = self.execution, commit.columns
        if requests & commit.answered:
            columns = {**columns, "requests": requests & ~commit.answered}
        values = [*columns.values(), execution.id, execution.token, execution.version, requests]
        if waits:
            own_row = _update_execution(self.database.vendor, (*columns,), bool(commit.swap))
            return self._send(own_row, values, commit)
        own_row = _update_free_execution((*columns,), len(commit.elements))
        return self._send(own_row, [*values, *commit.elements], commit)

    def _send(
        self, own_row: str, values: list[Any], commit: Commit, about: Sequence[subjects.Row] = ()
    ) -> bool:
        database = self.database
        if database.connection is None or database.connection is not self._cursors_connection:
            self._cursor, self._cursors_connection = database.cursor(), database.connection
        if database.vendor != "postgresql":
            with transaction.atomic(database.alias, savepoint=False):
                if (is_written := self._one_by_one(own_row, values, commit)) and about:
                    subjects.insert(about)
                return is_written
        swap = None
        if commit.swap:
            key = self.execution.key_digest if self.execution._state.adding else None
            swap, before, condition, after = commit.swap.as_sql(key)
            values = [*before, *values, *condition, *after]
        for record in commit.records:
            values += record.row(self.run_id)
        changes: tuple[tuple[str, ...], ...] = ()
        for element_id, change in commit.elements.items():
            values += (*change.values(), element_id)
            changes += ((*change,),)
        if about:
            values.append(sql.as_json(about))
        statement = _single_statement(own_row, len(commit.records), changes, bool(about), swap)
        self._cursor.execute(statement, values)
        return bool(self._cursor.cursor.rowcount)

    def _one_by_one(self, own_row: str, values: list[Any], commit: Commit) -> bool:
        vendor = self.database.vendor
        try:
            self._execute(own_row, values)
        except IntegrityError:
            if not self.execution._state.adding:
                raise
            return False
        if not self._cursor.rowcount:
            return False
        insert_record = sql.insert(vendor, sql.RECORDS, ROW)
        for record in commit.records:
            self._execute(insert_record, record.row(self.run_id))
        for element_id, change in commit.elements.items():
            self._execute(_change_element(vendor, (*change,)), [*change.values(), element_id])
        return True

    def _execute(self, statement: str, values: Sequence[Any]) -> None:
        self._cursor.execute(statement, sql.adapted(self.database, values))


@lru_cache(maxsize=512)
def _single_statement(
    own_row: str,
    records: int,
    changes: tuple[tuple[str, ...], ...],
    has_subjects: bool,
    swap: Parts | None,
) -> str:
    """It counts no row if the fence kept the execution's from being written, and writes none."""
    before, condition, after = swap or ("", "", ())
    own_row = own_row.replace(_CONDITION, condition)
    if not (records or changes or has_subjects or after):
        return own_row
    writes = [*after, _insert_records(records)] if records else [*after]
    writes += [
        f"{_change_element('postgresql', columns)} AND EXISTS (SELECT FROM fenced)"
        for columns in changes
    ]
    writes += [f"{subjects.INSERT}, fenced"] * has_subjects
    parts = "".join(f", write{n} AS ({write})" for n, write in enumerate(writes[:-1]))
    return f"WITH {before}fenced AS ({own_row} RETURNING 1){parts} {writes[-1]}"


def _insert_records(count: int) -> str:
    head = f"INSERT INTO {sql.RECORDS} ({sql.names('postgresql', *ROW)})"
    if count == 1:  # The usual case, in the form that is quickest to plan.
        return f"{head} SELECT {sql.placeholders(len(ROW))} FROM fenced"
    fields = map(tables.StepRecord._meta.get_field, ROW)
    row = ", ".join(f"%s::{field.db_type(connection())}" for field in fields)
    return f"{head} SELECT new.* FROM fenced, (VALUES {', '.join([f'({row})'] * count)}) AS new"


@cache
def _insert_execution(vendor: str, columns: tuple[str, ...], has_a_condition: bool) -> str:
    """Each parameter costs time, so the columns that are blank have none."""
    rest = {name: blank for name, blank in _blanks().items() if name not in columns}
    values = [sql.placeholder(vendor, name) for name in columns]
    values += ["NULL" if blank is None else repr(blank) for blank in rest.values()]
    conflict = " ON CONFLICT DO NOTHING" if vendor == "postgresql" else ""
    row = ", ".join(values)
    source = f"SELECT {row} WHERE {_CONDITION}" if has_a_condition else f"VALUES ({row})"
    return f"INSERT INTO {sql.EXECUTIONS} ({sql.names(vendor, *columns, *rest)}) {source}{conflict}"


@cache
def _update_execution(vendor: str, columns: tuple[str, ...], has_a_condition: bool = False) -> str:
    return (
        f"UPDATE {sql.EXECUTIONS} SET {sql.assignments(vendor, columns)} "
        "WHERE id = %s AND token = %s AND version = %s AND requests = %s"
        + f" AND {_CONDITION}"
        * has_a_condition
    )


@lru_cache(maxsize=512)
def _update_free_execution(columns: tuple[str, ...], elements: int) -> str:
    free = "FOR NO KEY UPDATE SKIP LOCKED"
    own = f"id = (SELECT id FROM {sql.EXECUTIONS} WHERE id = %s {free})"
    statement = _update_execution("postgresql", columns).replace("WHERE id = %s", f"WHERE {own}")
    if not elements:
        return statement
    theirs = f"SELECT 1 FROM {sql.ELEMENTS} WHERE id IN ({sql.placeholders(elements)}) {free}"
    return f"{statement} AND cardinality(ARRAY({theirs})) = {elements}"


@cache
def _blanks() -> dict[str, object]:
    """What each column of an execution holds when there is nothing to say."""
    defaults = {x.attname: x.get_default() for x in tables.Execution._meta.concrete_fields}
    return {name: None if default else default for name, default in defaults.items()}


@cache
def _change_element(vendor: str, columns: tuple[str, ...]) -> str:
    return f"UPDATE {sql.ELEMENTS} SET {sql.assignments(vendor, columns)} WHERE id = %s"
