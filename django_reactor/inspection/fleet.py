"""The live workers, and how the queues in use stand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import F

from django_reactor import notifiers
from django_reactor.definition.durations import moment_at
from django_reactor.definition.queues import declared_queues
from django_reactor.models import Execution
from django_reactor.storage import workers
from django_reactor.storage.db.database import Now

MAX_BACKLOG = 10_000
_MAX_STORED_QUEUES = 200


@dataclass(frozen=True, slots=True)
class LiveWorker:
    """One process."""

    host: str
    pid: int
    queues: tuple[str, ...]
    #: The runs and jobs in flight, a few seconds ago.
    load: int
    concurrency: int
    threads: int
    started_at: datetime
    #: A stock `rqworker` or an older `reactor_worker`, of which only RQ knows.
    rq_only: bool = False


@dataclass(frozen=True, slots=True)
class QueueState:
    name: str
    #: How many live workers serve it.
    workers: int
    #: The executions that are due and wait for a worker, up to `MAX_BACKLOG`.
    backlog: int
    backlog_is_larger: bool
    #: In seconds. None with no backlog.
    oldest_wait: float | None

    @property
    def has_worker(self) -> bool:
        return self.workers > 0


@dataclass(frozen=True, slots=True)
class Fleet:
    workers: list[LiveWorker]
    #: Those that the code names, and any other in which a run is due or has a timer.
    queues: list[QueueState]

    @property
    def unserved(self) -> list[QueueState]:
        return [queue for queue in self.queues if not queue.has_worker]


def survey() -> Fleet:
    names = sorted({*declared_queues(), *_stored_queues()})
    live = live_workers(names)
    return Fleet(live, [_state_of(name, live) for name in names])


def live_workers(queues: Sequence[str]) -> list[LiveWorker]:
    """All that report to the database, and those that RQ knows on these queues."""
    seen = workers.lately_seen()
    listed = [
        LiveWorker(
            x.host, x.pid, (*x.queues,), x.load, x.concurrency, x.threads, moment_at(x.started_at)
        )
        for x, is_alive in seen
        if is_alive
    ]
    # A process makes its RQ workers first. One made later has only been given the same pid.
    started = {(row.host, row.pid): row.started_at for row, _ in seen}
    return listed + _known_to_rq(queues, started)


def _known_to_rq(queues: Sequence[str], started: dict[tuple[str, int], float]) -> list[LiveWorker]:
    found: dict[tuple[str, int], LiveWorker] = {}
    counted: set[str] = set()
    for queue in queues:
        for name, host, pid, born, is_busy in notifiers.for_queue(queue).consumers():
            if born <= started.get((host, pid), 0):
                continue
            process = found.get((host, pid)) or LiveWorker(
                host, pid, (), 0, 0, 0, moment_at(born), rq_only=True
            )
            if name not in counted:
                counted.add(name)
                threads, load = process.threads + 1, process.load + is_busy
                process = replace(process, threads=threads, concurrency=threads, load=load)
            found[host, pid] = replace(process, queues=(*dict.fromkeys([*process.queues, queue]),))
    return sorted(found.values(), key=lambda process: process.started_at)


def _stored_queues() -> Iterator[str]:
    """It hops along the index, where DISTINCT would read all of it."""
    names, name = Execution.objects.order_by("queue").values_list("queue", flat=True), ""
    for _ in range(_MAX_STORED_QUEUES):
        if not (name := names.filter(queue__gt=name).first() or ""):
            return
        if names.filter(queue=name, due_at__gte=0).order_by("due_at").first():
            yield name


def _state_of(name: str, live: Sequence[LiveWorker]) -> QueueState:
    due = Execution.objects.filter(queue=name, due_at__lte=Now()).order_by("due_at")
    wait = due.values_list(Now() - F("due_at"), flat=True).first()
    backlog = 0 if wait is None else due.values("due_at")[: MAX_BACKLOG + 1].count()
    serving = sum(name in worker.queues for worker in live)
    return QueueState(name, serving, min(backlog, MAX_BACKLOG), backlog > MAX_BACKLOG, wait)
