"""Takes executions from a process that has ended, many at a time, and waits for no locked row."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from django.db.models import QuerySet

from django_reactor.statuses import Kind
from django_reactor.storage.db import tables
from django_reactor.storage.db.database import write_transaction
from django_reactor.storage.db.digests import digest
from django_reactor.storage.limits import holds
from django_reactor.storage.queueing.leases import Lease
from django_reactor.storage.rescue import revocation
from django_reactor.storage.rescue.revocation import MAX_CRASHES, Loss

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: The most that one transaction rescues.
BATCH = 200


@dataclass(frozen=True, slots=True)
class Orphan:
    """An execution whose process has ended."""

    lease: Lease
    #: Only a crash that nothing else can have caused may be the one that aborts it.
    blame: Literal["none", "shared", "sole"] = "none"
    #: The timeout that its body overran, if the process was ended for that.
    timeout: float | None = None
    #: The same for parallel steps, each after the `mark` of its path.
    timeouts: tuple[tuple[int, float], ...] = ()

    def timeout_of(self, path: str) -> float | None:
        return self.timeout or dict(self.timeouts).get(mark(path))


def mark(path: str) -> int:
    """What stands for a path where there is room only for a number. Never 0."""
    return digest(path).int >> 64 | 1


def take(
    orphans: Sequence[Orphan], among: "QuerySet[Execution]", until: float = math.inf
) -> list[Orphan]:
    """Rescue up to `BATCH`. Returns those that were busy, or that there was no time for.

    A release waits for the run that it wakes. With many rows locked it could deadlock, and would
    hold them all up, so whoever has holds to release gets a transaction of its own.
    """
    busy, apart = _take_together(orphans, among)
    for number, orphan in enumerate(apart):
        if number and time.monotonic() > until:
            return busy + apart[number:]
        busy += _take_together([orphan], among)[0]
    return busy


def _take_together(
    orphans: Sequence[Orphan], among: "QuerySet[Execution]"
) -> tuple[list[Orphan], list[Orphan]]:
    """Returns those that were busy, and those that must be taken apart from the others."""
    by_pair, is_alone = {x.lease.pair: x for x in orphans}, len(orphans) == 1
    busy, apart, run_of = [], [], {}
    with write_transaction():
        seen = among.filter(id__in={x.lease.execution_id for x in orphans})
        for row in seen.values_list(
            "id", "token", "kind", "parent_id", "in_caller", "has_holds", named=True
        ):
            if (orphan := by_pair.get((row.id, row.token))) is None:
                continue
            releases = row.in_caller and row.has_holds
            if releases and not is_alone:
                apart.append(orphan)
            # A transaction that keeps a key locked must not hold up the other rescues.
            elif releases and not holds.try_keys_first(holds.mutexes(holds.of_run(row.id))):
                busy.append(orphan)
            else:
                run_of[orphan] = (row.kind == Kind.LANE and row.parent_id) or row.id
        # A locked row is being committed to, so its executor may well be alive.
        runs = tables.Execution.objects.filter(id__in=set(run_of.values()))
        free = set(runs.select_for_update(skip_locked=True).values_list("id", flat=True))
        ids = [x.lease.execution_id for x, run_id in run_of.items() if run_id in free]
        own = among.filter(id__in=ids).select_for_update(skip_locked=True)
        locked = {(x.id, x.token): x for x in own}
        losses = {x: _loss(x, locked[x.lease.pair]) for x in run_of if x.lease.pair in locked}
        busy += [x for x in run_of if x not in losses]
        revocation.find_outcomes([*losses.values()])
        if not is_alone:
            apart += [x for x, loss in losses.items() if loss.has_outcomes]
        revocation.revoke([x for x in losses.values() if is_alone or not x.has_outcomes])
    return busy, apart


def _loss(orphan: Orphan, execution: "Execution") -> Loss:
    is_spared = orphan.blame == "shared" and execution.crashes + 1 >= MAX_CRASHES
    counts = orphan.blame != "none" and not is_spared
    return Loss.of(execution, counts=counts, timeout_of=orphan.timeout_of)
