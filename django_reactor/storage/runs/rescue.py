"""What becomes of an execution whose executor has ended."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal
from uuid import UUID

from django.db.models import Q, QuerySet

from django_reactor.codec import failures
from django_reactor.conf import config
from django_reactor.definition.outcomes import Failure
from django_reactor.state import causes
from django_reactor.state.record import Record
from django_reactor.statuses import Kind, Request, Status, StepStatus
from django_reactor.storage.db import tables
from django_reactor.storage.db.database import Now, transact, write_transaction
from django_reactor.storage.journal import records
from django_reactor.storage.limits import holds
from django_reactor.storage.limits.holders import Holder
from django_reactor.storage.maps import lanes
from django_reactor.storage.scheduling import announcements, requests
from django_reactor.storage.scheduling.leases import NO_LEASE, RESCUE_JUMP, Lease, beat_interval

if TYPE_CHECKING:
    from django_reactor.models import Execution

MAX_CRASHES = 5
#: The class of the failure of an attempt whose process was ended because it overran its timeout.
OVERRAN = "ProcessTimedOut"
_SWEEP_SIZE = 200


class Rescuer:
    """Rescues the executions whose leases have lapsed, unless nobody could have renewed them."""

    def __init__(self, queues: Sequence[str] | None = None, only: UUID | None = None) -> None:
        self._which = Q(queue__in=queues) if queues else Q()
        if only:
            self._which &= Q(id=only) | Q(parent_id=only, kind=Kind.LANE)
        self._first_seen: dict[tuple[UUID, float | None], float] = {}
        self._last_sweep = time.monotonic()
        self._interrupted = False
        self._calm_from = 0.0

    def sweep(self) -> bool:
        """Says whether any lease has lapsed, rescued yet or not."""
        after_error, self._interrupted = self._interrupted, True
        lapsed = list(self._lapsed().values_list("id", "lease_until")[:_SWEEP_SIZE])
        now, lease = time.monotonic(), config().lease
        if after_error or now - self._last_sweep > max(lease / 2, 1):
            # No executor could renew while the database was down or stalled.
            self._calm_from = now + lease
        self._first_seen = {seen: self._first_seen.get(seen, now) for seen in lapsed}
        for (execution_id, _), since in self._first_seen.items():
            # An outage may have ended just before this rescuer began: give executors a few beats.
            if now >= max(self._calm_from, since + 4 * beat_interval()):
                _rescue(self._lapsed().filter(id=execution_id), _orphan)
        self._interrupted, self._last_sweep = False, time.monotonic()
        return bool(lapsed)

    def _lapsed(self) -> "QuerySet[Execution]":
        return tables.Execution.objects.filter(self._which, lease_until__lt=Now())


@dataclass(frozen=True, slots=True)
class Orphan:
    """An execution whose process has ended."""

    lease: Lease
    #: Only a crash that nothing else can have caused may be the one that aborts it.
    blame: Literal["none", "shared", "sole"] = "none"
    #: The timeout that its body overran, if the process was ended for that.
    timeout: float | None = None


def after_death(orphans: Sequence[Orphan]) -> list[Orphan]:
    """For whoever saw a process end. Returns those that were busy, and are worth trying again."""

    def revoke(orphan: Orphan, execution: "Execution") -> None:
        failure = None
        if orphan.timeout:
            failure = Failure(causes.overran(orphan.timeout))
            failure.exception_class, failure.deliberate = OVERRAN, False
            failures.placed(failure, execution.reactor, _path_in_flight(execution))
        spared = orphan.blame == "shared" and execution.crashes + 1 >= MAX_CRASHES
        _orphan(execution, failure, counts=orphan.blame != "none" and not spared)

    return [x for x in orphans if not _rescue(_held_by(x.lease), partial(revoke, x))]


def _held_by(lease: Lease) -> "QuerySet[Execution]":
    return tables.Execution.objects.filter(id=lease.execution_id, token=lease.token)


def _rescue(which: "QuerySet[Execution]", orphan: "Callable[[Execution], None]") -> bool:
    with write_transaction():
        if (seen := which.first()) is None:
            return True
        # A transaction that keeps a key locked must not hold up the other rescues.
        mutexes = holds.mutexes(holds.of_run(seen.id))
        if seen.in_caller and seen.has_holds and not holds.try_keys_first(mutexes):
            return False
        # A locked row is being committed to, so its executor may well be alive.
        run = tables.Execution.objects.filter(id=seen.run_id)
        if run.select_for_update(skip_locked=True).values_list("id").first() is None:
            return False
        if execution := which.select_for_update(skip_locked=True).first():
            orphan(execution)
        return execution is not None


def sweep(run_id: UUID | None = None) -> None:
    """Rescue this run, or any that has lapsed, for a caller that cannot count on workers."""
    rescuer = Rescuer(only=run_id)
    give_up = time.monotonic() + 8 * beat_interval()
    while rescuer.sweep() and time.monotonic() < give_up:
        time.sleep(beat_interval())


def resign(execution: "Execution", termination: Failure) -> None:
    """For an executor whose process is ending: do at once what a lapsed lease would bring about."""

    def revoke() -> None:
        if execution.in_caller and execution.has_holds:
            holds.lock_keys_first(holds.mutexes(holds.of_run(execution.id)))
        requests.lock(execution.run_id)
        if (own := requests.lock(execution.id, whole=True)) and own.token == execution.token:
            _orphan(own, termination)

    transact(revoke)


def _orphan(
    execution: "Execution", termination: Failure | None = None, *, counts: bool = True
) -> None:
    """Revoke the lease of a locked execution whose process has ended, and decide who is next."""
    cause = failures.dumps(termination or _last_heard_of(execution))
    if execution.current:
        _conclude(execution.run_id, Record.from_flight(execution.current), cause)
    requests.change(
        execution,
        **NO_LEASE,
        current="",
        waiting_for="",
        termination=cause,
        version=execution.version + RESCUE_JUMP,
        crashes=execution.crashes + (counts and not execution.in_caller),
    )
    if execution.in_caller:
        _abort(execution)
    elif execution.crashes < MAX_CRASHES:
        requests.ask(execution, Request.WAKE)
    elif execution.kind == Kind.LANE:
        lanes.drop(execution, Request.ABORT, termination=cause)
        lanes.remove(execution)
    else:
        requests.ask(execution, Request.ABORT)


def _conclude(run_id: UUID, flight: Record, cause: str) -> None:
    """At `repeatable read` an atomic step's record comes a commit before the rest of its work."""
    if (status := records.outcome_of(run_id, flight)) is None:
        tables.StepRecord.objects.create(execution_id=run_id, **asdict(flight.cut_off(cause)))
    elif flight.action == "run" and status != StepStatus.HALTED:
        holds.release(Holder(run_id, flight.element_id, flight.path).holds(), periods="spend")
    else:
        holds.release(Holder(run_id, flight.element_id, f"{flight.path}:{flight.action}").holds())


def _abort(run: "Execution") -> None:
    requests.change(run, status=Status.ABORTED.value)
    if run.has_holds:
        holds.release(holds.mutexes(holds.of_run(run.id)))
    # A halt or an undo that was accepted while the caller lived still stands.
    if run.requests & (Request.HALT | Request.UNDO) or run.on_abort == "resume":
        requests.ask(run, Request.WAKE)
    elif run.on_abort == "undo":
        requests.ask(run, Request.ABANDON)
    announcements.notify_waiters(run)


def _path_in_flight(execution: "Execution") -> str:
    return Record.from_flight(execution.current).path if execution.current else ""


def _last_heard_of(execution: "Execution") -> Failure:
    path = _path_in_flight(execution)
    doing = f"in step {path}" if path else "between steps"
    failure = Failure(
        f"Its process ended without a word. Last heard of on {execution.owner}, {doing}."
    )
    failure.exception_class, failure.deliberate = "ProcessLost", False
    return failures.placed(failure, execution.reactor, path)
