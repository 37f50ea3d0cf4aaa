"""Ends the leases of locked executions: records what was cut off, and decides who is next."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django_reactor import notifiers
from django_reactor.codec import failures
from django_reactor.definition.outcomes import Failure
from django_reactor.state import causes
from django_reactor.state.holders import Holder
from django_reactor.state.record import ROW, Record, flights_in
from django_reactor.statuses import Kind, Request, Status, StepStatus
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.database import connection
from django_reactor.storage.limits import grants, holds
from django_reactor.storage.maps import lanes
from django_reactor.storage.queueing import announcements, requests
from django_reactor.storage.queueing.leases import NO_LEASE, RESCUE_JUMP

if TYPE_CHECKING:
    from django_reactor.models import Execution

MAX_CRASHES = 5
#: The class of the failure of an attempt whose process was ended because it overran its timeout.
OVERRAN = "ProcessTimedOut"


@dataclass(slots=True)
class CutOff:
    """An attempt that was in flight."""

    flight: Record
    cause: str
    #: An atomic step's record may come a commit before the rest of its work.
    recorded_as: str | None = None


@dataclass(slots=True)
class Loss:
    """An execution that has lost its process."""

    execution: "Execution"
    cut_off: list[CutOff]
    cause: str
    counts: bool

    @classmethod
    def of(
        cls,
        execution: "Execution",
        *,
        counts: bool,
        termination: Failure | None = None,
        timeout_of: Callable[[str], float | None] = lambda path: None,
    ) -> "Loss":
        def cause(path: str) -> str:
            return failures.dumps(termination or _explained(execution, path, timeout_of(path)))

        cut_off = [CutOff(x, cause(x.path)) for x in flights_in(execution.current)]
        told = cut_off[0].cause if cut_off else cause("")
        return cls(execution, cut_off, told, counts and not execution.in_caller)

    @property
    def has_outcomes(self) -> bool:
        return any(x.recorded_as for x in self.cut_off)

    @property
    def goes_on(self) -> bool:
        """Whether a worker simply takes it from here."""
        execution = self.execution
        return not execution.in_caller and execution.crashes + self.counts < MAX_CRASHES


def find_outcomes(losses: Sequence[Loss]) -> None:
    """Set `recorded_as` where the very attempt that was in flight has a record."""
    flying = {
        (loss.execution.run_id, x.element_id, x.path, x.action, x.attempt): cut_off
        for loss in losses
        for cut_off in loss.cut_off
        for x in [cut_off.flight]
    }
    names = ("execution_id", "element_id", "path", "action", "attempt")
    # Apart, since with an OR the index would not spare it the records of a large map.
    for of_elements in (False, True):
        if wanted := [key for key in flying if (key[1] is not None) == of_elements]:
            columns = zip(names, zip(*wanted, strict=True), strict=True)
            among: dict[str, Any] = {f"{name}__in": set(values) for name, values in columns}
            if not of_elements:
                del among["element_id__in"]
                among["element_id"] = None
            rows = tables.StepRecord.objects.filter(**among)
            for *key, status, began in rows.values_list(*names, "status", "started_at"):
                if (found := flying.get((*key,))) and found.flight.ended_in(status, began):
                    found.recorded_as = status


def revoke(losses: Sequence[Loss]) -> None:
    """Call `find_outcomes` first. Only callers' runs, aborts and releases cost statements each."""
    _record_interruptions(losses)
    alike = defaultdict(list)
    for loss in losses:
        for cut_off in loss.cut_off:
            _release_for_outcome(loss.execution.run_id, cut_off)
        alike[loss.counts, loss.goes_on].append(loss)
    going_on = [loss.execution for loss in losses if loss.goes_on]
    stopped = [loss for loss in losses if not loss.goes_on]
    for (counts, goes_on), group in alike.items():
        _end_leases(group, counts=counts, due=goes_on)
    _hint(going_on)
    # Lanes last, or a run's request would be written over the one that its lane has just made.
    for loss in sorted(stopped, key=lambda loss: loss.execution.kind == Kind.LANE):
        execution = loss.execution
        if execution.in_caller:
            _abort(execution)
        elif execution.kind == Kind.LANE:
            lanes.drop(execution, Request.ABORT, termination=loss.cause)
            lanes.remove(execution)
        else:
            requests.ask(execution, Request.ABORT)


def _record_interruptions(losses: Sequence[Loss]) -> None:
    cut_off = [
        (loss.execution.run_id, x.flight.cut_off(x.cause))
        for loss in losses
        for x in loss.cut_off
        if x.recorded_as is None
    ]
    if not cut_off:
        return
    database = connection()
    size = max(1, sql.MOST_TEXT // max(len(record.stored_text) for _, record in cut_off))
    if database.vendor == "sqlite" and database.get_database_version() < (3, 32):
        # bulk_create() keeps to this limit on parameters with later versions too.
        size = min(size, 999 // len(ROW))
    one = sql.insert(database.vendor, sql.RECORDS, ROW)
    for chunk in chunks(cut_off, size):
        values: list[Any] = []
        for run_id, record in chunk:
            values += record.row(run_id)
        sql.write(one + f", ({sql.placeholders(len(ROW))})" * (len(chunk) - 1), values)


def _release_for_outcome(run_id: UUID, cut_off: CutOff) -> None:
    flight = cut_off.flight
    if cut_off.recorded_as in (None, StepStatus.SNOOZED):
        return
    if flight.action == "run" and cut_off.recorded_as != StepStatus.HALTED:
        holds.release(
            grants.rows_of(Holder(run_id, flight.element_id, flight.path)), periods="spend"
        )
    else:
        holds.release(
            grants.rows_of(Holder(run_id, flight.element_id, f"{flight.path}:{flight.action}"))
        )


def _end_leases(losses: Sequence[Loss], *, counts: bool, due: bool) -> None:
    cleared = {**NO_LEASE, "current": "", "waiting_for": ""}
    columns = {**cleared, "due_at": 0} if due else cleared
    cases = [value for loss in losses for value in (loss.execution.id, loss.cause)]
    sql.write(
        f"UPDATE {sql.EXECUTIONS} SET {sql.assignments(connection().vendor, columns)}, "
        f"version = version + {RESCUE_JUMP}, crashes = crashes + {counts:d}, "
        f"termination = CASE id{' WHEN %s THEN %s' * len(losses)} END "
        f"WHERE id IN ({sql.placeholders(len(losses))})",
        [*columns.values(), *cases, *(loss.execution.id for loss in losses)],
    )
    for loss in losses:
        execution = loss.execution
        execution.__dict__.update(cleared, termination=loss.cause)
        execution.version += RESCUE_JUMP
        execution.crashes += counts


def _hint(due: "Sequence[Execution]") -> None:
    work: dict[str, list[tuple[UUID, str]]] = defaultdict(list)
    for x in due:
        work[x.queue].append((x.id, announcements.describe(x.reactor, x.kind, x.parent_path, x.id)))
    for queue, its_work in work.items():
        connection().on_commit(partial(notifiers.for_queue(queue).work_is_due, its_work))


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


def _explained(execution: "Execution", path: str, timeout: float | None) -> Failure:
    if timeout:
        failure = Failure(causes.overran(timeout))
    else:
        doing = f"in step {path}" if path else "between steps"
        failure = Failure(
            f"Its process ended without a word. Last heard of on {execution.owner}, {doing}."
        )
    failure.exception_class, failure.deliberate = OVERRAN if timeout else "ProcessLost", False
    return failures.placed(failure, execution.reactor, path)
