"""Watches the calls that take long: logs where one is stuck, and shows whether it holds locks."""

import logging
import time

from django_reactor.conf import config
from django_reactor.state.record import Record
from django_reactor.storage.db.database import in_transaction
from django_reactor.worker.dispatcher import Post

logger = logging.getLogger("django_reactor")


class Stragglers:
    def __init__(self, posts: set[Post]) -> None:
        self._posts = posts
        #: The calls that have been logged, by when each began.
        self._reported: set[tuple[Post, float]] = set()

    def report(self) -> None:
        long_ago, calls = time.monotonic() - config().very_long, set()
        for post in self._posts.copy():
            if post.slot.timeout:
                databases = [session.database for session in post.runtime.sessions]
                post.slot.locks_sqlite = any(
                    x.vendor == "sqlite" and in_transaction(x) for x in databases
                )
            elif (called_at := post.runtime.watch.called_at) < long_ago:
                calls.add(call := (post, called_at))
                if call not in self._reported and (current := post.execution.current):
                    _log(post, Record.from_flight(current))
        self._reported = calls


def _log(post: Post, record: Record) -> None:
    logger.warning(
        "Run %s has been in %s of %s for over %g s, with no timeout. It is at:\n%s",
        post.execution.run_id,
        record.action,
        record.path,
        config().very_long,
        post.runtime.watch.stack().rstrip(),
    )
