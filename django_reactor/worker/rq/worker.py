"""An RQ worker that runs jobs in its own thread, with little bookkeeping for ours."""

import os
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, cast
from uuid import UUID

import django_rq
from django_rq.workers import get_exception_handlers
from redis import Redis, RedisError
from redis.client import Pipeline
from rq import Queue, SimpleWorker, worker_registration
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.job import Job
from rq.timeouts import TimerDeathPenalty
from rq.utils import as_text, now
from rq.worker import WorkerStatus

from django_reactor.notifiers.rq import JOB_FUNCTION, JOB_PREFIX

#: From this RQ derives its socket timeout (11 s), and how long a killed worker stays listed.
_WORKER_TTL = 16


class ReactorWorker(SimpleWorker):
    """The project's own jobs get all of RQ's handling.

    Ours are only hints. They need no result, callbacks or dependents, so they cost three round
    trips rather than twenty, and are entered among the started jobs only if `report` finds one.
    """

    def __init__(
        self,
        names: Sequence[str],
        connection: Redis,
        hint: Callable[[str], None],
        *,
        on_main_thread: bool,
    ) -> None:
        """`hint` is told the queue of each job of ours, before RQ has fetched that job."""
        queues = [django_rq.get_queue(name, connection=connection) for name in names]
        super().__init__(
            queues,
            connection=connection,
            exception_handlers=get_exception_handlers(),  # type: ignore[no-untyped-call]
            job_class=queues[0].job_class,
            serializer=queues[0].serializer,
            worker_ttl=_WORKER_TTL,
            prepare_for_work=False,  # That needs Redis, which may be down.
        )
        self.queue_class = type(queues[0])
        self._taker = _hinting(self.queue_class, hint)
        if not on_main_thread:
            self.death_penalty_class = TimerDeathPenalty
        self.hostname, self.pid = socket.gethostname(), os.getpid()
        self.birth_date = now()
        self._in_turn = queues
        #: With one of the project's own jobs.
        self.is_busy = False
        self._shown: tuple[Job, Queue] | None = None
        self._spent: list[tuple[Job, Queue]] = []
        self._show_lock = threading.Lock()

    @property
    def job_on_show(self) -> Job | None:
        return self._shown[0] if self._shown else None

    def next_job(self, timeout: float) -> tuple[Job, Queue] | None:
        if self.should_run_maintenance_tasks:
            # Noted first, so that maintenance that fails cannot hold up the jobs.
            self.last_cleaned_at = now()  # type: ignore[assignment]
            self.run_maintenance_tasks()  # type: ignore[no-untyped-call]
        # The queues take turns at the front, so that a busy one starves no other.
        self._in_turn = [*self._in_turn[1:], self._in_turn[0]]
        try:
            return self._taker.dequeue_any(
                self._in_turn,
                timeout,  # type: ignore[arg-type]  # Redis takes fractions of a second.
                connection=self.connection,
                job_class=self.job_class,
                serializer=self.serializer,
                death_penalty_class=self.death_penalty_class,
            )
        except DequeueTimeout:
            return None

    def put_back(self, job: Job, queue: Queue) -> None:
        with self.connection.pipeline() as pipeline:
            pipeline.lrem(queue.intermediate_queue_key, 1, job.id)
            queue.push_job_id(job.id, pipeline, at_front=True)
            pipeline.execute()

    def execute_job(self, job: Job, queue: Queue) -> None:
        try:
            super().execute_job(job, queue)
        finally:
            self.executions.clear()
            self.is_busy = False

    def show(self, job: Job, queue: Queue) -> None:
        """Have one of ours listed as started, until `end_show`."""
        job.started_at = now()
        self._shown = job, queue

    def end_show(self) -> None:
        with self._show_lock:
            if self._shown:
                self._shown[0].ended_at = now()
                self._spent.append(self._shown)
                self._shown = None

    def discard_spent_jobs(self) -> None:
        """Later and several at once, so as not to hold up the runs that they told of."""
        with self._show_lock:
            spent, self._spent = self._spent, []
            executions = {x.job_id: x for x in [*self.executions.values()]}
        # `RQIntake` logs a Redis that is down or refuses writes.
        with suppress(RedisError), self.connection.pipeline(transaction=False) as pipeline:
            for job, queue in spent:
                pipeline.lrem(queue.intermediate_queue_key, 1, job.id)
                pipeline.delete(job.key)
                if execution := executions.get(job.id):
                    self.cleanup_execution(job, pipeline, execution)
                self.increment_successful_job_count(pipeline)
                took = cast(datetime, job.ended_at) - cast(datetime, job.started_at)
                self.increment_total_working_time(took, pipeline)
            pipeline.execute()

    @property
    def has_spent_jobs(self) -> bool:
        return bool(self._spent)

    def report(self, pipeline: Pipeline, *, has_a_run: bool) -> None:
        """Say that this worker and its job are alive. Complete each time, to outlast a flush."""
        with self._show_lock:
            if has_a_run and (job := self.job_on_show) and not (self.executions or self.is_busy):
                self.prepare_execution(job)
                self.prepare_job_execution(job, remove_from_intermediate_queue=True)
        for execution in list(self.executions.values()):
            job = execution.job
            execution.heartbeat(job.started_job_registry, self.get_heartbeat_ttl(job), pipeline)
        self.heartbeat(pipeline=pipeline)
        state = WorkerStatus.BUSY if self.is_busy or has_a_run else WorkerStatus.IDLE
        pipeline.hset(self.key, mapping={**self.serialize(), "state": state})
        worker_registration.register(self, pipeline)


def _hinting(queue_class: Any, hint: Callable[[str], None]) -> type[Queue]:
    def told(popped: Any) -> Any:
        if popped and as_text(popped[1]).startswith(JOB_PREFIX):
            hint(as_text(popped[0]).removeprefix(queue_class.redis_queue_namespace_prefix))
        return popped

    class Hinting(queue_class):  # type: ignore[misc]
        @classmethod
        def lmove(cls, *arguments: Any, **options: Any) -> Any:
            return told(super().lmove(*arguments, **options))

        @classmethod
        def lpop(cls, *arguments: Any, **options: Any) -> Any:
            return told(super().lpop(*arguments, **options))

    return Hinting


def execution_named_by(job: Job) -> UUID | None:
    """None unless it is one of ours, and well formed. RQ deals with any other."""
    with suppress(DeserializationError, ValueError, LookupError, AttributeError):
        if job.func_name == JOB_FUNCTION:
            return UUID(job.args[0])
    return None
