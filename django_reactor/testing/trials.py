"""One run of a reactor with one fault put into it, and what each step did to the snapshot."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from typing import Any
from uuid import UUID

from django_reactor import signals
from django_reactor.client.payloads import definition_of
from django_reactor.client.reactor import Reactor
from django_reactor.client.run import Run
from django_reactor.definition import paths
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.definition.outcomes import Failure, Halt, Snooze
from django_reactor.engine import pivots
from django_reactor.engine.nodes.step.call import Call, intercepting
from django_reactor.errors import InputError
from django_reactor.state.history import RUN, SUCCESSES
from django_reactor.statuses import Kind, Status
from django_reactor.storage.db import tables
from django_reactor.storage.interrupts import interrupts
from django_reactor.testing import fast_forward, snapshots
from django_reactor.testing.draining import drain
from django_reactor.testing.traces import state_of


class Fault(Enum):
    BEFORE = "{} fails before it has done anything"
    AFTER = "{} does its work and then fails"
    CRASH = "the process dies as {} ends, and the run is undone"
    CANCEL = "the run is undone while it is paused at {}"
    DEFAULT = "{} times out and gives its default, and the run is undone"


class Everywhere:
    """Every path but those given."""

    def __init__(self, but: Container[str]) -> None:
        self.but = but

    def __contains__(self, path: object) -> bool:
        return path not in self.but


class _Stopped(SystemExit):
    """Ends the work in hand as the end of its process would."""


@dataclass(slots=True)
class Footprint:
    """What one step of one run did, its hooks included."""

    path: str
    step: StepDefinition
    run_id: UUID
    #: How the last attempt of its body, and of each hook that ran, ended.
    statuses: dict[str, str] = field(default_factory=dict)
    failures: dict[str, Failure | None] = field(default_factory=dict)
    net: dict[str, Fraction] = field(default_factory=lambda: defaultdict(Fraction))


class Trial:
    """Puts `fault` into the first step that the run reaches among `targets`."""

    run: Run[Any]

    def __init__(
        self,
        reactor: Reactor[Any],
        snapshot: Callable[[], object],
        payloads: Mapping[str, object],
        fault: Fault,
        targets: Container[str],
    ) -> None:
        self.reactor, self.snapshot, self.payloads = reactor, snapshot, payloads
        self.fault, self.targets = fault, targets
        #: Where the fault went in. None if the run reached none of the targets.
        self.struck: str | None = None
        #: In the order that their bodies began.
        self.footprints: dict[str, Footprint] = {}
        self.trace: list[str] = []
        self.saw_a_change = False
        #: Whether it was undone at an interrupt that has a default.
        self.met_a_default = False
        #: Whether it is past a pivot, and so rightly keeps its work.
        self.kept = False
        #: What went wrong with a run that was given no fault.
        self.derailed: str | None = None
        self.before = self.after = snapshot()
        self._prefixes: dict[UUID, str | None] = {}

    def __str__(self) -> str:
        if self.struck is None:
            return "the run succeeds, and is then undone"
        return self.fault.value.format(self.struck)

    def perform(self) -> "Trial":
        # Started, since a caller would sleep through retries and wait for async units.
        self.run = self.reactor.start()
        self._prefixes[self.run.id] = ""
        with intercepting(self._intercept), self._watching():
            try:
                drain()
                while self._resume_an_interrupt():
                    drain()
            except _Stopped as stopped:
                Run.get(str(stopped.code)).undo()
            self._undo_what_stands()
        self.after = self.snapshot()
        self.run.refresh()
        return self

    @property
    def _past_a_pivot(self) -> bool:
        return bool(pivots.passed(self.run.id, self.reactor._plan))

    def _undo_what_stands(self) -> None:
        """A run also outlives a fault in an async unit, or in a map with no `fail_fast`."""
        run = self.run.refresh()
        if self.struck is None and run.status not in (Status.COMPLETED, Status.HALTED):
            self.derailed = state_of(run)
        if not run.execution.ending:
            self.kept = self._past_a_pivot
            if not self.kept:
                run.undo()
        drain()

    def _intercept(self, call: Call) -> Any:
        run_id = call.scope.journal.run_id
        if (path := self._path(run_id, call.record.path)) is None:
            return call.proceed()
        self.footprints.setdefault(path, Footprint(path, call.step, run_id))
        if call.record.action != RUN or call.scope.past_pivot:
            return call.proceed()
        failure = Failure("assert_rolls_back() made it fail.", retry=False)
        if self.struck and call.step.pivot and run_id == self.run.id:
            # The run has outlived its fault, and past here it could not be checked.
            raise failure
        if not self._strikes(path):
            return call.proceed()
        if self.fault is Fault.BEFORE:
            raise failure
        try:
            outcome = call.proceed()
        except Exception as error:
            outcome = error
        if _will_be_retried(call, outcome):
            # The fault is for the attempt that does the work.
            self.struck = None
            raise outcome
        raise _Stopped(str(run_id)) if self.fault is Fault.CRASH else failure

    def _strikes(self, path: str) -> bool:
        if self.struck is not None or path not in self.targets:
            return False
        self.struck = path
        return True

    def _resume_an_interrupt(self) -> bool:
        pending = tables.Interrupt.objects.filter(state=interrupts.PENDING)
        for interrupt in pending.order_by("opened_at"):
            run_id, own_path = interrupt.execution_id, interrupt.path
            if (path := self._path(run_id, own_path)) is None:
                continue
            if not self._past_a_pivot and self._strikes(path):
                if self.fault is Fault.DEFAULT:
                    fast_forward.time_out(interrupt)
                    return True
                self.fault = Fault.CANCEL
                self.met_a_default = definition_of(interrupt.execution, interrupt)[1].has_default
                raise _Stopped(str(run_id))
            payload = self.payloads.get(path, self.payloads.get(paths.without_indexes(path)))
            try:
                Run.get(run_id).resume(own_path, payload, background=True)
            except InputError as error:
                raise ValueError(
                    f"The run paused at {path}. Give assert_rolls_back() a payload that it "
                    f"accepts, as payloads={{{paths.without_indexes(path)!r}: ...}}. {error}"
                ) from None
            return True
        return False

    @contextmanager
    def _watching(self) -> Iterator[None]:
        # The signal comes after an atomic step's transaction, so what it rolled back is not seen.
        signals.step_finished.connect(self._note)
        try:
            yield
        finally:
            signals.step_finished.disconnect(self._note)

    def _note(self, *, run_id: UUID, path: str, action: str, status: str, **rest: Any) -> None:
        if (footprint := self.footprints.get(self._path(run_id, path) or "")) is None:
            return
        previous, self.after = self.after, self.snapshot()
        self.saw_a_change |= previous != self.after
        for place, amount in snapshots.difference(previous, self.after).items():
            footprint.net[place] += amount
        footprint.statuses[action], footprint.failures[action] = status, rest["failure"]
        note = "" if status in SUCCESSES else f"({status})"
        self.trace.append(f"{action}:{footprint.path}{note}")

    def _path(self, run_id: UUID, path: str) -> str | None:
        """A path as seen from the run on trial, which includes its async units but no others."""
        if run_id not in self._prefixes:
            unit, prefix = tables.Execution.objects.get(id=run_id), None
            if unit.kind == Kind.UNIT and unit.parent_id:
                # An async step's own run repeats the step's name.
                above = (
                    unit.parent_path.removesuffix(path) if unit.setup else f"{unit.parent_path}."
                )
                prefix = self._path(unit.parent_id, above)
            self._prefixes[run_id] = prefix
        prefix = self._prefixes[run_id]
        return None if prefix is None else prefix + path


def _will_be_retried(call: Call, outcome: object) -> bool:
    if isinstance(outcome, Snooze):
        return True
    if not isinstance(outcome, Exception) or isinstance(outcome, Halt):
        return False
    return call.step.retries.delay_after(outcome, call.record.attempt) is not None
