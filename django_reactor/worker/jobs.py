"""The one RQ job, as a stock RQ worker runs it. To `reactor_worker` it is only a hint."""

import time
from uuid import UUID

from django_reactor import notifiers
from django_reactor.engine.context import reporter
from django_reactor.engine.runtime import WorkerRuntime
from django_reactor.models import Execution
from django_reactor.notifiers.base import MAX_WAITING, TrackTurns
from django_reactor.storage.db import database
from django_reactor.storage.db.health import refresh_connections
from django_reactor.storage.queueing import claims, tracks
from django_reactor.worker.crashes import execute_reporting_crashes

#: How long a job goes on taking work, before other jobs and queues get their turn.
_TURN = 1.0
#: How long one look at a queue goes on filing, when a crowd has come due at once.
_FILING_FOR = 0.5


def carry(execution_id: str, queue: str) -> None:
    """Execute this one, if it is its turn, and then others. Jobs in Redis name this function."""
    first: UUID | None = UUID(execution_id)
    deadline, turns = time.monotonic() + _TURN, notifiers.for_queue(queue).turns()
    try:
        while time.monotonic() < deadline:
            if (execution := _claim(queue, first, turns)) is None:
                return
            if crash := execute_reporting_crashes(execution, WorkerRuntime()):
                raise crash
            first = None
    finally:
        reporter.finish()  # RQ may end this process at once.
    notify_due(queue)


def notify_due(queue: str) -> bool:
    """Tell workers of the queue's due executions, and file those. True if there are any."""
    work = claims.due(queue, MAX_WAITING)
    notifiers.for_queue(queue).work_is_due(work)
    if work and tracks.survey(queue).has_unfiled:
        deadline = time.monotonic() + _FILING_FOR
        while tracks.file_some(queue) and time.monotonic() < deadline:
            pass
    return bool(work)


def _claim(queue: str, first: UUID | None, turns: TrackTurns) -> Execution | None:
    def claim() -> Execution | None:
        named = claims.claim_out_of_turn(first, queue) if first else None
        return named or next(iter(claims.claim_next(queue, 1, suspects=True, turns=turns)), None)

    refresh_connections()
    try:
        return claim()
    except database.TRANSIENT:
        # The database may have restarted since the last ping.
        refresh_connections(ping=True)
        return claim()
