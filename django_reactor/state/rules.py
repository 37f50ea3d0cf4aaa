"""What may be done to a run, and whether it is at rest. Facts that need a query are passed in."""

from enum import Enum
from typing import TYPE_CHECKING

from django_reactor.state import parts
from django_reactor.statuses import AT_REST, FINISHED, Request, Status

if TYPE_CHECKING:
    from django_reactor.models import Execution, Interrupt

#: These stay as they are until someone undoes or recovers them.
STUCK = (Status.ABORTED, Status.BLOCKED)


class Objection(Enum):
    """Why something cannot be done to a run, with the message of the error that says so."""

    ROLLED_BACK = "Run {run.id} is rolled back already."
    FINISHED = "Run {run.id} is {run.status} already, so it cannot be {done}."
    ROLLING_BACK = "The rollback of run {run.id} has begun, so it cannot be {done}."
    ELEMENT_FAILED = "An element of run {run.id} has failed, so it cannot be {done}."
    NOT_STUCK = "Run {run.id} is {run.status}. Only an aborted or blocked run is recovered."
    NOT_WHOLE = (
        "Run {run.id} is {run.status}. Only a completed or halted run has one part undone. "
        "Wait for it to end, halt it first, or leave out only= to undo all of it."
    )
    NOT_AT_REST = "Run {run.id} has not come to its end, so nothing can be {done} yet."
    HALTING = "Run {run.id} has been asked to halt already."
    NO_TIMER = "Run {run.id} is in no sleep, snooze or retry delay."
    NO_FAILED_HOOK = "Run {run.id} has no failed hook, so nothing can be {done}."

    RESUMED = "{path} of run {run.id} has been resumed already."
    NOT_REACHED = "Run {run.id} is {run.status}, and not paused at {path!r}."
    TIMED_OUT = "{path} of run {run.id} has timed out."
    CLOSED = "{path} of run {run.id} is no longer pending."

    WORK_OUTSTANDING = "Run {run.id} has work outstanding."
    UNIT_OUTSTANDING = "An async unit of run {run.id} has work outstanding."
    REFERRED_TO = "Another run that is unfinished, or can still be undone, refers to run {run.id}."
    NOT_INDEXED = "Runs of an older release may refer to run {run.id}. Run `reactor index` first."
    HAS_PARENT = "The async unit {run.id} is kept for as long as its parent."
    MARKS_PERIOD = "Run {run.id} is the mark of a period that is not over."

    def message(self, run: "Execution", done: str, path: str = "") -> str:
        return self.value.format(run=run, done=done, path=path)


def why_not_undone(run: "Execution") -> Objection | None:
    is_clean = run.status in (Status.FAILED, Status.UNDONE) and not run.rollback_failed
    return Objection.ROLLED_BACK if is_clean else None


def why_no_part_undone(run: "Execution") -> Objection | None:
    is_whole = run.status in (Status.COMPLETED, Status.HALTED) or parts.is_pending(run.outline)
    return None if is_whole and not is_undone_whole(run) else Objection.NOT_WHOLE


def why_not_dismissed(run: "Execution") -> Objection | None:
    if not run.rollback_failed:
        return Objection.NO_FAILED_HOOK
    return None if has_ended(run) else Objection.NOT_AT_REST


def why_not_halted(run: "Execution", *, element_failed: bool) -> Objection | None:
    """A failure beats a halt, even one that has yet to travel up from a map's element."""
    if run.status in FINISHED:
        return Objection.FINISHED
    if rollback_has_begun(run) or parts.is_pending(run.outline):
        return Objection.ROLLING_BACK
    return Objection.ELEMENT_FAILED if element_failed else None


def why_not_recovered(run: "Execution", *, paused_in_vain: bool) -> Objection | None:
    """There may be no worker to block a run that is paused at an interrupt which is gone."""
    is_stuck = run.status in STUCK or paused_in_vain
    return None if is_stuck and not run.token else Objection.NOT_STUCK


def why_not_resumed(
    run: "Execution", interrupt: "Interrupt | None", *, overdue: bool
) -> Objection | None:
    if interrupt and interrupt.state == interrupt.State.RESUMED:
        return Objection.RESUMED
    if rollback_has_begun(run):
        return Objection.ROLLING_BACK
    if interrupt is None:
        return Objection.NOT_REACHED
    if overdue:
        return Objection.TIMED_OUT
    is_open = interrupt.state == interrupt.State.PENDING and not run.requests & Request.HALT
    return None if is_open else Objection.CLOSED


def why_not_deleted(run: "Execution", *, referred_to: bool, deletable: bool) -> Objection | None:
    """Pruning decides what is `deletable` in SQL, for many runs at once. This says why not."""
    if not is_over(run):
        return Objection.WORK_OUTSTANDING
    if referred_to:
        return Objection.REFERRED_TO
    if deletable:
        return None
    return Objection.HAS_PARENT if run.parent_id else Objection.MARKS_PERIOD


def rollback_has_begun(run: "Execution") -> bool:
    return bool(run.ending or run.requests & (Request.UNDO | Request.ABANDON))


def is_undone_whole(run: "Execution") -> bool:
    """`on_abort = "undo"` only finishes the undo of a part."""
    return bool(run.ending or run.requests & Request.UNDO)


def has_ended(run: "Execution") -> bool:
    """A finished run still moves while a part of it is undone."""
    return run.status in FINISHED and not may_move(run)


def is_over(run: "Execution") -> bool:
    return has_ended(run) and not run.rollback_failed


def may_move(run: "Execution") -> bool:
    """Without anyone's help. An aborted run that is due has an `on_abort` policy to apply."""
    return run.status not in AT_REST or run.token is not None or run.due_at is not None


def is_at_rest(run: "Execution") -> bool:
    """What `wait()` waits for. A paused run rests even while its timeout is ticking."""
    return not may_move(run) or (run.status == Status.PAUSED and run.token is None)
