"""`Run`: a handle on one run, and everything that can be done to it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, Self
from uuid import UUID

from typing_extensions import TypeVar

from django_reactor import codec
from django_reactor.client import finding, operations, payloads, undoing
from django_reactor.client.async_twins import awaiting
from django_reactor.codec import failures
from django_reactor.definition import paths
from django_reactor.definition.durations import Duration, optional_seconds, overdue_as_zero, seconds
from django_reactor.definition.limits import Key
from django_reactor.definition.outcomes import Failure, RollbackFailure
from django_reactor.engine import deploys
from django_reactor.engine.unit_results import UNIT
from django_reactor.errors import InputError, InvalidState
from django_reactor.offloop import off_loop
from django_reactor.state import causes, rules
from django_reactor.state.record import Record
from django_reactor.state.steps import StepProgress
from django_reactor.statuses import FINISHED, Status
from django_reactor.storage.db import database
from django_reactor.storage.runs import failed_hooks, queries
from django_reactor.surroundings import Surroundings

if TYPE_CHECKING:
    from django_reactor.models import Execution

T = TypeVar("T", default=Any)
R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class TraceEntry:
    """One attempt of a body or a hook."""

    path: str
    action: str
    status: str
    attempt: int
    started_at: datetime
    finished_at: datetime | None

    @property
    def duration(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.finished_at else None

    def __str__(self) -> str:
        return f"{self.action}:{self.path}"


def _lazily(read: Callable[[Any], R]) -> "cached_property[R]":
    """Read on first use, even from `async def` code, and kept until the next refresh."""
    attribute = cached_property(lambda self: off_loop(lambda: read(self)))
    attribute.__doc__ = read.__doc__
    return attribute


def _rollback_failure(record: Record) -> RollbackFailure:
    path, reason = record.path.removesuffix("."), json.loads(record.failure)["reason"]
    index = paths.element_index(path)
    return RollbackFailure(paths.top_step(path), path, index, record.action, reason)


class Run(Generic[T]):
    """Each method returns this run, read afresh. Those that begin with `a` are the async twins."""

    def __init__(self, run_id: UUID, row: "Execution | None" = None) -> None:
        self._reset(run_id, row)

    def _reset(self, run_id: UUID, row: "Execution | None", raised: Failure | None = None) -> None:
        self.__dict__.clear()
        self.id, self._raised = run_id, raised
        if row is not None:
            self.__dict__.update(_row=row, execution=row)

    @_lazily
    def execution(self) -> "Execution":
        """The model row."""
        return operations.get(self.id)

    @cached_property
    def _row(self) -> "Execution":
        return self.execution

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self._row.surroundings)

    @property
    def reactor(self) -> str:
        return self._row.reactor

    @property
    def status(self) -> Status:
        return Status(self._row.status)

    @property
    def succeeded(self) -> bool:
        return self.status == Status.COMPLETED

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED

    @property
    def finished(self) -> bool:
        """Whether it is completed, halted, failed or undone."""
        return self.status in FINISHED

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return {
            name: self._surroundings.show(tree)
            for name, tree in codec.loads(self._row.inputs).items()
        }

    @_lazily
    def results(self) -> dict[str, Any]:
        """By step name, in the order that they completed."""
        stored, plan = queries.results(self.id), deploys.plan_if_any(self._row)
        trees = plan.by_attribute(stored) if plan else stored
        return {name: self._surroundings.show(tree) for name, tree in trees.items()}

    @cached_property
    def value(self) -> T:
        """Raises the run's `Failure`, or `InvalidState` if it has no value."""
        if self.succeeded:
            value: T = self._surroundings.show(codec.loads(self._row.value))
            return value
        if self._row.failure and self.failure:
            raise self.failure
        raise InvalidState(f"Run {self.id} is {self.status}, so it has no value.")

    @cached_property
    def failure(self) -> Failure | None:
        """Why it failed or is blocked, or for an aborted run what ended its process."""
        row = self._row
        if not (stored := causes.first_failure(row)):
            return None
        failure = (
            self._raised
            if self._raised and row.failure
            else failures.loads(stored, self._surroundings.show)
        )
        failure.rollback_failures = self.rollback_failures
        return failure

    @_lazily
    def rollback_failures(self) -> list[RollbackFailure]:
        """The hooks that failed and are still outstanding."""
        failed = failed_hooks.outstanding(self._row) if self._row.rollback_failed else []
        return [_rollback_failure(record) for _, record in failed]

    @_lazily
    def interrupts(self) -> list[str]:
        """The paths at which it can be resumed."""
        return queries.pending_paths(self._row)

    @_lazily
    def trace(self) -> list[TraceEntry]:
        """Every attempt and hook in order, with any that is running now at the end."""
        return [TraceEntry(*attempt) for attempt in queries.attempts(self.id)]

    @_lazily
    def steps(self) -> list[StepProgress]:
        """Its top-level constructs in order, those to come included."""
        # These need the models, and this module is imported before they are ready.
        from django_reactor.inspection import excerpt, steps

        return steps.of_excerpt(excerpt.Excerpt(self._row))

    @property
    def reason(self) -> str:
        """Why it was halted or undone, or is blocked."""
        return self._row.reason

    @_lazily
    def waiting_for(self) -> str | None:
        """Why it is not running, in words."""
        return None if rules.has_ended(self._row) else queries.obstacle(self.execution)

    @classmethod
    def get(cls, id: UUID | str) -> "Run[Any]":
        row = operations.look_at(id)
        return Run(row.id, row)

    @classmethod
    def find(
        cls,
        about: object = None,
        *,
        reactor: type | str | None = None,
        status: str | Iterable[str] | None = None,
        key: Key | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> "finding.Found[Run[Any]]":
        """The runs that match, newest first. `about` is a model instance, or a text in any case."""
        listing = finding.prepared(about, reactor, status, key, since, until)
        return finding.Found(listing, lambda row: Run(row.id, row))

    @classmethod
    def deliver(
        cls,
        correlation_id: object,
        payload: object,
        *,
        background: bool = False,
        wait: Duration = 0,
    ) -> "Run[Any]":
        """Resume whichever run waits for `correlation_id`, waiting for it if this came early."""
        patience = seconds(overdue_as_zero(wait), "wait", InputError.about("wait"))
        if patience or not background:
            database.refuse_transaction("deliver()", "Pass background=True and no wait.")
        run_id, raised = payloads.deliver(
            correlation_id, payload, background=background, wait=patience
        )
        return Run(run_id)._refreshed(raised)

    def refresh(self) -> Self:
        return self._refreshed(None)

    def wait(self, timeout: Duration | None = None) -> Self:
        """Block until it ends, pauses, aborts or blocks. Raises `TimeoutError` after `timeout`."""
        patience = optional_seconds(
            overdue_as_zero(timeout), "timeout", InputError.about("timeout")
        )
        row = operations.wait(self.id, self._row.queue, patience)
        return self._refreshed(None, row)

    def resume(self, step: str, payload: object = None, *, background: bool = False) -> Self:
        """Give the interrupt at the path `step` its payload, and carry on if it waits there."""
        return self._refreshed(payloads.resume(self.id, step, payload, background=background))

    def undo(
        self,
        *,
        only: str | None = None,
        reason: str = "",
        if_status: str | Iterable[str] | None = None,
        background: bool = False,
    ) -> Self:
        """Roll back whatever is outstanding. A live run stops at its next step boundary first.

        `only` is the path of the one construct or element to undo, in a completed or halted run.
        """
        raised = undoing.undo(
            self.id, only=only, reason=reason, if_status=if_status, background=background
        )
        return self._refreshed(raised)

    def dismiss(self, reason: str) -> Self:
        """Record that a person has settled the failed hooks, so that no undo calls them again."""
        undoing.dismiss(self.id, reason)
        return self.refresh()

    def halt(self, reason: str = "") -> Self:
        """Stop at the next step boundary, and keep the work done so far."""
        operations.halt(self.id, reason)
        return self.refresh()

    def wake(self) -> Self:
        """End its present sleeps, snoozes and retry delays now. With none, it does nothing."""
        operations.wake(self.id)
        return self.refresh()

    def recover(self, *, background: bool = False) -> Self:
        """Carry an aborted or blocked run on from where it stopped."""
        return self._refreshed(operations.recover(self.id, background=background))

    @classmethod
    async def aget(cls, id: UUID | str) -> "Run[Any]":
        return await awaiting(partial(cls.get, id))

    @classmethod
    def afind(
        cls,
        about: object = None,
        *,
        reactor: type | str | None = None,
        status: str | Iterable[str] | None = None,
        key: Key | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> "finding.Found[Run[Any]]":
        """The same as `find`, whose result can be awaited or used in `async for`."""
        return cls.find(about, reactor=reactor, status=status, key=key, since=since, until=until)

    @classmethod
    async def adeliver(
        cls,
        correlation_id: object,
        payload: object,
        *,
        background: bool = False,
        wait: Duration = 0,
    ) -> "Run[Any]":
        return await awaiting(
            partial(cls.deliver, correlation_id, payload, background=background, wait=wait)
        )

    async def arefresh(self) -> Self:
        return await awaiting(self.refresh)

    async def await_(self, timeout: Duration | None = None) -> Self:  # noqa: ASYNC109
        return await awaiting(partial(self.wait, timeout))

    async def aresume(self, step: str, payload: object = None, *, background: bool = False) -> Self:
        return await awaiting(partial(self.resume, step, payload, background=background))

    async def aundo(
        self,
        *,
        only: str | None = None,
        reason: str = "",
        if_status: str | Iterable[str] | None = None,
        background: bool = False,
    ) -> Self:
        return await awaiting(
            partial(self.undo, only=only, reason=reason, if_status=if_status, background=background)
        )

    async def adismiss(self, reason: str) -> Self:
        return await awaiting(partial(self.dismiss, reason))

    async def ahalt(self, reason: str = "") -> Self:
        return await awaiting(partial(self.halt, reason))

    async def awake(self) -> Self:
        return await awaiting(self.wake)

    async def arecover(self, *, background: bool = False) -> Self:
        return await awaiting(partial(self.recover, background=background))

    @classmethod
    def _left_by_engine(cls, row: "Execution", raised: Failure | None = None) -> "Run[Any]":
        """Saves reading back a row that was just written. `execution` still reads the real one."""
        run: Run[Any] = Run(row.id)
        run._raised, run._row = raised, row
        return run

    def _refreshed(self, raised: Failure | None, row: "Execution | None" = None) -> Self:
        row = row or operations.look_at(self.id)
        known = self.__dict__.get("_row")
        unchanged = known is not None and known.failure == row.failure
        self._reset(self.id, row, raised or (self._raised if unchanged else None))
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        row = self.__dict__.get("_row")
        return f"<Run {self.id}: {row.reactor} {row.status}>" if row else f"<Run {self.id}>"


codec.register_handle(Run, "run", lambda run: str(run.id), lambda text: Run(UUID(text)))
codec.register_reader(UNIT, lambda text: Run(UUID(text)))
