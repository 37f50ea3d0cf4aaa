"""Takes and releases the limits of one step or one reactor."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django_reactor import codec, events
from django_reactor.codec.failures import readable
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.definition.limits import Limit, Lock, Period, RateLimit, key_text
from django_reactor.definition.plan import Construct
from django_reactor.definition.sources import Reader
from django_reactor.engine.executor import Asked
from django_reactor.engine.limits import counters, deadlocks
from django_reactor.engine.scope import Scope
from django_reactor.errors import LimitTimeout
from django_reactor.notifiers.base import RateWaiter
from django_reactor.state.answers import Answer, Refused, Wait
from django_reactor.state.history import RUN, WHOLE
from django_reactor.state.holders import Demand, Holder
from django_reactor.statuses import StepStatus
from django_reactor.storage.db.digests import digest
from django_reactor.storage.journal import free_keys
from django_reactor.storage.journal.batch import Shortcut
from django_reactor.storage.journal.free_keys import Swap
from django_reactor.storage.limits import grants, holds, rate_waiters
from django_reactor.storage.limits.holds import KEYS
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Hold

CALLER_WAIT = 30
#: A body starts a commit later than it is admitted. This keeps that from crowding a window.
_RATE_MARGIN = 0.025


def key_of(limit: Limit, read: Reader, started_at: datetime) -> list[Any]:
    """The key as text and, for a period, a time by which it is over."""
    text = readable(key_text(limit.key_source.evaluate(read), f"The {limit.kind}'s key"))
    if not isinstance(limit, Period):
        return [text, None]
    period, over_by = limit.around(limit.at_source.evaluate(read) or started_at)
    return [f"{text} in {period}", over_by]


def demand_of(limit: Limit, key: str, keep_until: float | None) -> Demand:
    strict = getattr(limit, "strict", False)
    return Demand(limit.kind, key, digest(limit.kind, key), limit.capacity, strict, keep_until)


class Limiter:
    def __init__(self, scope: Scope, step: Construct | None, action: str = RUN) -> None:
        self.scope, self.step, self.action = scope, step, action
        self.limits: Sequence[Limit] = step.limits if step else scope.plan.meta.limits
        name = step.name if step else WHOLE
        self.history = scope.history(name)
        # A hook queues apart from its body, whose place is given up when rollback begins.
        suffix = f":{action}" if step and action != RUN else ""
        self.holder = Holder(scope.journal.run_id, scope.element_id, scope.prefix + name + suffix)
        #: Whether its `LimitTimeout` was to end a deadlock.
        self.gave_way = False
        self.has_opened = False

    def keys(self) -> dict[str, list[Any]]:
        """For each kind of limit, the keys that are stored, or else those to be stored."""
        stored, keys = self.history.arguments.get(KEYS, {}), {}
        started_at, host = self.scope.executor.execution.created_at, self.scope.executor.host
        for kind in dict.fromkeys(limit.kind for limit in self.limits):
            alike = [limit for limit in self.limits if limit.kind == kind]
            keys[kind] = stored.get(kind, [])
            # Once a deploy has added or removed one, nothing says which stored key is whose.
            if len(keys[kind]) != len(alike):
                keys[kind] = [host(partial(key_of, x, self.scope.read, started_at)) for x in alike]
        self.history.arguments[KEYS] = keys
        return keys

    def demands(self) -> list[tuple[Limit, Demand]]:
        keys = {kind: iter(alike) for kind, alike in self.keys().items()}
        return [(limit, demand_of(limit, *next(keys[limit.kind]))) for limit in self.limits]

    def hold(
        self, *, again: bool = False, opening: Callable[[], None] | None = None
    ) -> Answer | None:
        """Take every limit that is a row. None means that they are held.

        A reactor that takes them `again` is half done, and on a worker it waits without end.
        If they are free, their commit gets what `opening` writes, and `has_opened` says so.
        """
        kinds = holds.TAKING_ORDER if self.action == RUN else holds.MUTEXES
        wanted: dict[UUID, tuple[Limit, Demand]] = {}
        for limit, demand in self.demands():
            stand_in = self.scope.held.get(demand.digest, demand.digest)
            if limit.kind in kinds and stand_in:
                borrowed = stand_in != demand.digest
                wanted[stand_in] = (
                    limit,
                    Demand(Lock.kind, demand.key, stand_in) if borrowed else demand,
                )
        journal = self.scope.journal
        has_begun = bool(self.history.of(self.action)) if self.step else again or self.action != RUN
        demands = [demand for _, demand in wanted.values()]
        if demands:
            journal.mark("has_holds")
            if self._has_without_a_line(demands, opening or self._name_its_attempt):
                demands = []
        while demands:
            # With no other place in any line, it has nothing to read, inherit or be waited for.
            is_alone = journal.holdings.are_none() and len(demands) == 1
            journal.holdings.in_lines.add(self.holder)
            take = partial(self._take, demands, has_begun, is_alone)
            if (obstacle := journal.transact(take)) is None:
                break
            if obstacle.state == grants.REFUSED:
                spent = obstacle.kind == Period.kind
                return Refused(
                    f"The {obstacle} is spent."
                    if spent
                    else f"An earlier run failed in the {obstacle}."
                )
            limit = wanted[obstacle.digest][0]
            self.scope.executor.runtime.kept_waiting(obstacle)
            if not is_alone or journal.execution.parent_id:
                self._give_way_if_deadlocked(obstacle)
            in_vain = self.scope.executor.is_kept_by_a_sibling(obstacle)
            if wait := self._wait(limit, Wait(f"the {obstacle}"), for_ever=again, in_vain=in_vain):
                return wait
        self.scope.executor.done_waiting()
        return None

    @property
    def paces(self) -> bool:
        return any(isinstance(limit, RateLimit) for limit in self.limits)

    def pace(self) -> Wait | None:
        """Be admitted by every rate limit. None means that it may start now."""
        if not self.paces:
            return None
        limits: dict[str, Limit] = {}
        windows: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for limit, demand in self.demands():
            if isinstance(limit, RateLimit):
                limits[demand.key] = limit
                windows[demand.key] += [(n, length + _RATE_MARGIN) for n, length in limit.windows]
        runtime = self.scope.executor.runtime
        line = counters.current(runtime.now)
        waiter = RateWaiter(rate_waiters.name_of(self.holder), polls=not runtime.parks)
        while refusal := line.take_turn(windows, waiter, self._call):
            now, key = runtime.now(), refusal.key
            refused = Wait(
                f"the rate limit {key!r}",
                until=now + refusal.delay,
                throttle=key,
                room_at=now + refusal.full_for,
            )
            try:
                if wait := self._wait(limits[key], refused):
                    return wait
            except (LimitTimeout, Asked):
                line.leave(windows, waiter, self._call)
                raise
        self.scope.executor.done_waiting()
        return None

    def release(self, *, failed: bool = False, periods: holds.Periods = "keep") -> None:
        """With the next commit."""
        journal, holder = self.scope.journal, self.holder
        release = partial(holds.release, grants.rows_of(holder), failed=failed, periods=periods)
        freed = journal.holdings.untouched.pop(holder, None)
        journal.defer(Shortcut(release, Swap(holder, freed)) if freed else release)

    def _has_without_a_line(
        self, demands: list[Demand], opening: Callable[[], None] | None
    ) -> bool:
        """Whether it holds them already, or has found their keys free and taken them."""
        journal, holder = self.scope.journal, self.holder
        are_mutexes = all(demand.kind in holds.MUTEXES for demand in demands)
        may_cut_short = are_mutexes and free_keys.can_be_swapped()
        if not journal.holdings.has_none(holder) and (may_cut_short or not holder.element_id):
            if journal.has_deferred:
                journal.commit()  # That may release them.
            if (standing := holds.standing(holder, demands)) != "none":
                return standing == "all"
        if not may_cut_short:
            return False
        # It may come to nothing, so it must neither unname siblings nor change anything in memory.
        executor = self.scope.executor
        is_plain = not (journal.beside or executor.watchers or executor.execution.crashes)
        if not is_plain or executor.overdue() or self.paces:
            opening = None
        if not journal.cut_short(Swap(taker=holder, demands=(*demands,)), opening):
            return False
        journal.holdings.found_free(holder, demands)
        self.has_opened = opening is not None
        return True

    def _name_its_attempt(self) -> None:
        step, history = self.step, self.history
        is_next = isinstance(step, StepDefinition) and step.is_plain and not step.computed
        if is_next and self.action == RUN and not history.records:
            record = self.scope.new_record(step, RUN, 1)
            record.arguments = history.unstored_arguments()
            self.scope.journal.foretell(record)

    def _call(self, waiters: Mapping[str, float]) -> dict[str, bool]:
        """Apart from its own commit, which would lock one more run, and out of order."""
        return self.scope.executor.runtime.aside(partial(rate_waiters.call, waiters))

    def _give_way_if_deadlocked(self, obstacle: "Hold") -> None:
        holder, is_new = self.holder, obstacle.id is None
        if reason := deadlocks.verdict(self.scope.journal, holder, None, glance=is_new):
            self.gave_way = True
            self._forget_deadline(Wait(f"the {obstacle}"))
            self.scope.executor.done_waiting()
            raise LimitTimeout(reason)

    def _take(self, demands: list[Demand], has_begun: bool, is_alone: bool) -> "Hold | None":
        obstacle = holds.take(self.holder, demands, has_begun=has_begun, is_alone=is_alone)
        if obstacle and self.scope.executor.execution.parent_id:
            # If this is an async unit, its reader may hold that very key, and must be told.
            requests.wake_reader(self.holder.run_id)
        return obstacle

    def _wait(
        self, limit: Limit, wait: Wait, *, for_ever: bool = False, in_vain: bool = False
    ) -> Wait | None:
        """If blocking would be `in_vain`, a caller answers as a worker does."""
        executor = self.scope.executor
        chosen = limit.wait if self.action == RUN else limit.rollback_wait
        patience = chosen if in_vain else executor.runtime.patience(chosen, CALLER_WAIT)
        deadline = self.history.deadline(self.action, executor.execution.round, wait.reason)
        if patience is None or (for_ever and (in_vain or executor.runtime.parks)):
            if in_vain and deadline is not None:
                self._record_deadline(wait, None)  # The next caller waits afresh.
            return wait
        if deadline is None:
            deadline = executor.runtime.now() + patience
            self._record_deadline(wait, deadline)
        if executor.runtime.now() >= deadline:
            self._forget_deadline(wait)
            reason = f"Gave up after {patience:g} s of waiting for {wait.reason}."
            raise events.foreseen(LimitTimeout(reason))
        timed = replace(wait, until=min(deadline, wait.until or deadline))
        if in_vain:
            return timed
        return executor.wait(timed, self.action, for_timer=wait.throttle is not None)

    def _forget_deadline(self, wait: Wait) -> None:
        """A reactor's failure is not in its own history, and recover() must wait afresh."""
        if self.step is None:
            self._record_deadline(wait, None)

    def _record_deadline(self, wait: Wait, deadline: float | None) -> None:
        record = self.scope.new_record(self.step, self.action)
        record.value, record.wake_at = codec.dumps(wait.reason), deadline
        self.scope.record(record, StepStatus.WAITING)
