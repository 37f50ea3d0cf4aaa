"""Looks after the runs that nothing else would wake: after a deploy, or in a deadlock.

A parked run has no timer, and meets new code only when it is woken. The patrol calls none of the
user's code: it wakes the run, whose executor sees what has changed. It shares the timers' thread,
so it leaves whatever is locked for a later round.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from uuid import UUID

from django.core.exceptions import ImproperlyConfigured

from django_reactor import notifiers
from django_reactor.definition import paths, registry
from django_reactor.definition.limits import RateLimit
from django_reactor.engine import deploys
from django_reactor.engine.limits import deadlocks
from django_reactor.state.holders import Holder
from django_reactor.statuses import Request, Status
from django_reactor.storage.db import database
from django_reactor.storage.limits import contention, grants, holds, rate_waiters
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Hold

#: Seconds between two rounds, at least.
PAUSE = 3.0
#: It rests this many times as long as a round took, however many keys are in use.
_REST = 20


class Patrol:
    def __init__(self, queues: Sequence[str] = ()) -> None:
        self._queues = queues
        self._began = self._next_round = self._next_review = time.monotonic()
        self._round: Iterator[None] | None = None
        #: Since when this process has known that it lacks an interrupt, by reactor and path.
        self._missed_since: dict[tuple[str, str], float] = {}

    def advance(self, seconds: float) -> bool:
        """Work for about so long, if a round is due. Says whether that round is unfinished."""
        now = time.monotonic()
        if self._round is None and now < self._next_round:
            return False
        # Set aside, so that an error ends this round and the next begins afresh.
        steps, self._round = self._round or self._steps(now), None
        self._next_round = max(self._next_round, now)
        try:
            for _ in steps:
                if time.monotonic() - now > seconds:
                    self._round = steps
                    return True
            return False
        finally:
            worked = time.monotonic() - now
            self._next_round += _REST * worked + (0 if self._round else PAUSE)

    def _steps(self, now: float) -> Iterator[None]:
        # A new process may have new code. Old ones take some of what it wakes until they are
        # gone, so it reviews again each time that its age has doubled.
        reviewing = now >= self._next_review
        yield from self.lines(reviewing=reviewing)
        yield from self.rate_lines()
        if reviewing:
            yield from self.pauses(deploys.grace())
            self._next_review = now + (now - self._began)

    def lines(self, *, reviewing: bool) -> Iterator[None]:
        for firsts in contention.first_waiters():
            digests = [hold.digest for hold in firsts]
            for digest in digests if reviewing else ():
                yield from self._review(digest)
            # Its run would release it in the end, but may itself be waiting for it.
            self._clear_undeclared(contention.held_by_ended_elements(digests))
            for victim in deadlocks.victims_behind(firsts):
                database.transact(partial(_wake, victim.place))
            yield

    def rate_lines(self) -> Iterator[None]:
        """Each waiter that is admitted calls the next. This does so for one that never came."""
        paced = [
            plan.name
            for plan in registry.all_plans()
            if any(isinstance(limit, RateLimit) for limit in plan.all_limits)
        ]
        if paced and contention.any_parked(paced):
            with suppress(ImproperlyConfigured):  # A system check says so, and each run there.
                yield from notifiers.rate_counters().tend(rate_waiters.call_unless_locked)

    def pauses(self, grace: float) -> Iterator[None]:
        """Block the runs that are paused at an interrupt which no deploy has brought back."""
        for pending in contention.paused_at(self._queues):
            runs, now = contention.runs_of(pending, self._queues), time.monotonic()
            for interrupt in pending:
                run = runs.get(interrupt.execution_id)
                if run and (reason := deploys.why_not_resumable(run, interrupt)):
                    site = run.reactor, paths.without_indexes(interrupt.path)
                    if now - self._missed_since.setdefault(site, now) >= grace:
                        database.transact(partial(_block, runs.pop(run.id).id, reason))
            yield

    def _review(self, digest: UUID) -> Iterator[None]:
        """Wake the first waiter of each declaration. If it finds a change, it wakes the next."""
        woken = set()
        for page in contention.waiters(digest):
            runs = contention.runs_of(page, self._queues)
            for hold in self._clear_undeclared(page):
                run = runs.get(hold.execution_id)
                if run is None or run.status not in grants.LOOKING:
                    continue
                if (site := (run.reactor, paths.without_indexes(hold.path))) not in woken:
                    woken.add(site)
                    database.transact(partial(_wake, Holder.of(hold)))
            yield

    def _clear_undeclared(self, rows: "list[Hold]") -> "list[Hold]":
        """Release those whose limit is gone, and return the rest."""
        runs, kept = contention.runs_of(rows, self._queues), []
        for hold in rows:
            run = runs.get(hold.execution_id)
            # Code that cannot execute a run may be older than it, and so has no say.
            if run and not deploys.is_declared(run, hold) and deploys.can_execute(run):
                database.transact(partial(_clear, hold))
            else:
                kept.append(hold)
        return kept


def go_round(*, reviewing: bool) -> None:
    """A whole round at once and with no grace, for a process that stands in for every worker."""
    patrol = Patrol()
    if contention.may_have_waiters():
        list(patrol.lines(reviewing=reviewing))
    if reviewing:
        list(patrol.pauses(0))


def _wake(place: Holder) -> None:
    if requests.try_lock(place.run_id):
        requests.wake(place.run_id, place.element_id)


def _clear(hold: "Hold") -> None:
    row = grants.as_it_was(hold)
    if holds.try_keys_first(row) and requests.try_lock(hold.execution_id):
        holds.release(row, periods="free" if hold.state == grants.WAITING else "spend")
        requests.wake(hold.execution_id, hold.element_id)


def _block(run_id: UUID, reason: str) -> None:
    run = requests.lock(run_id) if requests.try_lock(run_id) else None
    if run and run.status == Status.PAUSED and not run.token:
        requests.ask(run, Request.BLOCK, reason=f"{reason} Then call recover().")
