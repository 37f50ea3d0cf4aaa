"""How a reactor becomes a run: in its caller, or due for a worker."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from django_reactor import codec, surroundings, tenants
from django_reactor.client import operations
from django_reactor.codec.failures import readable
from django_reactor.codec.values import Trees
from django_reactor.definition import registry
from django_reactor.definition.durations import (
    Duration,
    checked_deadline,
    optional_seconds,
    overdue_as_zero,
)
from django_reactor.definition.limits import key_text
from django_reactor.definition.outcomes import Failure
from django_reactor.definition.plan import Plan
from django_reactor.definition.queueing import checked_priority, checked_queue
from django_reactor.engine import moments, queueing, run_rows
from django_reactor.engine.correlation import foresight
from django_reactor.engine.execute import execute_in_caller
from django_reactor.errors import InputError, KeyConflict
from django_reactor.notifiers.configuration import queue_problem, uses_rq
from django_reactor.statuses import Status
from django_reactor.storage.db import clock, database, digests, tables
from django_reactor.storage.db.subjects import Subject
from django_reactor.storage.finding import about
from django_reactor.storage.journal import references
from django_reactor.storage.journal.unwinding import KeyTaken
from django_reactor.storage.queueing.leases import new_lease
from django_reactor.storage.runs import creation
from django_reactor.storage.runs.batches import Newcomer

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T")
Deadline = Duration | datetime | None


def delay_in_seconds(delay: Duration | None) -> float:
    return optional_seconds(overdue_as_zero(delay), "delay", InputError.about("delay")) or 0


def _as_the_caller(ask: Callable[[], T]) -> T:
    """The thread of an async caller has a connection of its own, which is in no tenant."""
    handed_over = surroundings.of_async_caller.get()
    return surroundings.Surroundings(handed_over).restored(ask) if handed_over else ask()


@dataclass(slots=True)
class Options:
    """Where a caller overrides `Meta`."""

    deadline: float | datetime | None = None
    columns: dict[str, object] = field(default_factory=dict)

    @classmethod
    def checked(cls, deadline: Deadline, priority: int | None, queue: str | None) -> Self:
        options = cls()
        if deadline is not None:
            error = InputError.about("deadline")
            options.deadline = checked_deadline(overdue_as_zero(deadline), error)
        if priority is not None:
            options.columns["priority"] = checked_priority(priority, InputError.about("priority"))
        if queue is not None:
            options.columns["queue"] = checked_queue(queue, InputError.about("queue"))
            if uses_rq() and (problem := queue_problem(queue)):
                raise InputError.about("queue")(problem)
        return options


@dataclass(slots=True)
class Launch:
    plan: Plan
    inputs: Trees
    #: The same as the caller gave them, so that reading a model instance takes no query.
    given: Mapping[str, Any]
    #: Inputs that a default factory made up, which a repeat of the same request would not match.
    generated: Collection[str]
    key: object
    started_by: str
    options: Options

    def run(self) -> tuple["Execution", Failure | None]:
        if self.plan.meta.background:
            return self.start(0), None
        database.refuse_transaction("run()", "Use start(), which joins the transaction.")
        lease = new_lease(in_caller=True)
        run = self.new_run(surroundings.capture(), status=Status.RUNNING.value, **lease)
        try:
            # Otherwise its row is inserted by the commit that names its first step.
            if (line_demands := run_rows.line_demands(self.plan, run)) or references.of_new_run(
                run
            ):
                creation.insert(run, line_demands, foresight.of_new_run(self.plan, self.inputs))
            return run, execute_in_caller(run, self.plan)
        except KeyTaken:
            pass
        return self._first_with_key(run), None

    def start(self, delay: float) -> "Execution":
        run = self.new_run(surroundings.capture(), due_at=delay)
        if (on_commit := database.foreign_transaction()) is None:
            return self._insert(run)
        if run.key_digest and tables.Execution.objects.filter(key_digest=run.key_digest).exists():
            return self._first_with_key(run)
        on_commit(partial(self._insert, run))
        return run

    def new_run(self, captured: str | None, **columns: Any) -> "Execution":
        plan, options = self.plan, self.options
        registry.prefer(plan)
        deadline = plan.meta.deadline if options.deadline is None else options.deadline
        if deadline is not None:
            now, delay = clock.now(), columns["due_at"]
            at = columns["deadline_at"] = moments.epoch_at(deadline, now + (delay or 0))
            if delay and isinstance(deadline, datetime):
                columns["due_at"] = min(delay, max(at - now, 0))
        if self.key is not None:
            # Two tenants may well choose the same key, and number their users alike.
            starter = self.started_by + tenants.scope_of(captured)
            key = key_text(self.key, "A key", InputError.about("key"))
            columns["key"] = readable(key)
            columns["key_digest"] = digests.key_digest(plan.name, starter, key)
        if plan.meta.fair_by:
            columns["fair_key"] = _as_the_caller(partial(queueing.fair_key, plan, self._read))
        if plan.meta.about:
            columns["declared"] = self._about()
        columns |= options.columns
        return run_rows.new_run(
            plan, self.inputs, started_by=self.started_by, surroundings=captured, **columns
        )

    def newcomer(self, run: "Execution") -> Newcomer:
        """For a batch."""
        line_demands = run_rows.line_demands(self.plan, run, self._read)
        expected = foresight.of_new_run(self.plan, self.inputs)
        run.has_holds, run.has_side_rows = bool(line_demands), bool(expected)
        return Newcomer(run, (*line_demands,), (*expected,))

    def refuse_other_inputs(self, run: "Execution", first: "Execution") -> None:
        """`first` has the key of this launch's `run`."""
        theirs = codec.loads(first.inputs)
        shared = (theirs.keys() & self.inputs.keys()).difference(self.generated)
        if different := sorted(n for n in shared if not codec.same(theirs[n], self.inputs[n])):
            which = "is given to a run" if first._state.adding else f"started run {first.id}"
            raise KeyConflict(
                f"The key {run.key!r} {which} of {first.reactor} with another "
                f"{', '.join(different)}. Use a new key for new inputs."
            )

    def _about(self) -> list[Subject]:
        return _as_the_caller(partial(about.declared, self.plan, self.inputs, self._read))

    def _read(self, name: str, optional: bool = False) -> Any:
        return self.given[name]

    def _insert(self, run: "Execution") -> "Execution":
        expected = foresight.of_new_run(self.plan, self.inputs)
        try:
            creation.insert(run, run_rows.line_demands(self.plan, run), expected)
        except KeyTaken:
            pass
        else:
            return run
        return self._first_with_key(run)

    def _first_with_key(self, run: "Execution") -> "Execution":
        ids = tables.Execution.objects.values_list("id", flat=True)
        first = operations.look_at(ids.get(key_digest=run.key_digest))
        self.refuse_other_inputs(run, first)
        return first
