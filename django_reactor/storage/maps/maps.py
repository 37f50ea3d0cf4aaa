"""A map's elements: fixing them once, and reading them a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Any
from uuid import UUID

from django.db import connections, transaction
from django.db.models import Manager, QuerySet

from django_reactor import codec
from django_reactor.conf import config
from django_reactor.definition import paths
from django_reactor.errors import UnstorableValue
from django_reactor.state.record import Record
from django_reactor.statuses import ElementStatus
from django_reactor.storage.db import lookups, sql, tables
from django_reactor.storage.db.database import connection
from django_reactor.storage.db.digests import digest
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.journal import records, references

if TYPE_CHECKING:
    from django_reactor.models import ElementOutcome, Map

PAGE_SIZES = (16, 64, 256, 500)
_INSERT_BYTES = 256 * 1024


@dataclass(slots=True)
class Element:
    id: int
    index: int
    item: str
    status: str
    failure: str
    records: list[Record] = field(default_factory=list)


def map_id(run_id: UUID, path: str) -> UUID:
    return digest(run_id, path)


def get(run_id: UUID, path: str) -> "Map":
    return Rows(tables.Map).filter(id=map_id(run_id, path)).get()


def change(map_: "Map", **columns: object) -> None:
    Rows(tables.Map).filter(id=map_.id).update(**columns)
    map_.__dict__.update(columns)


def rows_of(map_: "Map", **which: object) -> "Rows[ElementOutcome]":
    return Rows(tables.ElementOutcome).filter(map_id=map_.id, **which)


def element_id_at(run_id: UUID, path: str) -> int | None:
    """That of the innermost element on the path, if it has one and the run has that element."""
    for map_path, index in paths.maps_around(path)[-1:]:
        row = Rows(tables.ElementOutcome).filter(map_id=map_id(run_id, map_path), index=index)
        return next((int(element_id) for (element_id,) in row.values("id")), None)
    return None


def is_owing(run_id: UUID, element_path: str) -> bool:
    element = Rows(tables.ElementOutcome).filter(id=element_id_at(run_id, element_path))
    return element.exclude(owed_from=None).exists()


def elements_of(map_: "Map") -> "QuerySet[ElementOutcome]":
    return tables.ElementOutcome.objects.filter(map_id=map_.id)


def spool() -> IO[str]:
    """Holds a source until all of it is known, so that one which fails half-way leaves nothing."""
    return SpooledTemporaryFile(max_size=_INSERT_BYTES, mode="w+", encoding="ascii")


def drain_source(source: Any, name: str, spooled: IO[str], sealed: bool) -> int:
    """Write each item of `source` to `spooled` as a line, and count them."""
    reading: AbstractContextManager[object] = nullcontext()
    if isinstance(source, Manager | QuerySet):
        rows = source.all()
        source = rows.iterator(chunk_size=2000)
        if connections[rows.db].vendor == "postgresql":
            # Outside a transaction its cursor would be session state, which PgBouncer cannot keep.
            reading = transaction.atomic(rows.db)
    elif isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"over= gave {type(source).__name__}. It must give a list, a QuerySet or another "
            "iterable of items."
        )
    size, most = 0, config().max_map_size
    with reading:
        for size, item in enumerate(source, 1):
            if size > most:
                raise UnstorableValue(
                    f"over= gave more than {most:,} items. If it is not endless, split it up or "
                    "raise DJANGO_REACTOR['MAX_MAP_SIZE']."
                )
            tree = codec.encode(item, f"{name}[{size - 1}]")
            spooled.write(codec.dumps(codec.seal(tree) if sealed else tree) + "\n")
    return size


def items_in(spooled: IO[str]) -> Iterator[codec.Tree]:
    spooled.seek(0)
    return map(codec.loads, spooled)


def create(map_: "Map", spooled: IO[str], noted: references.Noted) -> None:
    lookups.insert(map_)
    spooled.seek(0)
    done = 0
    while lines := spooled.readlines(_INSERT_BYTES):
        _insert_elements(map_.execution_id, map_.id, done, [x[:-1] for x in lines])
        references.keep(map_.execution_id, noted.news_in("".join(lines)))
        done += len(lines)


def append(map_: "Map", index: int, item: str, noted: references.Noted) -> Element:
    """For a repeat, which learns of its rounds one at a time. The first inserts `map_` too."""
    if index:
        Rows(tables.Map).filter(id=map_.id).update(size=index + 1)
    else:
        lookups.insert(map_)
    _insert_elements(map_.execution_id, map_.id, index, [item])
    references.keep(map_.execution_id, noted.news_in(item))
    [(element_id,)] = rows_of(map_, index=index).values("id")
    return Element(element_id, index, item, ElementStatus.PENDING.value, "")


def element_at(map_: "Map", index: int | None) -> Element:
    [element] = load(map_, rows_of(map_, index=index), "index")
    return element


def load(map_: "Map", rows: "Rows[ElementOutcome]", order_by: str, limit: int = 0) -> list[Element]:
    return with_records(map_, read(rows, order_by, limit))


def read(rows: "Rows[ElementOutcome]", order_by: str, limit: int = 0) -> list[Element]:
    """Elements, as yet without their records."""
    columns = ("id", "index", "item", "status", "failure")
    return [Element(*row) for row in rows.values(*columns, order_by=order_by, limit=limit)]


def with_records(map_: "Map", elements: list[Element]) -> list[Element]:
    begun = [element.id for element in elements if element.status != ElementStatus.PENDING]
    found = records.of_elements(map_.execution_id, begun)
    for element in elements:
        element.records = found.get(element.id, [])
    return elements


def unfinished(map_: "Map") -> Iterator[Element]:
    """Lowest index first: those that have not ended, or not finished rolling themselves back."""
    open_ = rows_of(map_, owed_from=0).exclude(status=ElementStatus.SUCCEEDED.value)
    for start, end in windows(map_.cursor, map_.size):
        yield from load(map_, open_.filter(index__gte=start, index__lt=end), "index")


def owing(map_: "Map", round_: int) -> Iterator[Element]:
    """Highest index first: those that this round of rollback has yet to visit."""
    for start, end in windows(0, map_.size):
        rows = rows_of(map_, index__gte=map_.size - end, index__lt=map_.size - start)
        yield from load(map_, rows.filter(owed_from__lte=round_), "-index")


def windows(start: int, size: int) -> Iterator[tuple[int, int]]:
    """Ranges of indexes, small at first, since a run may park again after a single element.

    A range costs the same whatever the planner believes about a table that has just grown.
    """
    pages = iter(PAGE_SIZES)
    while start < size:
        end = min(size, start + next(pages, PAGE_SIZES[-1]))
        yield start, end
        start = end


def drop_unstarted(map_: "Map") -> None:
    unstarted = rows_of(map_, status=ElementStatus.PENDING.value)
    unstarted.update(
        status=ElementStatus.NEVER_STARTED.value, owed_from=None, due_at=None, parked=""
    )


def outstanding(map_: "Map") -> "Rows[ElementOutcome]":
    return rows_of(map_).exclude(owed_from=None)


def has_outstanding(map_: "Map") -> bool:
    return outstanding(map_).exists()


def _insert_elements(run_id: UUID, map_id: UUID, first_index: int, items: Sequence[str]) -> None:
    database = connection()
    names = sql.names(database.vendor, "execution_id", "map_id", "index", "item")
    head = f"INSERT INTO {sql.ELEMENTS} ({names}, status, value, failure, parked, owed_from)"
    rest = "'pending', '', '', '', 0"
    ids = sql.adapted(database, [run_id, map_id])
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
            cursor.executemany(f"{head} VALUES ({sql.placeholders(9)})", rows)
