"""Executes a run or an async unit: answers requests, walks its reactor, and parks or ends it."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django_reactor import codec
from django_reactor.codec import failures
from django_reactor.conf import config
from django_reactor.definition import paths
from django_reactor.definition.outcomes import Failure
from django_reactor.definition.plan import Plan
from django_reactor.engine import deploys, partial_undo, pivots, run_rows, walk
from django_reactor.engine.executors import settling
from django_reactor.engine.executors.base import LeaseHolder
from django_reactor.engine.runtime import Runtime
from django_reactor.engine.scope import Scope
from django_reactor.state import history, parts
from django_reactor.state.answers import (
    DONE,
    FOR_A_WORKER,
    LANES_STOPPING,
    Answer,
    Failed,
    Halted,
    Refused,
    Wait,
)
from django_reactor.state.setup import UnitSetup
from django_reactor.statuses import AT_REST, STOPS, Request, Status
from django_reactor.storage.journal import records
from django_reactor.storage.limits import holds
from django_reactor.storage.maps import failed_maps, lanes
from django_reactor.storage.queueing import requests
from django_reactor.storage.runs import failed_hooks

if TYPE_CHECKING:
    from django_reactor.models import Execution

_WAKE, _ABANDON = int(Request.WAKE), int(Request.ABANDON)


class RunExecutor(LeaseHolder):
    #: Whether it has asked itself to block.
    _is_blocking = False

    def __init__(self, run: "Execution", runtime: Runtime, plan: Plan | None = None) -> None:
        super().__init__(run, runtime, run.surroundings)
        self.plan = plan
        #: The failure with its exception, which only this process has.
        self.failure: Failure | None = None
        self._value: codec.Tree = None
        #: Requests that this walk acts on, so they do not keep it from settling.
        self._acting_on = 0

    def walk(self) -> Answer:
        execution, journal = self.execution, self.journal
        if execution.requests and (answer := self._answer_requests()):
            return answer
        if parts.is_pending(execution.outline):
            return self._undo_parts()
        status = Status.ROLLING_BACK if execution.ending else Status.RUNNING
        if execution.status != status or execution.waiting_for:
            journal.set(status=status.value, waiting_for="")
        scope = self._load()
        if execution.requests & _ABANDON and (answer := self._abandon(scope)):
            return answer
        if not execution.ending:
            answer = walk.run(scope)
            if isinstance(answer, Halted) and execution.has_side_rows:
                answer = self._unless_a_fan_out_fails(answer)
            if not isinstance(answer, Failed):
                self._value = scope.value if answer is DONE else None
                return Halted(answer.reason) if isinstance(answer, Refused) else answer
            self.failure = answer.failure
            self._turn_back(Status.FAILED, failure=failures.dumps(answer.failure))
        return walk.roll_back(scope)

    def settle(self, answer: Answer) -> bool:
        execution = self.execution
        at_rest = not isinstance(answer, Wait) or answer.status in AT_REST
        if at_rest and self._lanes_are_stopping():
            answer, at_rest = LANES_STOPPING, False
        of_parts = parts.is_pending(execution.outline) and not self._acting_on & Request.UNDO
        if of_parts and not at_rest and isinstance(answer, Wait):
            # Always with a timer, which is how others tell that this finished run still moves.
            until = self.runtime.now() + config().lease if answer.until is None else answer.until
            settlement = settling.Settlement(self._parked(replace(answer, until=until)))
        elif of_parts and not isinstance(answer, Wait):
            settlement = settling.after_parts(self.journal)
        elif isinstance(answer, Wait):
            turning_back = bool(execution.ending or self._acting_on & Request.UNDO)
            settlement = settling.parking(self.journal, answer, turning_back=turning_back)
            settlement.columns.update(self._parked(answer))
            self.failure = answer.failure or self.failure
        else:
            settlement = settling.finishing(self.journal, answer, self._value)
        acting_on, self._acting_on = self._acting_on, 0
        # News is no use to a run that has ended. One that is blocked would try its step again.
        heeds_news = isinstance(answer, Wait) and answer.status != Status.BLOCKED
        # But for one that undoes parts, it may be of another part.
        ignored = acting_on | (0 if heeds_news or of_parts else _WAKE)
        if isinstance(answer, Wait) and answer.reason == FOR_A_WORKER.reason:
            ignored = STOPS | _WAKE  # They stay on the row, for the worker that takes it next.
        released = self.journal.release(
            settlement.columns,
            answered=ignored if at_rest else 0,
            unless_asked=(STOPS | _WAKE) & ~ignored,
            work=settlement.tidy,
        )
        if released:
            self.runtime.released(execution, at_rest=at_rest)
        return released

    def foresee(self, ending: Answer, path: str) -> None:
        """It is committed with the step's record, so that neither a crash nor a halt loses it."""
        journal = self.journal
        if isinstance(ending, Failed) and self.plan and not self.plan.tolerates(path):
            self.failure = ending.failure
            self._turn_back(Status.FAILED, failure=failures.dumps(ending.failure))
            if self._is_blocking:
                journal.answer(Request.BLOCK)
                journal.set(reason="")
        elif isinstance(ending, Wait) and ending.failure:
            self.failure, self._is_blocking = ending.failure, True
            journal.defer(partial(_ask_to_block, self.execution.id, ending.reason))
            journal.set(failure=failures.dumps(ending.failure))

    def _unless_a_fan_out_fails(self, halted: Halted) -> Answer:
        """One beside the step that halted may have elements in flight."""
        if self._lanes_are_stopping():
            return LANES_STOPPING
        failure = failed_maps.fatal_failure(self.execution.id)
        return Failed(failures.loads(failure)) if failure else halted

    def _answer_requests(self) -> Answer | None:
        execution, journal = self.execution, self.journal
        if execution.requests & _WAKE:
            # Cleared before looking, so that news which comes later stops it from parking.
            journal.answer(_WAKE)
            journal.commit()
        if execution.ending:
            self._overrule(execution.requests & (Request.HALT | Request.ABANDON))
        elif parts.is_pending(execution.outline):
            journal.answer(Request.HALT | Request.ABANDON)
        asked = self._acting_on = execution.requests & STOPS
        if asked & Request.UNDO:
            return self._begin_undo()
        if asked & Request.HALT:
            return self._halt()
        if asked & Request.ABORT:
            reason = "It killed its worker five times without progress. Undo or recover it."
            return Wait(reason, Status.ABORTED)
        if asked & Request.BLOCK:
            return Wait(requests.reason(execution.id), Status.BLOCKED)
        return None

    def _overrule(self, asked: int) -> None:
        """Drop requests that a failure came before."""
        self.journal.answer(asked)
        if asked & Request.HALT:
            self.journal.set(reason="It was asked to halt, but a step failed first.")

    def _halt(self) -> Answer | None:
        if self._lanes_are_stopping():
            return LANES_STOPPING
        if self.execution.has_side_rows and failed_maps.will_fail_the_run(self.execution.id):
            # An element that was in flight has failed, and a failure beats a halt.
            self._overrule(Request.HALT)
            return None
        return Halted(requests.reason(self.execution.id))

    def _begin_undo(self) -> Answer | None:
        execution = self.execution
        if self._lanes_are_stopping():
            return LANES_STOPPING
        self.journal.flush()
        if execution.has_holds and failed_hooks.outstanding(execution, most=1):
            # The new round begins further up, and may need a lock that the last round had reached.
            inner = holds.mutexes(holds.within(execution.id))
            self.journal.defer(partial(holds.release, inner))
        if execution.requests & Request.BLOCK:
            self.journal.set(reason="")  # It came with that request, and may quote an exception.
        self.journal.answer(STOPS)
        self._acting_on = 0
        if parts.is_pending(execution.outline):
            self.journal.set(outline=parts.unmarked(execution.outline), finished_at=None)
        ending = Status(execution.ending or Status.UNDONE)
        self._turn_back(ending, round=execution.round + 1, rollback_failed=False, crashes=0)
        return None

    def _undo_parts(self) -> Answer:
        execution = self.execution
        scope = self._load()
        # A crash, or a worker of another release, may have left it with another status.
        _, newest = parts.asked(scope.history(parts.PENDING).records)[-1]
        if execution.status != newest.status or execution.waiting_for:
            self.journal.set(status=newest.status, waiting_for="")
        return partial_undo.roll_back(scope)

    def _abandon(self, scope: Scope) -> Answer | None:
        if not scope.past_pivot and not self._inside_a_child_past_its_pivot(scope):
            return self._begin_undo()
        reason = "Its caller ended past a pivot, so nothing was rolled back. Recover or undo it."
        return Wait(reason, Status.BLOCKED)

    def _inside_a_child_past_its_pivot(self, scope: Scope) -> bool:
        passed = pivots.passed(self.execution.id, scope.plan)
        return any(paths.top_step(path) not in scope.results for path in passed)

    def _turn_back(self, ending: Status, **columns: Any) -> None:
        self.journal.set(ending=ending.value, status=Status.ROLLING_BACK.value, **columns)

    def _lanes_are_stopping(self) -> bool:
        if not self.execution.has_side_rows or not lanes.live(self.execution.id):
            return False

        def stop() -> bool:
            requests.lock(self.execution.id)
            return lanes.stop(lanes.live(self.execution.id), Request.HALT)

        return self.journal.transact(stop)

    def _load(self) -> Scope:
        execution, journal = self.execution, self.journal
        plan = self.plan = self.plan or run_rows.plan_of(execution)
        if execution.outline != plan.outline:
            outline = deploys.outline_to_go_on(execution.outline, plan)
            outline = deploys.with_its_deadline(outline, execution)
            if outline != execution.outline and not parts.is_pending(execution.outline):
                journal.set(outline=outline)
        if execution.version or journal.backlog:
            journal.flush()
        histories_by_prefix = history.fold(
            records.of_run(execution.id) if execution.version else ()
        )
        scope = Scope(self, plan, codec.loads(execution.inputs), histories_by_prefix)
        if execution.setup:
            setup = UnitSetup.loads(execution.setup)
            scope.results, scope.index = setup.results | scope.results, setup.index
            scope.history(setup.step).arguments |= setup.arguments
        return scope


def _ask_to_block(run_id: UUID, reason: str) -> None:
    if run := requests.lock(run_id):
        requests.change(run, requests=run.requests | int(Request.BLOCK), reason=reason)
