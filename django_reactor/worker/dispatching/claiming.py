"""When a process looks for due executions, and how many it takes: only what it can start soon."""

import math
import time
from collections import deque
from collections.abc import Sequence

from django_reactor import notifiers
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.definition.plan import Plan
from django_reactor.definition.registry import all_plans
from django_reactor.engine.nodes.step.call import needs_of
from django_reactor.engine.runtime import Needs
from django_reactor.models import Execution
from django_reactor.notifiers.base import TrackTurns
from django_reactor.state.history import RUN
from django_reactor.storage.queueing import claims
from django_reactor.surroundings import propagators
from django_reactor.worker.dispatching import stream
from django_reactor.worker.dispatching.quarantine import Quarantine

#: While no hint can be expected.
POLL_EVERY = 0.04
_MOST_AT_ONCE, _MOST_ON_TRUST = 500, 100
#: How far down a queue a process looks for what it can start, if it cannot take the first.
_LOOK_AHEAD = 1000


class Claimer:
    def __init__(self, queues: Sequence[str], concurrency: int) -> None:
        self.quarantine = Quarantine()
        self._queues, self._concurrency = deque(queues), concurrency
        self._names = queues
        #: Other threads add to these.
        self._due, self._may_have_suspects = {*queues}, True
        #: For each queue, the most in one claim since any needed a thread.
        self._floaters = dict.fromkeys(queues, 0)
        self._turns = {queue: TrackTurns() for queue in queues}
        self._stream = stream.Stream()
        self._poll_at = self._look_ahead_at = 0.0
        self.takes_any = True
        #: The reactors whose bodies need no thread, and the others.
        self._floating = {plan.name for plan in all_plans() if _floats(plan) and not propagators()}
        self._plain = {plan.name for plan in all_plans()} - self._floating
        #: Those that it can start just now, if it cannot take whatever is first.
        self._startable: set[str] = set()
        #: Their runs have come to need a thread all the same, as for a hook, and found none.
        self._shunned: set[str] = set()

    @property
    def is_streaming(self) -> bool:
        return bool(self._stream.pause)

    @property
    def next_look(self) -> float:
        """By the monotonic clock, unless a hint comes or room is made before that."""
        if self.takes_any:
            return 0 if self._due else self._poll_at
        return self._look_ahead_at if self._startable else math.inf

    def needs_a_thread(self, execution: Execution) -> bool:
        return execution.reactor not in self._floating

    def shun(self, reactor: str) -> None:
        """Until a thread is free."""
        self._shunned.add(reactor)

    def hint(self, queue: str | None) -> None:
        """From any thread. None is for any queue, and for suspects."""
        self._due.update([queue] if queue else self._names)
        self._may_have_suspects |= queue is None

    def claim(
        self, found: list[Execution], room: int, on_threads: int, *, on_the_loop: bool
    ) -> None:
        """Adds to `found`, so that an error loses nothing that has been claimed."""
        self._room, self._on_threads = min(room, _MOST_AT_ONCE), on_threads
        self.takes_any, now = on_threads > 0 and on_the_loop, time.monotonic()
        if on_threads > 0:
            self._shunned.clear()
        if on_the_loop:
            self._startable = self._floating - self._shunned if self._shunned else self._floating
        else:
            self._startable, self._room = self._plain, min(self._room, on_threads)
        if self._room <= 0 or not (self.takes_any or self._startable):
            self._startable = set()
            return
        self._claim_suspects(found)
        if self.quarantine.is_closed:
            return
        before = len(found)
        has_looked = self.takes_any and self._claim_the_first(found, now)
        is_choosy = not self.takes_any or self._on_threads <= 0
        if is_choosy and self._startable and now >= self._look_ahead_at:
            has_looked = True
            self._claim_the_startable(found, now)
        if has_looked:
            self._plan_the_next_look(len(found) - before, now, is_busy=room < self._concurrency)

    def _claim_the_first(self, found: list[Execution], now: float) -> bool:
        """Says whether it had reason to look."""
        queues = [*self._queues]
        if now >= self._poll_at:
            is_sure = self.is_streaming and len(queues) == 1
            self._due.update(queues if is_sure else claims.busy_queues(queues))
        elif not self._due:
            return False
        self._queues.rotate()  # They take turns at the front, so that a busy one starves no other.
        for queue in queues:
            if queue in self._due and min(self._room, self._on_threads) > 0:
                # Where the last all needed no thread, these are unlikely to.
                extra = min(2 * self._floaters[queue], _MOST_ON_TRUST)
                limit = min(self._room, self._on_threads + extra)
                self._due.remove(queue)  # First, since a hint may come meanwhile.
                claimed = claims.claim_next(queue, limit, suspects=False, turns=self._turns[queue])
                self._count(found, claimed)
                if len(claimed) == limit:
                    self._due.add(queue)
                if claimed:
                    all_float = self._floating.issuperset(x.reactor for x in claimed)
                    self._floaters[queue] = max(len(claimed), self._floaters[queue]) * all_float
        return True

    def _claim_the_startable(self, found: list[Execution], now: float) -> None:
        before = len(found)
        for queue in self._queues:
            if self._room > 0:
                claimed = claims.claim_first_of(
                    queue, self._startable, self._room, within=_LOOK_AHEAD, turns=self._turns[queue]
                )
                self._count(found, claimed)
        has_found = len(found) > before
        self._look_ahead_at = now + (stream.SHORTEST_PAUSE if has_found else POLL_EVERY)

    def _plan_the_next_look(self, claimed: int, now: float, *, is_busy: bool) -> None:
        self._stream.note(claimed, now, is_busy=is_busy, is_complete=not self._due)
        is_deaf = any(notifiers.for_queue(queue).is_losing_hints() for queue in self._queues)
        self._poll_at = now + (self._stream.pause or (POLL_EVERY if is_deaf else math.inf))

    def _claim_suspects(self, found: list[Execution]) -> None:
        quarantine = self.quarantine
        if self._may_have_suspects:
            self._may_have_suspects = False
            length = max(self._concurrency, _LOOK_AHEAD)
            quarantine.see(x for queue in self._queues for x in claims.suspects(queue, length))
        if quarantine.knows_suspects:
            claimed = claims.claim_these(quarantine.choose(self._takes_one))
            found += claimed
            for suspect in claimed:
                quarantine.admit(suspect)

    def _takes_one(self, reactor: str) -> bool:
        needs_a_thread = reactor not in self._floating
        if self._room <= 0 or (needs_a_thread and self._on_threads <= 0):
            return False
        self._room -= 1
        self._on_threads -= needs_a_thread
        return True

    def _count(self, found: list[Execution], claimed: list[Execution]) -> None:
        found += claimed
        self._room -= len(claimed)
        self._on_threads -= sum(map(self.needs_a_thread, claimed))


def _floats(plan: Plan) -> bool:
    steps = (step for _, step in plan.all_steps() if isinstance(step, StepDefinition))
    return all(needs_of(step, RUN) is Needs.LOOP for step in steps)
