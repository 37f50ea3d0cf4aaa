"""Finds waits that can never end, and chooses the one that gives way.

Whoever is about to wait looks, after its place is committed, so the later of two sees both. Anyone
may wake a victim, but only the victim condemns itself: it looks again with the knot's keys locked
and leaves its line in that transaction, so that no second one is chosen for the same cycle.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

from django_reactor.engine import deploys, pivots
from django_reactor.engine.limits import knots
from django_reactor.engine.limits.knots import Blockers
from django_reactor.state.holders import Holder
from django_reactor.storage.journal.journal import Journal
from django_reactor.storage.limits import grants, holds, strands
from django_reactor.storage.limits.waits import Waiter, Waits
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold

#: A newcomer reads this many waits of each holder. The workers' patrol reads them all.
_GLANCE = 50
#: How many of the best victims are tried for one that alone undoes the whole knot.
_SHORTLIST = 8
#: Of a longer cycle, the rest is told by its keys alone.
_TOLD_IN_FULL = 10


class _Cost(NamedTuple):
    """What is lost if a waiter gives way, worst first."""

    #: It would block, and keep what the others wait for.
    frees_nothing: bool
    is_hook: bool
    #: Its own rollback would need the lock that it did not get.
    is_returning: bool
    is_past_pivot: bool
    #: Its reader would most likely fail with it.
    is_read: bool


class _Graph:
    """What some waiters wait for, what that waits for, and so on."""

    def __init__(self, waits: Waits, starts: Iterable[Waiter]) -> None:
        self.waits = waits
        self._holding_up = cache(waits.holding_up)
        self._past_pivot = cache(_would_block)
        self.needs: dict[Waiter | Hold, Blockers[Waiter | Hold]] = knots.explore(
            starts, self._needs
        )
        self.edges = knots.stuck(self.needs)

    def victims(self) -> "Iterator[tuple[Waiter, set[Waiter | Hold]]]":
        """One for each knot, with that knot."""
        for knot in knots.knots(self.edges):
            if victim := self._choose(knot):
                yield victim, knot

    def drop(self, victim: Waiter) -> None:
        self.needs[victim] = Blockers(())
        self.edges = knots.stuck(self.needs)

    def describe(self, victim: Waiter) -> str:
        cycle = knots.cycle(victim, self.edges)
        links, wants = [], []
        for node, after in zip(cycle, [*cycle[1:], victim], strict=True):
            if isinstance(node, Waiter):
                holder = after.place if isinstance(after, Waiter) else Holder.of(after)
                wanted = f"the {node.hold}, held by" if node.hold else "the async result of"
                links.append(f"{_named(node.place)} waits for {wanted} {_named(holder)}")
                wants.append(repr(node.hold.key) if node.hold else "a unit")
        if len(links) > _TOLD_IN_FULL:
            rest = slice(_TOLD_IN_FULL - 1, -1)
            links[rest] = [f"others wait in turn for {', '.join(wants[rest])}"]
        return (
            f"Deadlock: {'; '.join(links)}. The first gave way. "
            "Take these limits in one order, or declare them in one place."
        )

    def _needs(self, node: "Waiter | Hold") -> "Blockers[Waiter | Hold]":
        if not isinstance(node, Waiter):
            return Blockers(self._holding_up(Holder.of(node)))
        if node.hold is None:
            return Blockers(self._holding_up(Holder(node.target, None, "")))
        holders, first = self.waits.line(node.target)
        # Nobody overtakes the first, who may have declared a smaller semaphore.
        quorum = min(node.hold.capacity, (first or node.hold).capacity)
        spare = len(holders) - quorum
        for holder in holders:
            spare -= not self._holding_up(Holder.of(holder))
            if spare < 0:
                return Blockers(())  # Enough of them are at work, so the rest need not be read.
        return Blockers(holders, quorum)

    def _choose(self, knot: "set[Waiter | Hold]") -> Waiter | None:
        waiters = [node for node in knot if isinstance(node, Waiter)]
        for waiter in waiters:
            if waiter.hold and not deploys.is_declared(self._run(waiter), waiter.hold):
                return None  # A deploy has ended that wait, and the patrol clears it away.
        read = {waiter.target for waiter in waiters}
        holding_mutexes = {
            node.execution_id
            for node in knot
            if not isinstance(node, Waiter) and node.kind in holds.MUTEXES
        }
        costs = {waiter: self._cost(waiter, read, holding_mutexes) for waiter in waiters}
        least = min(costs.values())
        best = sorted((x for x in waiters if costs[x] == least), key=self._among_equals)
        enough = (x for x in best[:_SHORTLIST] if knot.isdisjoint(knots.stuck(self.needs, x)))
        return next(enough, best[0])

    def _cost(self, waiter: Waiter, read: set[UUID], holding_mutexes: set[UUID]) -> _Cost:
        place = waiter.place
        is_hook = self.waits.is_going_back(waiter)
        past_pivot = not is_hook and self._past_pivot(self._run(waiter))
        return _Cost(
            frees_nothing=past_pivot and place.run_id not in holding_mutexes,
            is_hook=is_hook,
            is_returning=place.is_reactor and self.waits.has_begun(place),
            is_past_pivot=past_pivot,
            is_read=place.run_id in read,
        )

    def _among_equals(self, waiter: Waiter) -> tuple[object, ...]:
        """A caller needs no worker to fail. Then the youngest run, which has done the least."""
        run, place = self._run(waiter), waiter.place
        in_caller = bool(run.token and run.in_caller)
        return not in_caller, place.element_id or 0, -run.id.int, place.path, waiter.target

    def _run(self, waiter: Waiter) -> "Execution":
        run = self.waits.run(waiter.place.run_id)
        assert run  # Only a run that exists has waiters.
        return run


@dataclass(frozen=True, slots=True)
class _Asker:
    """A place that is about to wait: for this unit, or else in its lines."""

    place: Holder
    unit_id: UUID | None

    def owns(self, waiter: Waiter) -> bool:
        if self.unit_id:
            return waiter.target == self.unit_id
        return waiter.place == self.place and waiter.hold is not None

    def look(self, most: int = 0) -> _Graph:
        waits = Waits(most)
        return _Graph(waits, filter(self.owns, waits.holding_up(self.place)))

    def give_way(self, keys: set[UUID]) -> tuple[str | None, list[Waiter]]:
        """Why it has, if it still had to, and who else must."""
        grants.lock_keys(sorted(keys))
        graph, reason = self.look(), None
        mine = (x for x, knot in graph.victims() if self.owns(x) and _keys(knot) <= keys)
        if victim := next(mine, None):
            reason = graph.describe(victim)
            graph.drop(victim)
            if victim.hold:
                grants.leave(victim.hold)
        others = [x for x, _ in graph.victims() if not self.owns(x)]
        grants.advance(keys)
        return reason, others


def verdict(
    journal: Journal, place: Holder, unit_id: UUID | None, *, glance: bool = False
) -> str | None:
    """Why `place` must give way, if it must. It waits for that unit, or else in its lines."""
    if not strands.holds(place, grants.HELD, inner=not glance, limit=1) and not _is_unit(journal):
        return None  # Nobody can be waiting for it.
    asker = _Asker(place, unit_id)
    if glance and not asker.look(_GLANCE).edges:
        return None
    reason, found = None, list(asker.look().victims())
    others = [victim for victim, _ in found]
    if keys := {key for victim, knot in found if asker.owns(victim) for key in _keys(knot)}:
        reason, others = journal.transact(partial(asker.give_way, keys))
    if others:
        # With this one's failure, if it has given way, since that may make theirs needless.
        journal.defer(partial(_wake, others))
        if not reason:
            journal.commit()
    return reason


def victims_behind(waiting: "Iterable[Hold]") -> list[Waiter]:
    """Who must give way before these can be served."""
    starts = [Waiter(Holder.of(hold), hold.digest, hold) for hold in waiting]
    return [victim for victim, _ in _Graph(Waits(), starts).victims()]


def _wake(victims: Collection[Waiter]) -> None:
    for place in sorted((victim.place for victim in victims), key=lambda place: place.run_id):
        requests.wake(place.run_id, place.element_id)


def _would_block(run: "Execution") -> bool:
    plan = deploys.plan_if_any(run)
    return plan is not None and bool(pivots.passed(run.id, plan))


def _is_unit(journal: Journal) -> bool:
    """Whether its run is an async unit. A lane's own row does not say."""
    if journal.execution.id == journal.run_id:
        return journal.execution.parent_id is not None
    return requests.has_a_parent(journal.run_id)


def _keys(knot: "Iterable[Waiter | Hold]") -> set[UUID]:
    return {node.digest for node in knot if not isinstance(node, Waiter)}


def _named(place: Holder) -> str:
    path = place.path.removesuffix(".")
    return f"run {place.run_id}" + (f" at {path}" if path else "")
