"""The hot path's SQL: a fenced commit, which on PostgreSQL is a single statement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from django_reactor.storage import tables
from django_reactor.storage.database import CLOCK, connection
from django_reactor.storage.entries import COLUMNS, Entry

if TYPE_CHECKING:
    from django_reactor.models import Execution

_EXECUTIONS = "django_reactor_execution"
_RECORDS = "django_reactor_steprecord"
_ELEMENTS = "django_reactor_elementoutcome"
#: These are given in seconds from now, and the database adds its own clock.
_FROM_NOW = ("due_at", "lease_until")
_RECORD_COLUMNS = ("execution_id", *COLUMNS)
_record_values = attrgetter(*COLUMNS)


@dataclass(slots=True)
class Commit:
    """What one commit writes: columns of the owner's row, new records and changes to elements."""

    columns: dict[str, Any] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    elements: dict[int, dict[str, Any]] = field(default_factory=dict)
    #: Requests to clear.
    answered: int = 0
    #: Requests that the owner has not acted on. If one has been made, nothing is written.
    unless_asked: int = 0


class Writer:
    """Writes one execution's commits, through one cursor for as long as the connection lasts."""

    def __init__(self, database: BaseDatabaseWrapper, execution: "Execution") -> None:
        self.database, self.execution, self.run_id = database, execution, execution.run_id
        self._cursor: Any = None
        self._cursors_connection: object = None

    def write(self, commit: Commit) -> int | None:
        """Write all of `commit` and return the pending requests, or nothing and return None.

        Nothing is written if the lease is gone, a request forbids it, or a new run's key is taken.
        """
        execution, database, columns = self.execution, self.database, commit.columns
        fence = (execution.id, execution.token, execution.version)
        if execution._state.adding:
            row = execution.__dict__ | columns
            columns = {name: row[name] for name, blank in _blanks().items() if row[name] != blank}
            own, form = [*columns.values()], "insert"
        elif commit.answered or commit.unless_asked:
            own, form = [*columns.values(), ~commit.answered, *fence, commit.unless_asked], "answer"
        else:
            own, form = [*columns.values(), *fence], "update"
        if database.connection is None or database.connection is not self._cursors_connection:
            self._cursor, self._cursors_connection = database.cursor(), database.connection
        if database.vendor != "postgresql":
            with transaction.atomic(database.alias, savepoint=False):
                return self._one_by_one(commit, _own_row(database.vendor, form, (*columns,)), own)
        for entry in commit.entries:
            own += (self.run_id, *_record_values(entry))
        for element_id, change in commit.elements.items():
            own += (*change.values(), element_id)
        changes = tuple(map(tuple, commit.elements.values()))
        self._cursor.execute(
            _single_statement(form, (*columns,), len(commit.entries), changes), own
        )
        return answer[0] if (answer := self._cursor.fetchone()) else None

    def _one_by_one(self, commit: Commit, own_row: str, own: list[Any]) -> int | None:
        vendor = self.database.vendor
        try:
            self._execute(own_row, own)
        except IntegrityError:
            if not self.execution._state.adding:
                raise
            return None
        if not self._cursor.rowcount:
            return None
        for entry in commit.entries:
            self._execute(_insert_record(vendor), [self.run_id, *_record_values(entry)])
        for element_id, change in commit.elements.items():
            self._execute(_change_element(vendor, (*change,)), [*change.values(), element_id])
        self._execute(f"SELECT requests FROM {_EXECUTIONS} WHERE id = %s", [self.execution.id])
        return int(self._cursor.fetchall()[0][0])

    def _execute(self, sql: str, parameters: list[Any]) -> None:
        self._cursor.execute(sql, _adapted(self.database, parameters))


def insert_elements(run_id: UUID, map_id: UUID, first_index: int, items: Sequence[str]) -> None:
    database = connection()
    names = _names(database.vendor, ("execution_id", "map_id", "index", "item"))
    head = f"INSERT INTO {_ELEMENTS} ({names}, status, value, failure, parked, owed_from)"
    rest = "'pending', '', '', '', 0"
    ids = _adapted(database, [run_id, map_id])
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
            cursor.execute(
                f"{head} SELECT %s, %s, %s + place - 1, item, {rest} "
                "FROM unnest(string_to_array(%s, chr(10))) WITH ORDINALITY AS items(item, place)",
                [*ids, first_index, "\n".join(items)],
            )
        else:
            constants: list[Any] = ["pending", "", "", "", 0]
            rows = [(*ids, i, item, *constants) for i, item in enumerate(items, first_index)]
            cursor.executemany(f"{head} VALUES ({', '.join(['%s'] * 9)})", rows)


def delete_lane(lane_id: UUID) -> None:
    """Nothing refers to a lane, so the ORM's search for what does would be wasted."""
    database = connection()
    with database.cursor() as cursor:
        cursor.execute(f"DELETE FROM {_EXECUTIONS} WHERE id = %s", _adapted(database, [lane_id]))


def read_execution(execution_id: UUID) -> "Execution | None":
    """Building this query costs the ORM more than running it, and `wait()` is made of it."""
    database = connection()
    if database.vendor != "postgresql":
        return tables.Execution.objects.filter(id=execution_id).first()
    sql = f"SELECT {_every_name()} FROM {_EXECUTIONS} WHERE id = %s"
    return _one_execution(sql, [execution_id])


def claim_on_postgresql(column: str, value: Any, lease: dict[str, Any]) -> "Execution | None":
    """Lease the longest-due execution whose `column` is `value`, in one statement."""
    return _one_execution(_claim(column, tuple(lease)), [*lease.values(), value])


def _one_execution(sql: str, parameters: list[Any]) -> "Execution | None":
    database = connection()
    with database.cursor() as cursor:
        cursor.execute(sql, parameters)
        row = cursor.fetchone()
    return tables.Execution.from_db(database.alias, _all_columns(), row) if row else None


def renew_on_postgresql(ids: list[UUID], tokens: list[Any], seconds: float) -> set[UUID]:
    """One statement, so that a process which freezes meanwhile leaves no row locked."""
    parameters: list[Any] = [seconds, ids, tokens]
    with connection().cursor() as cursor:
        cursor.execute(
            f"UPDATE {_EXECUTIONS} SET {_assignments('postgresql', ['lease_until'])} WHERE id IN ("
            f"SELECT id FROM {_EXECUTIONS} WHERE id = ANY(%s) AND token = ANY(%s) "
            "FOR UPDATE SKIP LOCKED) RETURNING id",
            parameters,
        )
        return {row[0] for row in cursor.fetchall()}


@cache
def _claim(column: str, lease: tuple[str, ...]) -> str:
    return (
        f"UPDATE {_EXECUTIONS} SET {_assignments('postgresql', lease)} WHERE id = ("
        f"SELECT id FROM {_EXECUTIONS} WHERE {column} = %s AND due_at <= {CLOCK['postgresql']} "
        "ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED"
        f") RETURNING {_every_name()}"
    )


@lru_cache(maxsize=512)
def _single_statement(
    form: str, columns: tuple[str, ...], records: int, changes: tuple[tuple[str, ...], ...]
) -> str:
    # The other writes read `owner`, so they happen only if the fence let its row be written.
    own_row = _own_row("postgresql", form, columns)
    conflict = " ON CONFLICT DO NOTHING" if form == "insert" else ""
    parts = [f"owner AS ({own_row}{conflict} RETURNING requests)"]
    if records:
        names = _names("postgresql", _RECORD_COLUMNS)
        parts.append(f"records AS (INSERT INTO {_RECORDS} ({names}) {_select_records(records)})")
    parts += [
        f"element{n} AS ({_change_element('postgresql', names)} AND EXISTS (SELECT FROM owner))"
        for n, names in enumerate(changes)
    ]
    return f"WITH {', '.join(parts)} SELECT requests FROM owner"


def _select_records(count: int) -> str:
    if count == 1:  # The usual case, in the form that is quickest to plan.
        return f"SELECT {', '.join(['%s'] * len(_RECORD_COLUMNS))} FROM owner"
    fields = map(tables.StepRecord._meta.get_field, _RECORD_COLUMNS)
    row = ", ".join(f"%s::{field.db_type(connection())}" for field in fields)
    return f"SELECT new.* FROM owner, (VALUES {', '.join([f'({row})'] * count)}) AS new"


@cache
def _own_row(vendor: str, form: str, columns: tuple[str, ...]) -> str:
    """Each parameter costs time, so the usual commit has none for what it does not use."""
    if form == "insert":
        rest = {name: blank for name, blank in _blanks().items() if name not in columns}
        values = [_placeholder(vendor, name) for name in columns]
        values += ["NULL" if blank is None else repr(blank) for blank in rest.values()]
        names = _names(vendor, [*columns, *rest])
        return f"INSERT INTO {_EXECUTIONS} ({names}) VALUES ({', '.join(values)})"
    update = f"UPDATE {_EXECUTIONS} SET {_assignments(vendor, columns)}"
    fence = "WHERE id = %s AND token = %s AND version = %s"
    if form == "answer":
        return f"{update}, requests = requests & %s {fence} AND requests & %s = 0"
    return f"{update} {fence}"


@cache
def _blanks() -> dict[str, object]:
    """What each column of an execution holds when there is nothing to say."""
    defaults = {x.attname: x.get_default() for x in tables.Execution._meta.concrete_fields}
    return {name: None if default else default for name, default in defaults.items()}


@cache
def _insert_record(vendor: str) -> str:
    values = ", ".join(["%s"] * len(_RECORD_COLUMNS))
    return f"INSERT INTO {_RECORDS} ({_names(vendor, _RECORD_COLUMNS)}) VALUES ({values})"


@cache
def _change_element(vendor: str, columns: tuple[str, ...]) -> str:
    return f"UPDATE {_ELEMENTS} SET {_assignments(vendor, columns)} WHERE id = %s"


def _assignments(vendor: str, columns: Sequence[str]) -> str:
    return ", ".join(f"{_names(vendor, [n])} = {_placeholder(vendor, n)}" for n in columns)


def _placeholder(vendor: str, column: str) -> str:
    return f"{CLOCK[vendor]} + %s" if column in _FROM_NOW else "%s"


def _names(vendor: str, columns: Sequence[str]) -> str:
    quote = "`" if vendor == "mysql" else '"'
    return ", ".join(f"{quote}{name}{quote}" for name in columns)


@cache
def _all_columns() -> tuple[str, ...]:
    return tuple(column.attname for column in tables.Execution._meta.concrete_fields)


@cache
def _every_name() -> str:
    return _names("postgresql", _all_columns())


def _adapted(database: BaseDatabaseWrapper, values: Sequence[Any]) -> list[Any]:
    def adapt(value: Any) -> Any:
        if type(value) is UUID:
            return value if database.features.has_native_uuid_field else value.hex
        if type(value) is datetime:
            return database.ops.adapt_datetimefield_value(value)
        return value

    return [adapt(value) for value in values]
