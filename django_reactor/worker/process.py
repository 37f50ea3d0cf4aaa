"""One worker process: the engine's thread, with an intake, timers and pruning beside it."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from django.db import connections

from django_reactor.engine.concurrent.seats import GuestSeat
from django_reactor.engine.context import reporter
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.worker.activity import Activity
from django_reactor.worker.dispatching import stalls
from django_reactor.worker.dispatching.dispatcher import Dispatcher
from django_reactor.worker.dispatching.stragglers import Stragglers
from django_reactor.worker.maintenance import TICK, Timers, keep_indexing, keep_pruning
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.presence import Presence
from django_reactor.worker.queues import open_intake
from django_reactor.worker.scheduler import Scheduler

logger = logging.getLogger("django_reactor")

_BURST_TICK = 0.05
#: A database that does not answer keeps a process from starting no longer than this.
_SIGNING_IN = 2.0


class WorkerProcess:
    def __init__(
        self, options: WorkerOptions, stopping: threading.Event, activity: Activity, number: int = 0
    ) -> None:
        self._options, self._stopping, self._activity = options, stopping, activity
        # Only on the main thread can SIGALRM interrupt a step that overruns.
        is_main = options.threads == 1 and threading.current_thread() is threading.main_thread()
        self._seat = GuestSeat()
        self._dispatcher = Dispatcher(
            options, stopping, activity.boards[number], self._seat if is_main else None
        )
        self._stragglers = Stragglers(self._dispatcher.posts)
        self._intake = open_intake(options, self._dispatcher, stopping, on_main_thread=is_main)
        self._timers = Timers(options.queues)
        self._scheduler = Scheduler(burst=options.burst)
        self._presence = Presence(options, activity.boards[number])

    def run(self) -> None:
        """Work until `stopping` is set and the steps in flight have ended."""
        finished, options = threading.Event(), self._options
        self._intake.open()
        signed_in = threading.Event()
        timers = _start("timers", partial(self._keep_time, signed_in, finished))
        signed_in.wait(_SIGNING_IN)
        logger.info(
            "Worker %d is ready. Queues: %s. Threads: %d. Runs at once: %d.",
            os.getpid(),
            ", ".join(options.queues),
            options.threads,
            options.concurrency,
        )
        listener = _start("intake", self._intake.listen)
        helpers = [
            _start("reports", partial(self._intake.keep_open, finished)),
            timers,
            _start("stalls", partial(self._look_for_stalls, finished)),
            _start("indexing", partial(keep_indexing, self._stopping)),
            _start("pruning", partial(keep_pruning, self._stopping)),
        ]
        dispatched: Future[None] = Future()
        helpers.append(_start("engine", partial(self._dispatch, listener, dispatched)))
        try:
            self._seat.serve()
            dispatched.result()
        finally:
            self._stopping.set()
            finished.set()
        for helper in helpers:
            helper.join()
        reporter.finish()
        logger.info("Worker %d has stopped.", os.getpid())

    def _dispatch(self, listener: threading.Thread, dispatched: "Future[None]") -> None:
        try:
            self._dispatcher.run(listener.is_alive)
            dispatched.set_result(None)
        except BaseException as error:
            dispatched.set_exception(error)
        self._seat.give(None)

    def _look_for_stalls(self, finished: threading.Event) -> None:
        watched = stalls.Stalls(self._dispatcher)
        while not finished.wait(stalls.LOOK_EVERY):
            watched.look()

    def _keep_time(self, signed_in: threading.Event, finished: threading.Event) -> None:
        with closing(Lifeline("timers")) as lifeline, lifeline.in_use():
            self._report_and_fire()
            signed_in.set()
            if self._options.burst:
                self._tick_until_quiet()
            while not self._stopping.is_set():
                self._tick()
                pause = self._timers.until_next_tick
                if self._timers.has_database:
                    pause = min(pause, self._scheduler.until_next_look)
                self._stopping.wait(pause)
            self._presence.sign_out()
        self._scheduler.finish()
        while not finished.wait(TICK):
            self._stragglers.report()

    def _tick(self) -> None:
        self._timers.tick()
        if self._timers.found_work:
            # Jobs are only hints. Redis may be down, refuse them, or evict them without a word.
            self._dispatcher.hint()
        if self._timers.has_database:
            self._report_and_fire()
        self._stragglers.report()

    def _report_and_fire(self) -> None:
        self._presence.report_if_due()
        self._scheduler.look()

    def _tick_until_quiet(self) -> None:
        """Stop after two quiet ticks in a row: a job just taken is, for a moment, seen nowhere."""
        last_rest = None
        while not self._stopping.is_set() and not self._dispatcher.is_suspended:
            rest = self._activity.rest_mark()
            is_firing = self._scheduler.is_busy  # First, or its run could come unseen.
            self._tick()
            if is_firing or self._timers.found_work or self._intake.has_jobs():
                rest = None
            if rest is not None and rest == last_rest == self._activity.rest_mark():
                break
            last_rest = rest
            self._stopping.wait(_BURST_TICK)
        self._stopping.set()


def _start(name: str, work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        finally:
            connections.close_all()

    thread = threading.Thread(target=run, name=f"reactor-{name}")
    thread.start()
    return thread
