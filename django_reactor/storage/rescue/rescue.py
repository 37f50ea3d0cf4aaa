"""When an execution is rescued: its lease has lapsed, or its process is known to have ended."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Q, QuerySet

from django_reactor.conf import config
from django_reactor.definition.outcomes import Failure
from django_reactor.statuses import Kind
from django_reactor.storage.db import tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.database import Now, connection, transact
from django_reactor.storage.limits import holds
from django_reactor.storage.queueing import requests
from django_reactor.storage.queueing.leases import Lease, beat_interval, renewable
from django_reactor.storage.rescue import revocation
from django_reactor.storage.rescue.company import Company
from django_reactor.storage.rescue.orphans import BATCH, Orphan, take

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: A sweep begins no new batch after this many seconds, so that it makes no timer late.
_SLICE = 0.08
#: How many beats an executor gets to renew a lapsed lease, once it can.
_GRACE = 4


class Rescuer:
    """Rescues the executions whose leases have lapsed, unless nobody could have renewed them.

    It goes round them a batch at a time, and each sweep goes on from where the last one stopped.
    """

    def __init__(self, queues: Sequence[str] | None = None, only: UUID | None = None) -> None:
        self._which = Q(queue__in=queues) if queues else Q()
        if only:
            self._which &= Q(id=only) | Q(parent_id=only, kind=Kind.LANE)
        #: Whether the last sweep ran out of time, so that the next should follow at once.
        self.is_behind = False
        self._rest_of_round = Q()
        #: Since when each lapsed lease has been seen unlocked: in this round, and in the last.
        self._free_since: dict[tuple[UUID, float | None], float] = {}
        self._free_before: dict[tuple[UUID, float | None], float] = {}
        self._company = Company()
        self._last_look = time.monotonic()
        self._interrupted = False
        self._calm_from = 0.0

    def sweep(self) -> bool:
        """Says whether any lease has lapsed, rescued yet or not."""
        until, found = time.monotonic() + _SLICE, bool(self._rest_of_round)
        self.is_behind = False
        while True:
            found |= self._sweep_a_batch(until)
            if not self._rest_of_round:
                return found
            if time.monotonic() > until:
                self.is_behind = True
                return True

    def _sweep_a_batch(self, until: float) -> bool:
        after_error, self._interrupted = self._interrupted, True
        rest = self._lapsed().filter(self._rest_of_round).order_by("lease_until", "id")
        # One more than a batch, to learn whether the round goes on.
        rows = list(rest.values_list("id", "lease_until", "token", "owner")[: BATCH + 1])
        now, lease = time.monotonic(), config().lease
        if after_error or now - self._last_look > max(lease / 2, 1):
            # No executor could renew while the database was down or stalled.
            self._calm_from = now + lease
        abandoned = self._out_of_grace([row[:2] for row in rows[:BATCH]])
        if owners := {Lease(x, token): owner for x, _, token, owner in rows if x in abandoned}:
            left = take(self._company.blame(owners), self._lapsed(), until)
            self.is_behind |= 0 < len(left) < len(owners) and time.monotonic() > until
        if len(rows) > BATCH:
            next_id, at = rows[BATCH][:2]
            self._rest_of_round = Q(lease_until__gte=at) & ~Q(lease_until=at, id__lt=next_id)
        else:
            self._rest_of_round, self._free_before, self._free_since = Q(), self._free_since, {}
        self._interrupted, self._last_look = False, time.monotonic()
        return bool(rows)

    def _out_of_grace(self, lapsed: Sequence[tuple[UUID, float | None]]) -> set[UUID]:
        """A lock or an outage may only just have ended, so a live executor gets a few beats."""
        if not lapsed:
            return set()
        began, grace = time.monotonic(), _GRACE * beat_interval()
        free = renewable([execution_id for execution_id, _ in lapsed])
        now = time.monotonic()
        if connection().vendor == "sqlite" and now - began > beat_interval():
            # It has waited for the one lock, and so has every executor.
            self._calm_from = max(self._calm_from, now + grace)
        since = {x: self._free_before.get(x, now) for x in lapsed if x[0] in free}
        self._free_since |= since
        return {x[0] for x, seen in since.items() if now >= max(self._calm_from, seen + grace)}

    def _lapsed(self) -> "QuerySet[Execution]":
        return tables.Execution.objects.filter(self._which, lease_until__lt=Now())


def sweep(run_id: UUID | None = None) -> None:
    """Rescue this run, or any that has lapsed, for a caller that cannot count on workers."""
    rescuer, beats_left = Rescuer(only=run_id), 2 * _GRACE
    while rescuer.sweep() and (rescuer.is_behind or beats_left):
        if not rescuer.is_behind:
            time.sleep(beat_interval())
            beats_left -= 1


def after_death(orphans: Sequence[Orphan]) -> list[Orphan]:
    """For whoever saw a process end. Returns those that were busy, and are worth trying again."""
    everything = tables.Execution.objects.all()
    return [busy for batch in chunks(orphans, BATCH) for busy in take(batch, everything)]


def resign(execution: "Execution", termination: Failure) -> None:
    """For an executor whose process is ending: do at once what a lapsed lease would bring about."""

    def revoke() -> None:
        if execution.in_caller and execution.has_holds:
            holds.lock_keys_first(holds.mutexes(holds.of_run(execution.id)))
        requests.lock(execution.run_id)
        if (own := requests.lock(execution.id, whole=True)) and own.token == execution.token:
            losses = [revocation.Loss.of(own, counts=True, termination=termination)]
            revocation.find_outcomes(losses)
            revocation.revoke(losses)

    transact(revoke)
