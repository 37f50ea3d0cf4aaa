"""Takes jobs from django-rq's queues, with one RQ worker for each thread."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress

import django_rq
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django_rq.connection_utils import filter_connection_params
from redis import RedisError
from redis.exceptions import OutOfMemoryError
from rq import Queue
from rq.job import Job
from rq.suspension import WORKERS_SUSPENDED

from django_reactor.engine.concurrent.seats import GuestSeat
from django_reactor.notifiers.configuration import queue_problem
from django_reactor.notifiers.link import private_client
from django_reactor.notifiers.rq import JOB_PREFIX
from django_reactor.worker.dispatching.dispatcher import Dispatcher
from django_reactor.worker.intake import Intake
from django_reactor.worker.maintenance import TICK
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.rq.worker import ReactorWorker, execution_named_by
from django_reactor.worker.trouble import Trouble

_REPORT_EVERY = 1.0
_BURST_TICK = 0.05
_GLANCE = 0.01
#: How far down a queue a busy process looks for the project's own jobs.
_LOOK_AHEAD = 64


class RQIntake(Intake):
    """It keeps the workers listed in django-rq's dashboard, and hears RQ's commands for them."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        stopping: threading.Event,
        options: WorkerOptions,
        *,
        on_main_thread: bool,
    ) -> None:
        super().__init__(dispatcher, stopping)
        self._connection = private_client(django_rq.get_connection(options.queues[0]))
        self._workers = [
            ReactorWorker(
                options.queues, self._connection, dispatcher.hint, on_main_thread=on_main_thread
            )
            for _ in range(options.threads)
        ]
        self._patience = _BURST_TICK if options.burst else TICK
        self._commands = self._connection.pubsub()
        self._trouble = Trouble("Reporting to Redis", RedisError)
        self._job_trouble = Trouble("Taking jobs", RedisError)
        self._jobs_can_be_taken, self._took_an_own_job = True, False
        #: The one that has the last of our jobs, which is on show while its run is in flight.
        self._showing: ReactorWorker | None = None

    def open(self) -> None:
        self._report()

    def listen(self) -> None:
        while not self.stopping.is_set():
            with self._job_trouble.survived():
                self._take_a_job()
            if self._job_trouble.ongoing or not self._jobs_can_be_taken:
                self.stopping.wait(TICK)
        self._end_the_show()

    def keep_open(self, finished: threading.Event) -> None:
        while not finished.wait(_REPORT_EVERY):
            self._discard_spent_jobs()
            self._report()
        self._discard_spent_jobs()
        self._commands.close()
        with suppress(RedisError):
            for worker in self._workers:
                worker.register_death()  # type: ignore[no-untyped-call]
        self._connection.connection_pool.disconnect()

    def has_jobs(self) -> bool:
        with suppress(RedisError):
            return self._jobs_can_be_taken and any(queue.count for queue in self._workers[0].queues)
        return False

    def _take_a_job(self) -> None:
        was_own, self._took_an_own_job = self._took_an_own_job, False
        is_listening = self.dispatcher.listening.wait(0 if was_own else self._patience)
        # A full Redis would hand out one of the project's jobs, and then not let RQ start it.
        self._jobs_can_be_taken = self._trouble.kind is not OutOfMemoryError
        if not self._jobs_can_be_taken or self.stopping.is_set():
            return
        try:
            if is_listening and (taken := self._workers[0].next_job(self._patience)):
                if execution_named_by(taken[0]):
                    self._pass_on(*taken)
                else:
                    self._perform(self.dispatcher.lend_a_seat(TICK), *taken)
            elif not is_listening and self._has_own_jobs():
                self._take_an_own_job()
            elif self._showing and not self._is_in_flight(self._showing.job_on_show):
                self._end_the_show()
        except RedisError:  # `_report` logs it.
            self._jobs_can_be_taken = False
            self.dispatcher.look_soon()

    def _take_an_own_job(self) -> None:
        """It waits in line for a thread, or a backlog of runs would keep them from it for good."""
        if (seat := self.dispatcher.lend_a_seat(math.inf)) is None:
            return
        is_lent = is_first = True
        try:
            while (taken := self._workers[0].next_job(_GLANCE)) and execution_named_by(taken[0]):
                self._pass_on(*taken)
                is_first = False
            if taken:
                is_lent = not is_first
                # Runs that were ahead of it get a moment to take the thread.
                self._perform(seat if is_first else None, *taken)
        finally:
            if is_lent:
                self.dispatcher.take_back(seat)

    def _has_own_jobs(self) -> bool:
        if not self.dispatcher.is_open:
            return False
        ids = (x for queue in self._workers[0].queues for x in queue.get_job_ids(0, _LOOK_AHEAD))
        return not all(x.startswith(JOB_PREFIX) for x in ids)

    def _pass_on(self, job: Job, queue: Queue) -> None:
        self._end_the_show()
        self._showing = self._free_worker()
        self._showing.show(job, queue)

    def _perform(self, seat: GuestSeat | None, job: Job, queue: Queue) -> None:
        dispatcher = self.dispatcher
        if seat is None or not dispatcher.is_open:
            if seat:
                dispatcher.take_back(seat)
            self._workers[0].put_back(job, queue)
            return
        self._end_the_show()
        worker = self._free_worker()
        worker.discard_spent_jobs()
        worker.is_busy = self._took_an_own_job = True

        def perform() -> None:
            with self._job_trouble.survived():
                worker.execute_job(job, queue)

        dispatcher.perform(seat, perform)

    def _free_worker(self) -> ReactorWorker:
        return next((x for x in self._workers if not x.is_busy), self._workers[0])

    def _is_in_flight(self, job: Job | None) -> bool:
        named = job and execution_named_by(job)
        return any(post.execution.id == named for post in self.dispatcher.posts.copy())

    def _end_the_show(self) -> None:
        worker, self._showing = self._showing, None
        if worker:
            worker.end_show()

    def _discard_spent_jobs(self) -> None:
        for worker in self._workers:
            if worker.has_spent_jobs:
                worker.discard_spent_jobs()

    def _report(self) -> None:
        with self._trouble.survived():
            pipeline = self._connection.pipeline(transaction=False)
            runs = len(self.dispatcher.posts)
            for number, worker in enumerate(self._workers):
                worker.report(pipeline, has_a_run=number < runs)
            pipeline.exists(WORKERS_SUSPENDED)
            self.dispatcher.is_suspended = bool(pipeline.execute()[-1])
            self._obey_commands()

    def _obey_commands(self) -> None:
        if not self._commands.subscribed:
            self._commands.subscribe(*(worker.pubsub_channel_name for worker in self._workers))
        while message := self._commands.get_message():
            for worker in self._workers:
                addressed = message["channel"].decode() == worker.pubsub_channel_name
                if addressed and message["type"] == "message":
                    worker.handle_payload(message)  # type: ignore[no-untyped-call]


def require_one_transport(names: Sequence[str]) -> None:
    """Raises if one RQ worker cannot serve these queues."""
    for name in names:
        if problem := queue_problem(name):
            raise ImproperlyConfigured(problem)
        if _transport(name) != _transport(names[0]):
            raise ImproperlyConfigured(
                f"The queues {names[0]!r} and {name!r} differ in their Redis connection or "
                "serializer, so one RQ worker cannot serve both. Start a worker for each, "
                f"as in: manage.py reactor_worker {name}"
            )


def _transport(name: str) -> object:
    options = settings.RQ_QUEUES[name]
    return filter_connection_params(options), options.get("SERIALIZER")
