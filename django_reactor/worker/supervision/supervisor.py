"""Forks the worker's processes, and does for them what a stuck or dead process cannot."""

import logging
import os
import signal
import socket
import threading
import time
from uuid import UUID

from django.db import connections
from django.utils import autoreload

from django_reactor.conf import config
from django_reactor.storage import workers
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.storage.queueing import leases
from django_reactor.storage.rescue import rescue
from django_reactor.storage.rescue.orphans import Orphan
from django_reactor.worker.activity import Activity
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.process import WorkerProcess
from django_reactor.worker.stopping import exit_at_once, stop_on_signals
from django_reactor.worker.supervision.child import ChildProcess
from django_reactor.worker.supervision.forking import WATCH_EVERY
from django_reactor.worker.trouble import Trouble

logger = logging.getLogger("django_reactor")

#: A child that dies younger than this is replaced only then, so that a crash loop stays slow.
_SHORTEST_LIFE = 1.0
_LONGEST_LOOK = 0.5
_TRY_AGAIN_IN = 0.5
_MOST_GENERATIONS = 16
_RESCUES_AT_ONCE = 600


def run_worker(options: WorkerOptions, *, owns_process: bool) -> None:
    """Code that calls for one process gets its own, with its mocks and its in-memory database."""
    stopping = threading.Event()
    if options.processes > 1 or options.megabytes or (owns_process and hasattr(os, "fork")):
        Supervisor(options).run(stopping)
        return
    with stop_on_signals(stopping):
        WorkerProcess(options, stopping, Activity(1, options.slots)).run()


def run_reloading(options: WorkerOptions) -> None:
    """Django's reloader ends this process on a change. The steps in flight finish first."""
    stopping, supervising = threading.Event(), threading.Lock()

    def supervise() -> None:
        with supervising:
            Supervisor(options).run(stopping)

    try:
        autoreload.run_with_reloader(supervise)
    finally:
        stopping.set()
        supervising.acquire()


class Supervisor:
    """It runs no step and keeps no thread, so it is never stuck with them, and can fork."""

    def __init__(self, options: WorkerOptions) -> None:
        self._options = options
        # A child that is being replaced works beside its replacement until its other steps end.
        self._activity = Activity(_MOST_GENERATIONS * options.processes, options.slots)
        self._children: list[ChildProcess] = []
        #: When each missing child may be started.
        self._vacancies = [0.0] * options.processes
        self._leases: dict[tuple[UUID, UUID | None], leases.Lease] = {}
        #: The rescues of dead children's runs that are still to be made, and until when to try.
        self._orphans: list[tuple[Orphan, float]] = []
        #: The processes that have died, and are still listed as workers.
        self._dead: list[int] = []
        self._lifeline = Lifeline("the supervisor")
        self._trouble = Trouble("Looking after the workers' leases")
        self._next_try = self._next_renewal = 0.0

    def run(self, stopping: threading.Event) -> None:
        self._tether = os.pipe()
        try:
            with stop_on_signals(stopping, on_second=self._kill_all):
                while (self._children or self._vacancies) and not stopping.is_set():
                    self._fill_vacancies()
                    self._look()
                for child in self._children:
                    child.signal(signal.SIGTERM)
                while self._children or self._orphans:
                    self._look()
        finally:
            self._lifeline.close()
            for end in self._tether:
                os.close(end)

    def _fill_vacancies(self) -> None:
        free = set(range(len(self._activity.boards))) - {child.number for child in self._children}
        self._vacancies.sort()
        while free and self._vacancies and self._vacancies[0] <= time.monotonic():
            self._lifeline.close()
            _close_database_connections()
            child = ChildProcess(self._options, self._activity, free.pop())
            child.start(self._tether)
            self._children.append(child)
            del self._vacancies[0]
            if not free:
                logger.error("Too many old workers are still ending. No more can be replaced.")

    def _look(self) -> None:
        began = time.monotonic()
        time.sleep(WATCH_EVERY)
        elapsed = min(time.monotonic() - began, _LONGEST_LOOK)
        for child in list(self._children):
            child.look(elapsed)
            if child.exit_code is not None:
                self._bury(child)
                continue
            was_retired = child.retired_at is not None
            child.enforce_limits()
            if child.retired_at is not None and not was_retired:
                self._vacancies.append(child.born_at + _SHORTEST_LIFE)
        if time.monotonic() >= self._next_try:
            with self._trouble.survived():
                self._look_after_leases()
            if self._trouble.ongoing:
                self._lifeline.close()
                self._next_try = time.monotonic() + min(_TRY_AGAIN_IN, leases.beat_interval())

    def _bury(self, child: ChildProcess) -> None:
        self._children.remove(child)
        until = time.monotonic() + config().lease
        self._orphans += [(orphan, until) for orphan in child.orphans()]
        has_stopped = child.exit_code == 0 and not child.board.counts.taken
        child.board.clear()
        if child.exit_code:
            self._dead.append(child.pid)
        if child.retired_at is not None or (
            has_stopped and (self._options.burst or self._options.processes == 1)
        ):
            return
        if not has_stopped:
            logger.warning("Worker %s ended (code %s). Replacing it.", child.pid, child.exit_code)
        self._vacancies.append(child.born_at + _SHORTEST_LIFE)

    def _look_after_leases(self) -> None:
        self._orphans = [x for x in self._orphans if time.monotonic() < x[1]]
        self._lifeline.open()
        if (now := time.monotonic()) >= self._next_renewal:
            self._renew()
            self._next_renewal = now + config().lease / 12
        if self._orphans:
            some, rest = self._orphans[:_RESCUES_AT_ONCE], self._orphans[_RESCUES_AT_ONCE:]
            with self._lifeline.in_use():
                busy = set(rescue.after_death([orphan for orphan, _ in some]))
            self._orphans = rest + [x for x in some if x[0] in busy]
        if self._dead:
            dead, self._dead = self._dead, []  # Tried once, since they lapse by themselves.
            with self._lifeline.in_use():
                workers.sign_out(host=socket.gethostname(), pid__in=dead)

    def _renew(self) -> None:
        """A child renews its own, unless a body keeps the global lock or it cannot connect."""
        living = [child for child in self._children if not child.is_frozen]
        held = [lease for child in living for x in child.board.slots if (lease := x.lease)]
        self._leases = {x.pair: self._leases.get(x.pair, x) for x in held}
        long_ago = time.monotonic() - config().lease / 3
        if old := [x for x in self._leases.values() if x.renewed_at < long_ago]:
            with self._lifeline.in_use():
                leases.renew(old)

    def _kill_all(self, number: int) -> None:
        for child in self._children:
            child.signal(signal.SIGKILL)
        exit_at_once(number)


def _close_database_connections() -> None:
    """Children must share no socket with their parent."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if connection.settings_dict["OPTIONS"].get("pool"):
            connection.close_pool()  # type: ignore[attr-defined]
