"""The notifier of a queue with no Redis: nothing leaves the process, so everyone looks again."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from uuid import UUID

from django_reactor.notifiers.base import Listener, Notifier, Work

logger = logging.getLogger("django_reactor")

_FIRST_NAP = 0.005
_LONGEST_NAP = 0.2

_local_workers: list[Callable[[], object]] = []


class PollingNotifier(Notifier):
    def __init__(self, problem: str | None = None) -> None:
        """`problem` says why no worker serves the queue, if that deserves a warning."""
        self._problem = problem

    def work_is_due(self, work: Work) -> None:
        if not work:
            return
        if self._problem:
            _warn_once(self._problem)
        for tell in _local_workers:
            tell()

    def run_changed(self, *run_ids: UUID) -> None:
        """Its listeners wake by themselves."""

    def listener(self, run_id: UUID) -> Listener:
        return PollingListener()

    def is_repeat(self, subject: str, seconds: int) -> bool:
        return False

    def is_losing_hints(self) -> bool:
        return True


class PollingListener:
    _nap = _FIRST_NAP

    def wait(self, seconds: float) -> None:
        if seconds > 0:
            time.sleep(min(self._nap, seconds))
            self._nap = min(self._nap * 2, _LONGEST_NAP)


@contextmanager
def hearing_local_work(tell: Callable[[], object]) -> Iterator[None]:
    """Within this, `tell` is called when this process makes work due."""
    _local_workers.append(tell)
    try:
        yield
    finally:
        _local_workers.remove(tell)


@cache
def _warn_once(problem: str) -> None:
    logger.warning("Background work is waiting, but no worker can take it. %s", problem)
