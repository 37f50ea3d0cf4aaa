"""`Reactor`: the class that a saga subclasses, and how its runs are launched."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

from django.core.exceptions import SynchronousOnlyOperation
from typing_extensions import TypeVar

from django_reactor import codec, surroundings, tenants
from django_reactor.client import operations
from django_reactor.client.async_twins import launching
from django_reactor.client.run import Run
from django_reactor.codec.failures import readable
from django_reactor.codec.values import Trees
from django_reactor.definition import registry
from django_reactor.definition.context import Context
from django_reactor.definition.durations import (
    Duration,
    checked_deadline,
    optional_seconds,
    overdue_as_zero,
)
from django_reactor.definition.limits import Key, key_text
from django_reactor.definition.metaclass import Declaration
from django_reactor.definition.outcomes import Failure
from django_reactor.definition.plan import Plan
from django_reactor.definition.queueing import checked_priority, checked_queue
from django_reactor.engine import moments, run_rows
from django_reactor.engine.correlation import foresight
from django_reactor.engine.execute import execute_in_caller
from django_reactor.errors import DefinitionError, InputError, KeyConflict, UnstorableValue
from django_reactor.notifiers.configuration import queue_problem, uses_rq
from django_reactor.offloop import off_loop
from django_reactor.statuses import Status
from django_reactor.storage.db import clock, database, digests, tables
from django_reactor.storage.journal import references
from django_reactor.storage.journal.journal import KeyTaken
from django_reactor.storage.runs import creation
from django_reactor.storage.scheduling.leases import new_lease

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T", default=Any)
Deadline = Duration | datetime | None


class Reactor(Declaration, Generic[T]):
    """A saga. Annotated attributes are its inputs, and `T` is the type of a run's value."""

    _trees: ClassVar[dict[str, codec.Tree]]
    _generated: ClassVar[frozenset[str]]

    def __init__(self, /, **inputs: Any) -> None:
        self._accept(inputs)

    @classmethod
    def parse(cls, data: object) -> Self:
        """Build one from untyped data, such as a request's body."""
        reactor = object.__new__(cls)
        reactor._accept(data)
        return reactor

    @cached_property
    def context(self) -> Context:
        """Where in which run the present body or hook is."""
        return Context()

    def run(self, key: Key | None = None, *, deadline: Deadline = None) -> Run[T]:
        """Run here until it ends, pauses or hands over. The same `key` returns the first run."""
        return Run._left_by_engine(*self._launch(key, deadline=deadline).run())

    def start(
        self,
        key: Key | None = None,
        delay: Duration | None = None,
        *,
        deadline: Deadline = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> Run[T]:
        """Run on a worker, once the caller's transaction has committed."""
        seconds = optional_seconds(overdue_as_zero(delay), "delay", InputError.about("delay"))
        launch = self._launch(key, deadline=deadline, priority=priority, queue=queue)
        return Run._left_by_engine(launch.start(seconds or 0))

    async def arun(self, key: Key | None = None, *, deadline: Deadline = None) -> Run[T]:
        return await launching(partial(self.run, key, deadline=deadline))

    async def astart(
        self,
        key: Key | None = None,
        delay: Duration | None = None,
        *,
        deadline: Deadline = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> Run[T]:
        start = partial(self.start, deadline=deadline, priority=priority, queue=queue)
        return await launching(partial(start, key, delay))

    def _launch(
        self,
        key: object,
        started_by: str = "",
        deadline: Deadline = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> "Launch":
        bound = self._plan.meta.deadline
        if deadline is not None:
            bound = checked_deadline(overdue_as_zero(deadline), InputError.about("deadline"))
        chosen: dict[str, object] = {}
        if priority is not None:
            chosen["priority"] = checked_priority(priority, InputError.about("priority"))
        if queue is not None:
            chosen["queue"] = checked_queue(queue, InputError.about("queue"))
            if uses_rq() and (problem := queue_problem(queue)):
                raise InputError.about("queue")(problem)
        return Launch(self._plan, self._trees, self._generated, key, started_by, bound, chosen)

    def _accept(self, data: object) -> None:
        if type(self) is Reactor:
            raise DefinitionError("Reactor has no steps. Subclass it.")
        inputs = self._plan.inputs
        try:
            validated = inputs.validate(data)
        except SynchronousOnlyOperation:  # In async code, and a primary key needs a query.
            validated = off_loop(partial(inputs.validate, data))
        self.__dict__.update(validated.__dict__)
        trees: dict[str, codec.Tree] = {}
        errors = {}
        for name, value in validated.__dict__.items():
            try:
                trees[name] = codec.encode(value, name)
            except UnstorableValue as error:
                errors[name] = [str(error)]
        if errors:
            raise InputError(errors, inputs.validator.subject)
        self.__dict__.update(_trees=trees, _generated=inputs.generated - validated.model_fields_set)

    if not TYPE_CHECKING:  # A type checker would take it as leave to set any attribute.

        def __setattr__(self, name, value):
            if name in self._plan.inputs.fields:
                raise AttributeError(
                    f"The input {name!r} cannot be changed, since a run keeps the value that was "
                    f"validated. Build a new {type(self).__name__}, or have a step return it."
                )
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} reactor>"


@dataclass(frozen=True, slots=True)
class Launch:
    plan: Plan
    inputs: Trees
    #: Inputs that a default factory made up, which a repeat of the same request would not match.
    generated: Collection[str]
    key: object
    started_by: str
    deadline: float | datetime | None
    #: The columns in which the caller overrides `Meta`.
    chosen: dict[str, object]

    def run(self) -> tuple["Execution", Failure | None]:
        if self.plan.meta.background:
            return self.start(0), None
        database.refuse_transaction("run()", "Use start(), which joins the transaction.")
        run = self._new_run(status=Status.RUNNING.value, **new_lease(in_caller=True))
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
        run = self._new_run(due_at=delay)
        if (on_commit := database.foreign_transaction()) is None:
            return self._insert(run)
        if run.key_digest and tables.Execution.objects.filter(key_digest=run.key_digest).exists():
            return self._first_with_key(run)
        on_commit(partial(self._insert, run))
        return run

    def _insert(self, run: "Execution") -> "Execution":
        expected = foresight.of_new_run(self.plan, self.inputs)
        try:
            creation.insert(run, run_rows.line_demands(self.plan, run), expected)
        except KeyTaken:
            pass
        else:
            return run
        return self._first_with_key(run)

    def _new_run(self, **columns: Any) -> "Execution":
        registry.prefer(self.plan)
        if self.deadline is not None:
            now, delay = clock.now(), columns["due_at"]
            at = columns["deadline_at"] = moments.epoch_at(self.deadline, now + (delay or 0))
            if delay and isinstance(self.deadline, datetime):
                columns["due_at"] = min(delay, max(at - now, 0))
        stored = columns["surroundings"] = surroundings.capture()
        if self.key is not None:
            # Two tenants may well choose the same key, and number their users alike.
            starter = self.started_by + tenants.scope_of(stored)
            key = key_text(self.key, "A key", InputError.about("key"))
            columns["key"] = readable(key)
            columns["key_digest"] = digests.key_digest(self.plan.name, starter, key)
        return run_rows.new_run(
            self.plan, self.inputs, started_by=self.started_by, **self.chosen, **columns
        )

    def _first_with_key(self, run: "Execution") -> "Execution":
        ids = tables.Execution.objects.values_list("id", flat=True)
        first = operations.look_at(ids.get(key_digest=run.key_digest))
        theirs = codec.loads(first.inputs)
        shared = (theirs.keys() & self.inputs.keys()).difference(self.generated)
        if different := sorted(n for n in shared if not codec.same(theirs[n], self.inputs[n])):
            raise KeyConflict(
                f"The key {run.key!r} started run {first.id} of {first.reactor} with another "
                f"{', '.join(different)}. Use a new key for new inputs."
            )
        return first


def first_key_used(plan: Plan, started_by: str, keys: Iterable[str]) -> str | None:
    """The first of `keys` with which this user has started a run."""
    by_digest = {digests.key_digest(plan.name, started_by, key): key for key in keys}
    runs = tables.Execution.objects.filter(key_digest__in=by_digest)
    stored = set(runs.values_list("key_digest", flat=True))
    return next((key for digest, key in by_digest.items() if digest in stored), None)
