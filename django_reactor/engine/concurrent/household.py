"""What the executions of one process share: a thread, their commits, and room for their code."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextvars import Context
from uuid import UUID

from django_reactor import notifiers, surroundings
from django_reactor.engine.concurrent.committer import Committer
from django_reactor.engine.concurrent.demand import Demand
from django_reactor.engine.concurrent.fibers import Scheduler
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.seats import ClerkSeat, GuestSeat, Seat
from django_reactor.storage.sessions.desks import Desk

#: How many `async def` bodies may be in a sync call at once, unless there are more threads.
_DESKS, _ESCORTS = 4, 8
#: Clerks are added up to the first while they are busy, and the second while all wait for locks.
_BUSY_CLERKS, _MOST_CLERKS = 3, 16
_LOOK_EVERY = 0.05
_STUCK_AFTER = 0.2


class Household:
    def __init__(self, threads: int, first_seat: GuestSeat | None = None) -> None:
        """Whoever gives a `first_seat` serves it."""
        self.scheduler, self.committer = Scheduler(), Committer()
        given = [first_seat] if first_seat else []
        self.threads = Pool(lambda: given.pop() if given else GuestSeat().started(), threads)
        self.demand = Demand(self.threads)
        #: For `async def` bodies that need one thread and its connections from start to end.
        self.escorts = Pool(lambda: GuestSeat().started(), max(threads, _ESCORTS))
        self.desks = Pool(Desk.new, max(threads, _DESKS))
        self.companions = Pool(lambda: Seat().started())
        self.clerks: Pool[ClerkSeat] = Pool(
            lambda: ClerkSeat(is_spare=bool(self.clerks.made)).started(), 1
        )
        #: Each has caches of its own, which need not be safe to share.
        self._contexts: list[Context] = []
        self._at_rest: defaultdict[str, list[UUID]] = defaultdict(list)
        self._next_look = 0.0

    def open(self) -> None:
        """A clerk connects ahead of need: by then the server may have no connection to spare."""
        self.clerks.ask(self.clerks.release)

    def start(self, work: Callable[[], None]) -> None:
        context = self._contexts.pop() if self._contexts else surroundings.with_caches()

        def in_its_context() -> None:
            work()
            self._contexts.append(context)

        self.scheduler.spawn(in_its_context, context.copy())

    def turn(self, until: float, *, stopping: bool) -> None:
        """Let every fiber go on that can. With none, wait for one until this monotonic time."""
        now = time.monotonic()
        self.scheduler.run_ready(max(0, min(until, self.committer.next_due, self._next_look) - now))
        while self._at_rest:
            queue, ids = self._at_rest.popitem()
            notifiers.for_queue(queue).run_changed(*ids)
        self.committer.send()
        if now >= self._next_look:
            self._look_after_waiters(stopping)
            self._next_look = now + _LOOK_EVERY

    def came_to_rest(self, queue: str, run_id: UUID) -> None:
        """Its waiters are told at the end of this turn, with the others'."""
        self._at_rest[queue].append(run_id)

    def close(self) -> None:
        """Once no fiber is left."""
        pools = self.threads, self.escorts, self.companions, self.clerks
        seats: list[Seat] = [seat for pool in pools for seat in pool.made]
        for seat in seats:
            seat.give(None)
        for seat in seats:
            seat.join()
        for desk in self.desks.made:
            desk.close()

    def _look_after_waiters(self, stopping: bool) -> None:
        self.threads.turn_away(everyone=stopping)
        if stopping:
            self.escorts.turn_away(everyone=True)
        if (waited := self.clerks.longest_wait) > _LOOK_EVERY:
            is_stuck = min(waited, time.monotonic() - self.clerks.released_at) > _STUCK_AFTER
            if self.clerks.size < (_MOST_CLERKS if is_stuck else _BUSY_CLERKS):
                self.clerks.grow()
