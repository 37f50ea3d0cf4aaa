"""Many executors' commits made durable together. Each is fenced, and none waits for a lock."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.db.models import Model

from django_reactor.state.record import ROW
from django_reactor.storage.db import database, sql, tables
from django_reactor.storage.journal.commits import Busy, Commit, Writer

#: No two members of a group have the same execution or element.
Member = tuple[Writer, Commit]
#: Besides that, what `Writer.write` answers.
Answer = int | Busy | None


def write(members: Sequence[Member]) -> list[Answer]:
    if database.connection().vendor != "postgresql":
        with database.write_transaction():
            return _one_by_one(members)
    with database.lone_statement():
        if len(members) == 1:  # Its own statement takes half as long to plan.
            return [members[0][0].write_unless_busy(members[0][1])]
        written = _all_at_once(members)
    return [
        written[writer.execution.id] if writer.execution.id in written else _why_not(writer, commit)
        for writer, commit in members
    ]


def are_busy(execution_ids: Collection[UUID]) -> bool:
    """Whether a transaction has any of these rows."""
    if database.connection().vendor == "sqlite":
        return False
    with database.write_transaction():
        return bool(_busy(tables.Execution, execution_ids))


def _why_not(writer: Writer, commit: Commit) -> Answer:
    requests = writer.read_requests(version=writer.execution.version)
    return None if requests is None or requests & commit.unless_asked else Busy.BUSY


def _one_by_one(members: Sequence[Member]) -> list[Answer]:
    busy = _busy(tables.Execution, [writer.execution.id for writer, _ in members])
    busy |= _busy(tables.ElementOutcome, [x for _, commit in members for x in commit.elements])
    return [
        writer.write(commit)
        if busy.isdisjoint([writer.execution.id, *commit.elements])
        else Busy.BUSY
        for writer, commit in members
    ]


def _busy(model: type[Model], ids: Collection[object]) -> set[object]:
    """Locks the others."""
    own = database.connection()
    if not ids or not own.features.has_select_for_update_skip_locked:
        return set()
    rows = f"SELECT id FROM {model._meta.db_table} WHERE id IN ({sql.placeholders(len(ids))})"

    def found(statement: str) -> set[object]:
        with own.cursor() as cursor:
            cursor.execute(statement, sql.adapted(own, [*ids]))
            return {x for (x,) in sql.converted(own, model, ["id"], cursor.fetchall())}

    lock = "FOR NO KEY UPDATE" if own.vendor == "postgresql" else "FOR UPDATE"
    free = found(f"{rows} {lock} SKIP LOCKED")
    return set() if len(free) == len(ids) else found(rows) - free


def _all_at_once(members: Sequence[Member]) -> dict[UUID, int]:
    """The pending requests of those that were written."""
    given: dict[str, Any] = {}
    records: list[Any] = []
    elements: dict[int, Any] = {}
    columns: set[str] = set()
    element_columns: set[str] = set()
    for writer, commit in members:
        execution, run_id = writer.execution, writer.run_id.hex
        member = str(execution.id)
        fence = execution.token, execution.version, commit.unless_asked, commit.answered
        given[member] = [commit.columns, *fence, [*commit.elements]]
        columns.update(commit.columns)
        records += [(member, *record.row(run_id)) for record in commit.records]
        for element_id, change in commit.elements.items():
            elements[element_id] = [change, member]
            element_columns.update(change)
    values = {"given": sql.as_json(given), "ids": sql.as_array(given)}
    if records:
        values["records"] = sql.as_json(records)
    if elements:
        values |= {"elements": sql.as_json(elements), "element_ids": sql.as_array(elements)}
        values |= {"lowest": str(min(elements)), "highest": str(max(elements))}
    statement = _statement(frozenset(columns), bool(records), frozenset(element_columns))
    with database.connection().cursor() as cursor:
        cursor.execute(statement, values)
        return dict(cursor.fetchall())


@lru_cache(maxsize=256)
def _statement(columns: frozenset[str], has_records: bool, element_columns: frozenset[str]) -> str:
    """It has no join. For one, the planner might expect a single row, and scan a table for it."""
    member = "((SELECT members FROM given) -> e.id::text)"
    parts = {"given": "SELECT %(given)s::jsonb AS members"}
    fence = (
        f"(token::text, version::text) = ({member} ->> 1, {member} ->> 2) "
        f"AND requests & ({member} ->> 3)::int = 0"
    )
    if element_columns:
        # One by one: for `ANY`, a plan prepared while the table was new would go on scanning it.
        free = (
            f"SELECT (SELECT id FROM {sql.ELEMENTS} WHERE id = x FOR NO KEY UPDATE SKIP LOCKED) "
            "FROM unnest(%(element_ids)s::bigint[]) x"
        )
        fence += f" AND {member} -> 5 <@ (SELECT to_jsonb(ARRAY({free})))"
    free = (
        f"SELECT id FROM {sql.EXECUTIONS} e WHERE id = ANY(%(ids)s::uuid[]) AND {fence} "
        "FOR NO KEY UPDATE SKIP LOCKED"
    )
    parts["fenced"] = (
        f"UPDATE {sql.EXECUTIONS} e SET requests = requests & ~({member} ->> 4)::int, "
        f"{_changes(tables.Execution, columns, member)} "
        f"WHERE id = ANY(ARRAY({free})) RETURNING id, requests"
    )
    written = "ANY(ARRAY(SELECT id FROM fenced))"
    if has_records:
        row = [f"(r ->> {n})::{sql.type_of(tables.StepRecord, x)}" for n, x in enumerate(ROW, 1)]
        parts["recorded"] = (
            f"INSERT INTO {sql.RECORDS} ({sql.names('postgresql', *ROW)}) "
            f"SELECT {', '.join(row)} FROM jsonb_array_elements(%(records)s::jsonb) r "
            f"WHERE (r ->> 0)::uuid = {written}"
        )
    if element_columns:
        parts["given"] += ", %(elements)s::jsonb AS elements"
        element = "((SELECT elements FROM given) -> e.id::text)"
        changes = _changes(tables.ElementOutcome, element_columns, element)
        # The range excludes nothing. It makes such a plan choose the index here too.
        parts["changed"] = (
            f"UPDATE {sql.ELEMENTS} e SET {changes} WHERE id = ANY(%(element_ids)s::bigint[]) "
            "AND id BETWEEN %(lowest)s::bigint AND %(highest)s::bigint "
            f"AND ({element} ->> 1)::uuid = {written}"
        )
    named = ", ".join(f"{name} AS ({part})" for name, part in parts.items())
    return f"WITH {named} SELECT id, requests FROM fenced"


def _changes(model: type[Model], columns: frozenset[str], member: str) -> str:
    """Each row gets the columns that its own member names."""
    names = sorted(columns)
    values = [
        f"CASE WHEN new ? '{name}' THEN "
        + sql.placeholder("postgresql", name) % f"(new ->> '{name}')::{sql.type_of(model, name)}"
        + f' ELSE e."{name}" END'
        for name in names
    ]
    return (
        f"({sql.names('postgresql', *names)}) = "
        f"(SELECT {', '.join(values)} FROM (SELECT {member} -> 0 AS new OFFSET 0) own)"
    )
