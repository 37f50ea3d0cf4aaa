"""`Run.find`: runs by what they are about, newest first."""

from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from django_reactor import tenants
from django_reactor.client.arguments import checked_statuses
from django_reactor.definition.limits import key_text
from django_reactor.definition.plan import Plan, Planned
from django_reactor.errors import InputError
from django_reactor.offloop import off_loop
from django_reactor.statuses import Kind
from django_reactor.storage.db import digests, tables
from django_reactor.storage.finding import about as subjects
from django_reactor.storage.finding import backfill
from django_reactor.storage.finding.listing import Listing

if TYPE_CHECKING:
    from django_reactor.models import Execution

R = TypeVar("R")

_PAGE_SIZE = 200


class Found(Sequence[R]):
    """It keeps nothing, so each use asks the database again."""

    def __init__(self, listing: Callable[[], Listing], wrap: "Callable[[Execution], R]") -> None:
        self._listing, self._wrap = listing, wrap

    def count(self) -> int:  # type: ignore[override]
        return off_loop(lambda: self._listing().queryset.count())

    def first(self) -> R | None:
        return next(iter(self[:1]), None)

    async def acount(self) -> int:
        return await sync_to_async(self.count)()

    async def afirst(self) -> R | None:
        return await sync_to_async(self.first)()

    def __await__(self) -> Generator[Any, None, Self]:
        """There is nothing to wait for until it is used."""
        yield from ()
        return self

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        return self.first() is not None

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> "Page[R]": ...
    def __getitem__(self, index: int | slice) -> "R | Page[R]":
        if not isinstance(index, slice):
            if found := self[index : index + 1 or None]:
                return found[0]
            raise IndexError(f"There is no run {index} among those found.")
        start, stop, step = index.start or 0, index.stop, index.step or 1
        if stop is None or min(start, stop, step) < 0:
            places = range(*index.indices(self.count()))
        else:
            places = range(start, stop, step)
        if not places:
            return Page()
        low, high = sorted((places[0], places[-1]))
        rows = off_loop(lambda: list(self._listing().first(high + 1)[low : high + 1]))
        return Page(map(self._wrap, rows[:: places.step]))

    def __iter__(self) -> Iterator[R]:
        pages = self._pages()
        while page := off_loop(lambda: next(pages)):
            yield from page

    def __reversed__(self) -> Iterator[R]:
        return reversed([*self])

    async def __aiter__(self) -> AsyncIterator[R]:
        pages = self._pages()
        while page := await sync_to_async(lambda: next(pages))():
            for run in page:
                yield run

    def _pages(self) -> Iterator[list[R]]:
        """The last is empty."""
        rest = listing = self._listing()
        while rows := list(rest.first(_PAGE_SIZE)):
            yield [*map(self._wrap, rows)]
            if len(rows) < _PAGE_SIZE:
                break
            rest = listing.bounded("lt", rows[-1].id)
        yield []

    def __repr__(self) -> str:
        return "<runs, newest first>"


class Page(list[R]):
    """A slice, which `async for` takes too."""

    async def __aiter__(self) -> AsyncIterator[R]:
        for run in self:
            yield run


def prepared(
    about: object, reactor: object, status: object, key: object, since: object, until: object
) -> Callable[[], Listing]:
    """The arguments are checked now, and the database is asked later."""
    subject = None if about is None else subjects.subject_of(about, "about is")
    name, statuses = _name(reactor), checked_statuses(status, "status")
    keys = (
        None if key is None else digests.key_range(key_text(key, "A key", InputError.about("key")))
    )
    start, end = _moment(since, "since"), _moment(until, "until")

    def listing() -> Listing:
        # The unit of an async step has its parent's name and inputs, and would pass for it.
        own = Q(kind=Kind.RUN) | Q(kind=Kind.UNIT, setup="")
        runs = Listing(tables.Execution.objects.filter(own, tenants.visible()))
        if subject:
            backfill.before_a_search()
            runs = runs.about([subject.digest])
        if keys:
            keyed = tables.Execution.objects.filter(key_digest__range=keys)
            runs = runs.picked(Q(id__in=keyed.values("id")))
        runs = runs if name is None else runs.of_reactor(name)
        runs = runs if statuses is None else runs.with_status(statuses)
        return runs.between(start, end)

    return listing


def first_key_used(plan: Plan, started_by: str, keys: Iterable[str]) -> str | None:
    """The first of `keys` with which this user has started a run."""
    by_digest = {digests.key_digest(plan.name, started_by, key): key for key in keys}
    runs = tables.Execution.objects.filter(key_digest__in=by_digest)
    stored = set(runs.values_list("key_digest", flat=True))
    return next((key for digest, key in by_digest.items() if digest in stored), None)


def _name(reactor: object) -> str | None:
    if reactor is None or (isinstance(reactor, str) and reactor.isprintable()):
        return reactor
    if isinstance(reactor, type) and issubclass(reactor, Planned) and "_plan" in vars(reactor):
        return reactor._plan.name
    raise InputError.about("reactor")(f"reactor takes a reactor's class or name, not {reactor!r}.")


def _moment(given: object, name: str) -> datetime | None:
    if given is None:
        return None
    if not isinstance(given, datetime) or (settings.USE_TZ and timezone.is_naive(given)):
        raise InputError.about(name)(f"{name} takes an aware datetime, not {given!r}.")
    return given if settings.USE_TZ or timezone.is_naive(given) else timezone.make_naive(given)
