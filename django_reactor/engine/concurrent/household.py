"""What the executions of one process share: a thread, their commits, and room for their code."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import Context
from uuid import UUID

from django_reactor import notifiers, surroundings
from django_reactor.engine.concurrent.committer import Committer
from django_reactor.engine.concurrent.demand import ThreadDemand
from django_reactor.engine.concurrent.fibers import FiberScheduler
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.seats import ClerkSeat, GuestSeat, Seat
from django_reactor.storage.sessions.desks import Desk, connections_are_short

#: Each may open a connection. There are as many as threads, if that is more.
_DESKS, _ESCORTS = 4, 8
#: Clerks are added up to the first while they are busy, and the second while all wait for locks.
_BUSY_CLERKS, _MOST_CLERKS = 3, 16
_LOOK_EVERY = 0.05
_STUCK_AFTER = 0.2
_HELPER_STUCK_AFTER = 0.01
#: Runs beyond these connect to a cache anew, if they use one from the event loop.
_MOST_CONTEXTS = 1000
_TRIM_AFTER = 10.0
_IDLE_COMPANIONS, _IDLE_FIBERS = 16, 500


class Household:
    def __init__(self, threads: int, first_seat: GuestSeat | None = None) -> None:
        """Whoever gives a `first_seat` serves it."""
        self.scheduler = FiberScheduler()
        self.committer = Committer(self.scheduler)
        given = [first_seat] if first_seat else []
        self.threads = Pool(lambda: given.pop() if given else GuestSeat().started(), threads)
        self.demand = ThreadDemand(self.threads)
        #: For `async def` bodies that need one thread and its connections from start to end.
        self.escorts = Pool(lambda: GuestSeat().started(), max(threads, _ESCORTS))
        #: For parallel steps beyond the one that has its run's thread or escort.
        self.extras = Pool(lambda: GuestSeat().started())
        self.desks = Pool(Desk.new, max(threads, _DESKS))
        self.companions = Pool(lambda: Seat().started())
        #: For the rest of users' code. It is mostly quick, and then one thread does it fastest.
        self.helpers = Pool(lambda: Seat().started(), 1)
        self.clerks = Pool(lambda: ClerkSeat().started(), 1)
        #: Each has caches of its own, which need not be safe to share.
        self._contexts: list[Context] = []
        self._contexts_made = 0
        self._at_rest: defaultdict[str, list[UUID]] = defaultdict(list)
        self._next_look = self._trim_at = 0.0

    def open(self) -> None:
        """A clerk connects ahead of need: by then the server may have no connection to spare."""
        self.clerks.ask(self.clerks.release)

    @property
    def clerks_have_stuck(self) -> bool:
        return self.clerks.size > _BUSY_CLERKS

    def start(self, work: Callable[[], None]) -> None:
        if not self._contexts and self._contexts_made == _MOST_CONTEXTS:
            self.scheduler.spawn(work, Context())
            return
        self._contexts_made += not self._contexts
        context = self._contexts.pop() if self._contexts else surroundings.with_caches()

        def in_its_context() -> None:
            work()
            self._contexts.append(context)

        self.scheduler.spawn(in_its_context, context.copy())

    def turn(self, until: float, *, stopping: bool) -> None:
        """Let every fiber go on that can. With none, wait for one until this monotonic time."""
        now = time.monotonic()
        if waited := self.helpers.longest_wait:
            until = min(until, now + _HELPER_STUCK_AFTER)
            if min(waited, now - self.helpers.released_at) > _HELPER_STUCK_AFTER:
                self.helpers.grow()
        until = 0 if self.committer.has_members else min(until, self._next_look)
        self.scheduler.run_ready(max(0, until - now))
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
        pools = self.threads, self.escorts, self.extras, self.companions, self.helpers, self.clerks
        seats: list[Seat] = [seat for pool in pools for seat in pool.made]
        self._close(seats, self.desks.made)
        self.scheduler.dismiss()
        for seat in seats:
            seat.join()

    def _look_after_waiters(self, stopping: bool) -> None:
        self.threads.turn_away(everyone=stopping)
        self.escorts.turn_away(everyone=stopping)
        clerks, desks, now = self.clerks, self.desks, time.monotonic()
        if (waited := clerks.longest_wait) > _LOOK_EVERY:
            is_stuck = min(waited, now - clerks.released_at) > _STUCK_AFTER
            if clerks.size < (_MOST_CLERKS if is_stuck else _BUSY_CLERKS):
                clerks.grow()
            clerks.turn_away(everyone=False)
        # Those that have the desks may be waiting for these. Ever slower, as each connects.
        is_stuck = min(desks.longest_wait, now - desks.released_at) > _LOOK_EVERY + desks.size / 100
        if is_stuck and not connections_are_short():
            desks.grow()
        if waited or desks.longest_wait:
            self._trim_at = now + _TRIM_AFTER
        elif now > self._trim_at:
            self._trim_at = now + _TRIM_AFTER
            spare = *self.companions.trim(_IDLE_COMPANIONS), *self.extras.trim(_IDLE_COMPANIONS)
            self._close([*clerks.trim(), *self.helpers.trim(), *spare], desks.trim())
            self.scheduler.dismiss(keep=_IDLE_FIBERS)

    def _close(self, seats: Sequence[Seat], desks: Sequence[Desk]) -> None:
        for seat in seats:
            seat.give(None)
        for desk in desks:
            desk.close()
