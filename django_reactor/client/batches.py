"""`start_all`: many runs started together, all or none."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from django_reactor.client.async_twins import launching
from django_reactor.client.reactor import Deadline, Reactor
from django_reactor.client.run import Run
from django_reactor.definition.durations import Duration
from django_reactor.definition.limits import Key
from django_reactor.storage.db import database

T = TypeVar("T")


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
    with database.write_transaction():
        return [
            x.start(
                key(x) if key else None, delay, deadline=deadline, priority=priority, queue=queue
            )
            for x in reactors
        ]


async def astart_all(
    reactors: Iterable[Reactor[T]],
    key: Callable[[Any], Key | None] | None = None,
    *,
    delay: Duration | None = None,
    deadline: Deadline = None,
    priority: int | None = None,
    queue: str | None = None,
) -> list[Run[T]]:
    start = partial(start_all, delay=delay, deadline=deadline, priority=priority, queue=queue)
    return await launching(partial(start, reactors, key))
