"""Finds due, orphaned and lost work in the database. Safe in any number of processes at once."""

import logging
import threading
import time
from collections.abc import Sequence

from django.db import connections

from django_reactor.conf import config
from django_reactor.engine.limits.patrol import Patrol
from django_reactor.storage.db.health import refresh_connections
from django_reactor.storage.finding import backfill
from django_reactor.storage.queueing import claims
from django_reactor.storage.rescue.rescue import Rescuer
from django_reactor.storage.runs import leftovers, retention
from django_reactor.worker.jobs import notify_due
from django_reactor.worker.trouble import Trouble

logger = logging.getLogger("django_reactor")

TICK = 0.25
_SHORTEST_TICK = 0.01
#: The patrol works this long in a tick, so that it makes no timer late.
_PATROL_SLICE = 0.05
_PRUNE_EVERY = 60.0
_PRUNE_BATCHES = 5
_INDEX_EVERY = 30.0
#: A process of the older release may go on pruning after this one has started.
_LEFTOVERS_EVERY = 3600.0


class Timers:
    def __init__(self, queues: Sequence[str]) -> None:
        self.until_next_tick = TICK
        self.found_work = False
        self._queues = queues
        self._rescuer = Rescuer(queues)
        self._trouble = Trouble("Looking for due runs")
        self._patrol = Patrol(queues)
        self._patrol_trouble = Trouble("Looking after waiting runs")

    @property
    def has_database(self) -> bool:
        return not self._trouble.ongoing

    def tick(self) -> None:
        """Rescue what has a lapsed lease, and tell workers what is due."""
        patrolling = False
        if self.has_database:
            with self._patrol_trouble.survived():
                patrolling = self._patrol.advance(_PATROL_SLICE)
        with self._trouble.survived():
            try:
                rescuing = self._rescuer.sweep()
                # Timers first: one that expires between the two questions is then seen as due.
                timers = [claims.seconds_until_due(queue=queue) for queue in self._queues]
                due = [notify_due(queue) for queue in self._queues]
            finally:
                refresh_connections()
            soonest = min((seconds for seconds in timers if seconds is not None), default=TICK)
            self.until_next_tick = min(max(soonest, _SHORTEST_TICK), TICK)
            if self._rescuer.is_behind:
                self.until_next_tick = _SHORTEST_TICK
            self.found_work = rescuing or patrolling or any(due)
        if self._trouble.ongoing:
            self.until_next_tick, self.found_work = TICK, True  # For all that is known.


def keep_indexing(stopping: threading.Event) -> None:
    """Make the runs of an older release findable, in no more than half of this thread's time."""
    trouble, pause = Trouble("Indexing the runs of an older release"), 0.0
    while not stopping.wait(pause):
        began, indexed = time.monotonic(), 0
        with trouble.survived():
            indexed = backfill.advance()
        if not indexed:
            connections.close_all()
        refresh_connections()
        pause = time.monotonic() - began if indexed else _INDEX_EVERY
    connections.close_all()


def keep_pruning(stopping: threading.Event) -> None:
    """Apply `RETENTION`. It has its own thread, so that a slow delete makes no timer late."""
    trouble, tidy_at = Trouble("Pruning old runs"), time.monotonic()
    while (older_than := config().retention) is not None:
        pruned = 0
        with trouble.survived():
            pruned = retention.prune(older_than, batches=_PRUNE_BATCHES)
            if not pruned and time.monotonic() >= tidy_at:
                leftovers.delete(older_than)
                tidy_at = time.monotonic() + _LEFTOVERS_EVERY
        if pruned:
            logger.info("Pruned %d finished runs.", pruned)
        else:
            connections.close_all()
        refresh_connections()
        # While there is more to delete, come back soon: a busy project must not outrun this.
        if stopping.wait(1.0 if pruned else _PRUNE_EVERY):
            return
