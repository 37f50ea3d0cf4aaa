"""What later steps get from a map."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, Generic
from uuid import UUID

from typing_extensions import TypeVar

from django_reactor.definition.outcomes import Failure
from django_reactor.statuses import ElementStatus
from django_reactor.storage import codec, failures, maps, tables
from django_reactor.storage.offloop import off_loop

T = TypeVar("T", default=Any)
R = TypeVar("R")


class Outcome(Generic[T]):
    """How one element ended. Its item, value and failure are read when asked for."""

    def __init__(self, index: int, status: str, item: str, value: str, failure: str) -> None:
        self.index, self.status = index, status
        self._item, self._value, self._failure = item, value, failure

    @cached_property
    def item(self) -> Any:
        return codec.show(codec.loads(self._item))

    @cached_property
    def value(self) -> T | None:
        value: T | None = codec.show(codec.loads(self._value)) if self._value else None
        return value

    @cached_property
    def failure(self) -> Failure | None:
        return failures.loads(self._failure) if self._failure else None

    def __repr__(self) -> str:
        return f"<Outcome {self.index}: {self.status}>"


class _Elements(Generic[R]):
    """Some of a map's elements in source order, read from the database a page at a time."""

    def __init__(self, map_id: UUID, read: Callable[[list[Any]], list[R]], **only: str) -> None:
        self._map_id, self._read, self._only = map_id, read, only

    def _rows(self) -> Any:
        return tables.ElementOutcome.objects.filter(map_id=self._map_id, **self._only)

    def __iter__(self) -> Iterator[R]:
        size = off_loop(tables.Map.objects.values_list("size").filter(id=self._map_id).get)[0]
        for start, end in maps.windows(0, size):
            yield from self._page(self._rows().filter(index__gte=start, index__lt=end))

    def _page(self, rows: Any, window: slice = slice(None)) -> list[R]:
        page = rows.order_by("index").values_list("index", "status", "item", "value", "failure")
        return self._read(off_loop(partial(list, page[window])))

    def __len__(self) -> int:
        count: int = off_loop(self._rows().count)
        return count

    def __getitem__(self, place: int) -> R:
        place += len(self) if place < 0 else 0
        if place < 0 or not (found := self._page(self._rows(), slice(place, place + 1))):
            raise IndexError("The map has no element there.")
        return found[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | _Elements) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        first = ", ".join(map(repr, islice(self, 5)))
        return f"<{len(self)} elements: {first}{', ...' if len(self) > 5 else ''}>"


class MapResults(_Elements[T]):
    """The values of the elements that succeeded, lazily and in source order."""

    def __init__(self, map_id: UUID) -> None:
        super().__init__(map_id, _values, status=ElementStatus.SUCCEEDED)

    @property
    def outcomes(self) -> _Elements[Outcome[T]]:
        """Every element."""
        return _Elements(self._map_id, _outcomes)

    @property
    def failures(self) -> _Elements[Outcome[T]]:
        """The elements that failed."""
        return _Elements(self._map_id, _outcomes, status=ElementStatus.FAILED)


def _values(rows: list[Any]) -> list[Any]:
    # Decoded together, so that model instances are fetched with one query for the page.
    values: list[Any] = codec.show([codec.loads(row[3]) for row in rows])
    return values


def _outcomes(rows: list[Any]) -> list[Outcome[Any]]:
    return [Outcome(*row) for row in rows]


codec.register_handle(MapResults, "map", lambda r: str(r._map_id), lambda t: MapResults(UUID(t)))
