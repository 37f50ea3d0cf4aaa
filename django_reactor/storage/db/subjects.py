"""What a run is about, as it is indexed. One range of digests has all that share a text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model

from django_reactor.codec.failures import readable
from django_reactor.codec.types import rows
from django_reactor.definition.inputs.rows import primary_of_row
from django_reactor.storage.db import digests, sql
from django_reactor.storage.db.database import connection

if TYPE_CHECKING:
    from django_reactor.models import Execution

_TABLE = "django_reactor_subject"
_COLUMNS = ("execution_id", "place", "digest", "model", "text")
#: Where an unsaved run has the rows that are inserted with it.
_UNSAVED = "unsaved_subjects"
_KEYS_PLACE = -1
_LONGEST_SHOWN = 200
#: On PostgreSQL, for any number of rows, which `sql.as_json` gives as one parameter.
INSERT = (
    f"INSERT INTO {_TABLE} ({sql.names('postgresql', *_COLUMNS)}) "
    "SELECT (x->>0)::uuid, (x->>1)::integer, (x->>2)::uuid, x->>3, x->>4 "
    "FROM json_array_elements(%s::json) AS x"
)
Row = tuple[Any, ...]


class Subject(NamedTuple):
    digest: UUID
    model: str
    text: str


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def span(text: str) -> tuple[UUID, UUID]:
    """The digests of this text in any case, and of every row with it for a primary key."""
    return digests.key_range(folded(text))


def of_text(text: str) -> Subject:
    return Subject(digests.key_digest("", "", folded(text)), "", _shown(text))


def of_instance(row: Model) -> Subject:
    # Not type(), since `request.user` is a lazy stand-in.
    return of_row(row._meta.model, primary_of_row(row), rows.stored_key(row))


def of_row(model: type[Model], database: str | None, key: rows.Key) -> Subject:
    text, table = ", ".join(map(str, key)), f"{database or DEFAULT_DB_ALIAS} {root_of(model)}"
    return Subject(digests.key_digest(table, text, folded(text)), model._meta.label, _shown(text))


def root_of(model: type[Model]) -> str:
    """A proxy, and a child that shares its parent's key, stand for the same row."""
    meta = (model._meta.concrete_model or model)._meta
    link = meta.pk.remote_field
    return root_of(link.model) if link and link.parent_link else meta.label


def spellings(key: str) -> set[str]:
    """Those of a key that `Execution.key_digest` finds, whichever of them is asked for."""
    return {folded(key), folded(key).upper()}


def of_key(key: str) -> UUID:
    return digests.key_digest("", "key", folded(key))


def rows_for(run: "Execution", subjects: Iterable[Subject]) -> list[Row]:
    distinct = {subject.digest: subject for subject in subjects}.values()
    found: list[Row] = [(run.id, place, *subject) for place, subject in enumerate(distinct)]
    if run.key and run.key not in spellings(run.key):
        found.append((run.id, _KEYS_PLACE, of_key(run.key), "", ""))
    return found


def attach(run: "Execution", subjects: Iterable[Subject]) -> None:
    run.__dict__[_UNSAVED] = rows_for(run, subjects)


def attached(run: "Execution") -> Sequence[Row]:
    found: Sequence[Row] = run.__dict__.get(_UNSAVED, ())
    return found


def insert(new: Sequence[Row]) -> None:
    if not new:
        return
    own = connection()
    if own.vendor == "postgresql":
        sql.write(INSERT, [sql.as_json(new)])
        return
    with own.cursor() as cursor:
        statement = sql.insert(own.vendor, _TABLE, _COLUMNS)
        cursor.executemany(statement, [sql.adapted(own, row) for row in new])


def _shown(text: str) -> str:
    text = text[:_LONGEST_SHOWN]
    return text if text.isprintable() else readable(text)
