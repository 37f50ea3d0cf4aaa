"""Watches the calls that take long: logs where one is stuck, and shows whether it holds locks."""

import logging
import time
from collections.abc import Iterator
from typing import cast

from django_reactor.conf import config
from django_reactor.engine.concurrent.runtime import ConcurrentRuntime
from django_reactor.engine.concurrent.watch import Watch
from django_reactor.models import Execution
from django_reactor.state.record import Record, flights_in
from django_reactor.storage.db.database import in_transaction
from django_reactor.storage.rescue.orphans import mark
from django_reactor.worker.activity import Slot
from django_reactor.worker.dispatching.dispatcher import Post

logger = logging.getLogger("django_reactor")


def bodies_of(posts: set[Post]) -> Iterator[tuple[Execution, ConcurrentRuntime, Slot]]:
    """From any thread: each place where a body may be."""
    for post in posts.copy():
        for runtime in (post.runtime, *post.runtime.siblings):
            yield post.execution, runtime, cast(Slot, runtime.watch.display)


class Stragglers:
    def __init__(self, posts: set[Post]) -> None:
        self._posts = posts
        #: The calls that have been logged, by when each began.
        self._reported: set[tuple[Watch, float]] = set()

    def report(self) -> None:
        long_ago, calls = time.monotonic() - config().very_long, set()
        for execution, runtime, slot in bodies_of(self._posts):
            if slot.timeout:
                databases = [session.database for session in runtime.sessions]
                slot.locks_sqlite = any(
                    x.vendor == "sqlite" and in_transaction(x) for x in databases
                )
            elif (called_at := runtime.watch.called_at) < long_ago:
                calls.add(call := (runtime.watch, called_at))
                for record in () if call in self._reported else flights_in(execution.current):
                    if slot.mark in (0, mark(record.path)):
                        _log(execution, record, runtime.watch)
        self._reported = calls


def _log(execution: Execution, record: Record, watch: Watch) -> None:
    logger.warning(
        "Run %s has been in %s of %s for over %g s, with no timeout. It is at:\n%s",
        execution.run_id,
        record.action,
        record.path,
        config().very_long,
        watch.stack().rstrip(),
    )
