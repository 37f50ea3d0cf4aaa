"""`start_all`: many runs started together, all or none."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from asgiref.sync import sync_to_async

from django_reactor import surroundings
from django_reactor.client import operations
from django_reactor.client.async_twins import awaiting
from django_reactor.client.launch import Deadline, Launch, Options, delay_in_seconds
from django_reactor.client.reactor import Reactor
from django_reactor.client.run import Run
from django_reactor.definition.durations import Duration
from django_reactor.definition.limits import Key
from django_reactor.errors import InputError
from django_reactor.storage.db import database
from django_reactor.storage.runs import batches

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T")

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def start_all(
    reactors: Iterable[Reactor[T]],
    key: Callable[[Any], Key | None] | None = None,
    *,
    delay: Duration | None = None,
    deadline: Deadline = None,
    priority: int | None = None,
    queue: str | None = None,
) -> list[Run[T]]:
    """Start all of them or none, and return their runs in order. `key` is given each reactor."""
    options = Options.checked(deadline, priority, queue)
    return _Batch(reactors, key, delay, options).start()


async def astart_all(
    reactors: Iterable[Reactor[T]],
    key: Callable[[Any], Key | None] | None = None,
    *,
    delay: Duration | None = None,
    deadline: Deadline = None,
    priority: int | None = None,
    queue: str | None = None,
) -> list[Run[T]]:
    options = Options.checked(deadline, priority, queue)
    # On Django's thread for sync code, whose connection has the caller's tenant.
    batch = await sync_to_async(_Batch)(reactors, key, delay, options)
    return await awaiting(batch.start)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A batch keeps all that it makes, and a search for garbage in that takes much of its time."""
    young, *older = gc.get_threshold()
    if not 0 < young < _OBJECTS_BETWEEN_COLLECTIONS:  # Another batch, or the project, has set it.
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def _with_surroundings(given: object) -> Iterator[tuple[Reactor[Any], str | None]]:
    if not isinstance(given, Iterable):
        raise _not_reactors(given)
    # A generator may change the tenant or the language from one to the next.
    is_fixed = isinstance(given, list | tuple)
    captured = surroundings.capture() if is_fixed else None
    for reactor in given:
        if not isinstance(reactor, Reactor):
            raise _not_reactors(reactor)
        yield reactor, captured if is_fixed else surroundings.capture()


def _not_reactors(found: object) -> InputError:
    what = f"the class {found.__name__}" if isinstance(found, type) else type(found).__name__
    return InputError.about("reactors")(
        f"start_all() takes an iterable of reactors, as in [Bill(number=1)], and found {what}."
    )


class _Batch:
    """Making one calls the user's code, and stores nothing."""

    @_collecting_seldom()
    def __init__(
        self, reactors: object, key: object, delay: Duration | None, options: Options
    ) -> None:
        if key is not None and not callable(key):
            raise InputError.about("key")(
                "start_all() takes a function of the reactor, as in key=lambda bill: bill.number."
            )
        self._delay = delay_in_seconds(delay)
        self._rows: list[Execution] = []
        self._newcomers: list[batches.Newcomer] = []
        #: By the digest of a key: the run that has it, and each launch that gave it.
        self._firsts: dict[UUID | None, Execution] = {}
        self._launches: dict[UUID | None, list[Launch]] = {}
        for reactor, captured in _with_surroundings(reactors):
            self._add(reactor._launch_with(key(reactor) if key else None, options), captured)

    def _add(self, launch: Launch, captured: str | None) -> None:
        self._rows.append(run := launch.new_run(captured, due_at=self._delay))
        if run.key_digest:
            self._launches.setdefault(run.key_digest, []).append(launch)
            if (first := self._firsts.setdefault(run.key_digest, run)) is not run:
                launch.refuse_other_inputs(run, first)
                return
        self._newcomers.append(launch.newcomer(run))

    @_collecting_seldom()
    def start(self) -> list[Run[Any]]:
        if (on_commit := database.foreign_transaction()) is not None:
            new = batches.without_duplicates(self._newcomers, self._on_duplicate)
            on_commit(partial(batches.insert, new, self._on_duplicate))
        elif self._newcomers:
            batches.insert(self._newcomers, self._on_duplicate)
        for digest, first in self._firsts.items():
            if first.in_caller and first.token:  # Its caller may have been killed.
                self._firsts[digest] = operations.look_at(first.id)
        return [Run._left_by_engine(self._firsts.get(x.key_digest, x)) for x in self._rows]

    def _on_duplicate(self, run: "Execution", first: "Execution") -> None:
        for launch in self._launches[run.key_digest]:
            launch.refuse_other_inputs(run, first)
        self._firsts[run.key_digest] = first
