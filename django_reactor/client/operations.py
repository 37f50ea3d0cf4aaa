"""What is done to an existing run: each locks it, asks, and then executes it here or leaves it."""

import time
from asyncio import CancelledError
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor import notifiers
from django_reactor.codec.failures import readable
from django_reactor.definition.outcomes import Failure
from django_reactor.engine import deploys, run_rows
from django_reactor.engine.bodies import runner
from django_reactor.engine.execute import execute_in_caller
from django_reactor.errors import CodeMismatch, InvalidState, RunNotFound, WaitTimeout
from django_reactor.state import parts, rules, stamps
from django_reactor.statuses import FINISHED, Kind, Request, Status
from django_reactor.storage.db import clock, database
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.limits import holds
from django_reactor.storage.maps import failed_maps, lanes
from django_reactor.storage.queueing import requests, timers
from django_reactor.storage.queueing.leases import new_lease
from django_reactor.storage.rescue import rescue
from django_reactor.storage.runs import part_requests

if TYPE_CHECKING:
    from django_reactor.models import Execution

WAY_OUT = "Pass background=True, which joins the transaction."
_stand_ins: list[Callable[[], object]] = []


def get(run_id: object) -> "Execution":
    with suppress(ValueError):
        run = requests.row(run_id if type(run_id) is UUID else UUID(str(run_id))).first()
        if run and run.kind != Kind.LANE:
            return run
    raise RunNotFound(f"No run has the id {readable(run_id)[:80]!r}.")


def look_at(run_id: object) -> "Execution":
    """Like `get`, but a run whose caller was killed is aborted first, worker or no worker."""
    run = get(run_id)
    return get(run.id) if rescue_if_lapsed(run) else run


def objection_to_recover(run: "Execution") -> rules.Objection | None:
    return rules.why_not_recovered(run, paused_in_vain=deploys.is_paused_in_vain(run))


def recover(run_id: UUID, *, background: bool, stamp: str | None = None) -> Failure | None:
    return operate("recover()", run_id, ask_to_recover, background=background, stamp=stamp)


def ask_to_recover(run: "Execution") -> bool:
    if objection := objection_to_recover(run):
        raise InvalidState(objection.message(run, "recovered"))
    plan = run_rows.plan_of(run)
    try:
        outline = deploys.outline_accepting_losses(run, plan)
    except CodeMismatch as error:
        raise InvalidState(str(error)) from None
    lanes.unpark(run.id)
    for path in deploys.lost_interrupts(run, plan):
        interrupts.close(run.id, path)
    status = (Status.ROLLING_BACK if run.ending else Status.QUEUED).value
    # Why it is being undone or halted outlasts a crash, but not a block, which took its place.
    is_stopping = run.ending or run.requests & (Request.HALT | Request.UNDO)
    reason = run.reason if is_stopping and run.status != Status.BLOCKED else ""
    if parts.is_pending(outline):
        _, newest = part_requests.newest(run.id)
        status, reason = newest.status, newest.reason
    requests.change(
        run,
        status=status,
        failure=run.failure if run.ending else "",
        termination=run.termination if is_stopping else "",
        requests=run.requests & int(Request.HALT | Request.UNDO),
        outline=outline,
        reason=reason,
        waiting_for="",
        crashes=0,
        stranded_at=None,
    )
    return True


def objection_to_halt(run: "Execution") -> rules.Objection | None:
    may_fail = run.has_side_rows and run.status not in FINISHED
    failed = may_fail and failed_maps.will_fail_the_run(run.id)
    return rules.why_not_halted(run, element_failed=failed)


def halt(run_id: UUID, reason: str, stamp: str | None = None) -> None:
    def ask() -> None:
        # An executor releases its own holds.
        if requests.row(run_id).filter(token=None, has_holds=True).exists():
            holds.lock_keys_first(holds.of_run(run_id))
        run = locked(run_id, stamp)
        if objection := objection_to_halt(run):
            raise InvalidState(objection.message(run, "halted"))
        first = run.reason if run.requests & Request.HALT else ""
        requests.change(
            run, requests=run.requests | int(Request.HALT), reason=first or readable(reason)
        )
        if run.token:
            requests.ask(run, Request.HALT)
        else:
            # A halt calls none of the user's code, so it can be finished in this very transaction.
            requests.change(run, **new_lease(in_caller=True))
            execute_in_caller(run)

    rescue.sweep(run_id)
    database.transact(ask)


def wake(run_id: UUID, stamp: str | None = None) -> None:
    def end_timers() -> None:
        if not rules.has_ended(locked(run_id, stamp)):
            timers.end_now(run_id)

    transact_for_caller(end_timers)


def transact_for_caller(work: Callable[[], object]) -> None:
    """Within the caller's transaction, or after it if that is on another database."""
    if on_commit := database.foreign_transaction():
        on_commit(lambda: database.transact(work))
    else:
        database.transact(work)


@contextmanager
def standing_in_for_workers(work: Callable[[], object]) -> Iterator[None]:
    """For the test kit: each `wait()` in this process calls `work` instead of blocking."""
    _stand_ins.append(work)
    try:
        yield
    finally:
        _stand_ins.remove(work)


def wait(run_id: UUID, queue: str, timeout: float | None) -> "Execution":
    database.refuse_transaction("wait()", "No worker can see a run until its transaction commits.")
    if _stand_ins:
        _stand_ins[-1]()
        timeout = 0  # Nobody else is going to move it.
    deadline = time.monotonic() + (database.NEVER if timeout is None else timeout)
    listener, cancelled = None, runner.cancellation.get()
    while True:
        patience = min(database.MIN_PATIENCE, deadline - time.monotonic())
        run = database.persistently(partial(get, run_id), patience)
        if rules.is_at_rest(run):
            return run
        if cancelled and cancelled.is_set():
            raise CancelledError
        if (remaining := deadline - time.monotonic()) <= 0:
            reason = f", waiting for {run.waiting_for}" if run.waiting_for else ""
            raise WaitTimeout(f"Run {run_id} is still {run.status} after {timeout:g} s{reason}.")
        rescue_if_lapsed(run)
        listener = listener or notifiers.for_queue(queue).listener(run_id)
        listener.wait(remaining)


def operate(
    call: str,
    run_id: UUID,
    ask: Callable[["Execution"], bool],
    *,
    background: bool,
    stamp: str | None = None,
) -> Failure | None:
    """Let `ask` change the locked run. If it says that there is work, find it an executor."""
    if not background:
        database.refuse_transaction(call, WAY_OUT)

    lease = new_lease(in_caller=True)

    def ask_and_assign() -> "Execution | None":
        run = locked(run_id)
        if run.token == lease["token"]:
            return run  # An earlier try was committed, and only its acknowledgement was lost.
        stamps.require(run, stamp)
        if not ask(run):
            return None
        if background or run.token:
            requests.ask(run, Request.WAKE)
            return None
        requests.change(run, **lease)
        return run

    if on_commit := database.foreign_transaction():
        on_commit(lambda: database.transact(ask_and_assign))
        return None
    rescue.sweep(run_id)
    run = database.transact(ask_and_assign)
    return execute_in_caller(run) if run else None


def rescue_if_lapsed(run: "Execution") -> bool:
    """A project may have no worker to notice that a caller was killed."""
    lapsed = run.in_caller and run.lease_until is not None and run.lease_until < clock.now()
    if lapsed := lapsed and not database.in_transaction(database.connection()):
        rescue.sweep(run.id)
    return lapsed


def locked(run_id: UUID, stamp: str | None = None) -> "Execution":
    """With a `stamp`, it raises `stamps.Changed` unless the run is still as that was taken."""
    run = requests.lock(run_id, whole=True) or get(run_id)
    stamps.require(run, stamp)
    return run
