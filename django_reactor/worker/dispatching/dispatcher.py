"""The engine's thread: it claims executions, gives each its turns, and sends their commits."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import cast
from uuid import UUID

from django_reactor.conf import config
from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.demand import SOON
from django_reactor.engine.concurrent.household import Household
from django_reactor.engine.concurrent.runtime import ConcurrentRuntime
from django_reactor.engine.concurrent.seats import GuestSeat
from django_reactor.models import Execution
from django_reactor.storage.db.health import Health
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.storage.queueing import announcements
from django_reactor.storage.queueing.leases import Lease, heartbeat
from django_reactor.worker.activity import Board, Slot
from django_reactor.worker.crashes import execute_reporting_crashes
from django_reactor.worker.dispatching.claiming import Claimer
from django_reactor.worker.dispatching.quarantine import ALONE_AFTER
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.trouble import Trouble

#: How long it claims nothing after an error.
_REST = 0.5


@dataclass(eq=False, slots=True)
class Post:
    """An execution in flight."""

    execution: Execution
    slot: Slot
    runtime: ConcurrentRuntime


class Dispatcher:
    def __init__(
        self,
        options: WorkerOptions,
        stopping: threading.Event,
        board: Board,
        first_seat: GuestSeat | None,
    ) -> None:
        self._options, self._stopping, self._board = options, stopping, board
        self._household = Household(options.threads, first_seat)
        self._claimer = Claimer(options.queues, options.concurrency)
        self.posts: set[Post] = set()
        #: Set while it would act on a hint at once. Otherwise hints are better left to others.
        self.listening = threading.Event()
        #: Whether an operator has asked workers to take nothing for now.
        self.is_suspended = False
        self.loop_is_blocked = False
        #: The seats of the project's own jobs.
        self._lent: set[GuestSeat] = set()
        #: Suspects that wait for the others to end, each with its lease, and until when.
        self._held_back: dict[Post, tuple[Lease, float]] = {}
        self._trouble = Trouble("Taking runs")
        self._run_trouble = Trouble("Executing a run")
        self._job_trouble = Trouble("Tidying up after a job")
        self._resting_until = 0.0

    def run(self, has_intake: Callable[[], bool]) -> None:
        """Until it is stopping, and nothing is in flight or can still be handed to it."""
        household, stopping = self._household, self._stopping
        with closing(Lifeline("commits", may_be_slow=True)) as lifeline, lifeline.in_use():
            self._health = Health([lifeline.database])
            household.open()
            while self.posts or not stopping.is_set() or has_intake():
                household.turn(self._claim(), stopping=stopping.is_set())
                if self._held_back:
                    self._start_held_back()
        household.close()

    # From other threads

    def hint(self, queue: str | None = None) -> None:
        """Something may be due."""
        self.listening.clear()
        self._claimer.hint(queue)
        self._household.scheduler.interrupt()

    @property
    def is_open(self) -> bool:
        """Whether the process takes work at all."""
        is_closed = self.is_suspended or self._claimer.quarantine.is_closed
        return not is_closed and not self._stopping.is_set()

    def look_soon(self) -> None:
        """Something is due, in some queue."""
        for queue in self._options.queues:
            self.hint(queue)

    def lend_a_seat(self, patience: float) -> GuestSeat | None:
        """For one of the project's own jobs. It waits in line with the runs."""
        wake, wait = fibers.waiter()
        self._household.threads.ask(wake, patience)
        if seat := cast("GuestSeat | None", wait()):
            self._lent.add(seat)
        return seat

    def take_back(self, seat: GuestSeat) -> None:
        self._lent.remove(seat)
        self._household.threads.release(seat)
        self._household.scheduler.interrupt()

    def perform(self, seat: GuestSeat, job: Callable[[], None]) -> None:
        """Have a lent seat do this, which must not raise, and then take it back."""
        slot = self._board.take()

        def work() -> None:
            slot.enter(seat.native_id)
            # What it leaves in its context or on its connections must reach no run.
            with self._job_trouble.survived():
                seat.belongings.copy().run(seat.do, partial(seat.sessions.lent_to, job))
            self._board.give_back(slot)
            self.take_back(seat)

        seat.give(work)

    # Its own

    def _claim(self) -> float:
        """Returns when it is next to be called, if nothing happens before."""
        household, claimer = self._household, self._claimer
        room = self._options.concurrency - len(self.posts)
        if (
            room <= 0
            or not self.is_open
            or (self._trouble.ongoing and time.monotonic() < self._resting_until)
        ):
            self._listen(False)
            return math.inf
        found: list[Execution] = []
        with self._trouble.survived():
            self._health.refresh()
            on_the_loop = not self.loop_is_blocked and household.desks.longest_wait < SOON
            claimer.claim(found, room, self._room_on_threads(), on_the_loop=on_the_loop)
        for execution in found:
            self._admit(execution)
        if self._trouble.ongoing:
            self._resting_until = time.monotonic() + _REST
            claimer.hint(None)
            return math.inf
        self._listen(claimer.takes_any and not claimer.is_streaming and self._room_on_threads() > 0)
        return claimer.next_look

    def _room_on_threads(self) -> int:
        household = self._household
        return 0 if household.escorts.longest_wait else household.demand.room(len(self._lent))

    def _listen(self, is_listening: bool) -> None:
        if is_listening != self.listening.is_set():
            self.listening.set() if is_listening else self.listening.clear()

    def _admit(self, execution: Execution) -> None:
        slot = self._board.take()
        slot.hold(execution.id, cast(UUID, execution.token))
        post = Post(
            execution, slot, ConcurrentRuntime(execution, self._household, self._stopping, slot)
        )
        self.posts.add(post)
        if execution.crashes < ALONE_AFTER:
            self._start(post)
        else:
            heartbeat.add(lease := Lease(execution.id, execution.token))
            # For one lease at most, since a neighbour may never end.
            self._held_back[post] = lease, time.monotonic() + config().lease

    def _start_held_back(self) -> None:
        is_alone = len(self.posts) == len(self._held_back) and not self._lent
        for post, (lease, until) in [*self._held_back.items()]:
            if is_alone or time.monotonic() > until or self._stopping.is_set():
                del self._held_back[post]
                heartbeat.discard(lease)
                self._start(post)

    def _start(self, post: Post) -> None:
        if self._claimer.needs_a_thread(post.execution):
            self._household.demand.expect(post.runtime)
        self._household.start(partial(self._execute, post))

    def _take(self, queue: str) -> bool:
        """From any thread. It spares the work a job, and the way through Redis."""
        if will_look := self.listening.is_set() and queue in self._options.queues:
            self.hint(queue)
        return will_look

    def _execute(self, post: Post) -> None:
        announcements.taker.set(self._take)
        try:
            with self._run_trouble.survived():
                execute_reporting_crashes(post.execution, post.runtime)
        finally:
            self.posts.remove(post)
            if post.runtime.found_no_room:
                self._claimer.shun(post.execution.reactor)
            self._board.give_back(post.slot)
            self._claimer.quarantine.discharge(post.execution)
