"""Tries a step's body, or one of its hooks, until it succeeds or runs out of attempts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain, takewhile
from typing import Any

from django.utils.functional import LazyObject

from django_reactor import codec, events, signals
from django_reactor.codec import failures, large
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.definition.outcomes import Failure, Halt, Skipped, Snooze
from django_reactor.engine import foretelling, moments
from django_reactor.engine.bodies import raised
from django_reactor.engine.bodies.raised import Raised
from django_reactor.engine.executor import Asked, passes_through
from django_reactor.engine.limits.limiter import Limiter
from django_reactor.engine.nodes.step.atomic import MAX_LOST_CONNECTIONS, AtomicCall
from django_reactor.engine.nodes.step.call import (
    arguments_for,
    compute_arguments,
    invoke,
    needs_of,
    trees_for,
)
from django_reactor.engine.scope import Scope
from django_reactor.errors import DefinitionError
from django_reactor.state import snoozes
from django_reactor.state.answers import DONE, Answer, Halted, Wait
from django_reactor.state.history import COMPLETED, FAILED, RUN, SKIPPED, SNOOZED, SUCCESSES
from django_reactor.state.record import Record
from django_reactor.statuses import Request, StepStatus
from django_reactor.storage.db import database
from django_reactor.storage.journal import records
from django_reactor.storage.rescue.revocation import OVERRAN

_AS_IT_IS = nullcontext()
_hurried = False


@contextmanager
def retrying_at_once() -> Iterator[None]:
    """For the test kit: no retry in this process waits for its delay."""
    global _hurried
    before, _hurried = _hurried, True
    try:
        yield
    finally:
        _hurried = before


class Attempts:
    def __init__(
        self, scope: Scope, step: StepDefinition, action: str, limiter: Limiter | None
    ) -> None:
        self.scope, self.step, self.action, self.limiter = scope, step, action, limiter
        self.history = scope.history(step.name)
        self.needs = needs_of(step, action, is_propagated=bool(scope.executor.surroundings.trees))
        self.result: codec.Tree = None
        self.failure: Failure | None = None

    def until_settled(self) -> Answer:
        answer = self._fail_if_it_overran() if self.history.records else None
        while answer is None:
            answer = self._backoff() or self._paced_attempt()
        return answer

    def _paced_attempt(self) -> Answer | None:
        executor = self.scope.executor
        if executor.deadline is not None and self.action == RUN and (late := executor.overdue()):
            return late
        if not (self.limiter and self.limiter.paces):
            return self._attempt()
        # The thread comes first, or bodies that were admitted apart might start together.
        with executor.reserving(self.needs):
            return self.limiter.pace() or self._attempt()

    def _fail_if_it_overran(self) -> Answer | None:
        """A supervisor ended its process for that, and left the retry policy to be applied here."""
        last = self.history.last(self.action)
        if last is None or last.status != StepStatus.INTERRUPTED:
            return None
        cause = failures.loads(last.failure)
        if cause.exception_class != OVERRAN or last.round != self.scope.executor.execution.round:
            return None
        record = self.scope.new_record(self.step, self.action, last.attempt)
        return self._fail(record, TimeoutError(cause.reason))

    def _backoff(self) -> Wait | None:
        last, executor = self.history.last(self.action), self.scope.executor
        if last is None or last.wake_at is None or last.round != executor.execution.round:
            return None
        if last.status == SNOOZED:
            return executor.sleep(f"the snooze of {last.path} to end", last.wake_at)
        wait = Wait(f"attempt {last.attempt + 1} to {self.action} {last.path}", until=last.wake_at)
        while executor.runtime.now() < last.wake_at:
            if parked := executor.wait(wait, self.action, for_timer=True):
                return parked
            if executor.execution.requests & Request.WAKE:
                raise Asked  # `wake()` may have ended the delay, so the record is read again.
        executor.done_waiting()
        return None

    def _attempt(self) -> Answer | None:
        """None means that there will be another."""
        scope, history = self.scope, self.history
        compute_arguments(scope, self.step)
        arguments = self._arguments()
        record = scope.new_record(self.step, self.action, history.next_attempt(self.action))
        if self.action == RUN:
            record.arguments = history.unstored_arguments()
        scope.executor.begin(record)
        is_heard = events.step_started.is_heard() or events.step_finished.is_heard()
        conclude = self._conclude_aloud if is_heard else self._conclude
        return scope.executor.perform(partial(conclude, record, arguments), self.needs)

    def _conclude_aloud(self, record: Record, arguments: dict[str, Any]) -> Answer | None:
        execution, began = self.scope.executor.execution, time.perf_counter()
        about = {"path": record.path, "action": record.action, "attempt": record.attempt}
        status: str = StepStatus.INTERRUPTED.value
        self.failure = None
        events.step_started(execution, **about)
        try:
            answer = self._conclude(record, arguments)
            status = record.status
            return answer
        finally:
            outcome = {"status": status, "failure": self.failure}
            duration = time.perf_counter() - began
            events.step_finished(execution, **about, **outcome, duration=duration)

    def _arguments(self) -> dict[str, Any]:
        read = partial(arguments_for, self.scope, self.step, self.action)
        trees = None if self.step.check else trees_for(self.scope, self.step)
        return self.scope.executor.convert(read, trees)

    def _conclude(self, record: Record, arguments: dict[str, Any]) -> Answer | None:
        scope = self.scope
        was_lost = scope.executor.runtime.sessions.loss_check()
        try:
            if self.step.atomic:
                # A body that runs again, after a lost connection or a conflict, gets fresh copies.
                copies = chain([arguments], iter(self._arguments, None))
                write = partial(self._write_atomically, record)
                AtomicCall(
                    scope.executor, self.action, lambda: self._invoke(record, next(copies)), write
                ).commit()
            else:
                self._write(record, self._invoke(record, arguments))
        except Raised as box:
            return self._fail(record, box.error, final=box.final)
        except BaseException as error:
            if passes_through(error, self.action):
                raise
            if was_lost(error) and self._may_run_again():
                record.failure = failures.dumps(
                    scope.failure_of(error, self.step.name, final=False)
                )
                scope.record(record, StepStatus.INTERRUPTED)
                return None
            return self._fail(record, error)
        scope.note(record)
        if record.status not in SUCCESSES:
            if record.status != SNOOZED:
                return Halted(self.history.failure.reason)
            self._supersede_with(record)
            return None
        if self.action == RUN:
            scope.note_result(self.step.name, self.result)
        return DONE

    def _supersede_with(self, snooze: Record) -> None:
        history, journal = self.history, self.scope.journal
        kept = [e for e in history.records if not snoozes.is_superseded(e.status, e.value, snooze)]
        if len(kept) < len(history.records):
            history.records = kept
            journal.defer(partial(records.drop_superseded, journal.run_id, snooze))

    def _invoke(self, record: Record, arguments: dict[str, Any]) -> object:
        """What the body or hook answered. A halt or a snooze may have been raised."""
        connection, started = database.connection(), False

        def body() -> object:
            nonlocal started
            started = True
            answer = invoke(self.scope, self.step, record, arguments)
            if issubclass(type(answer), LazyObject):
                # Asking for its class works it out, which must be done in here.
                self.scope.executor.runtime.sessions.serve(lambda: answer.__class__)
            _ = answer.__class__
            return answer

        under_test = connection.in_atomic_block and not self.step.atomic
        try:
            with database.sparing_test_case(connection) if under_test else _AS_IT_IS:
                return self.scope.executor.surround(body)
        except BaseException as error:
            if passes_through(error, self.action):
                raise
            if not started and not isinstance(error, database.TRANSIENT):
                record.attempt = 0  # A propagator failed, so there is nothing to compensate.
                raise Raised(error, final=True) from None
            if isinstance(answer := raised.decisive(error), Halt | Snooze):
                return answer
            raise

    def _write(self, record: Record, result: object) -> None:
        """Write the outcome of a body or hook that did not fail. A failure is raised."""
        if isinstance(result, Failure) or (isinstance(result, Halt) and self.action != RUN):
            raise result.with_traceback(None)
        if isinstance(result, Snooze):
            self._snooze(record, result)
        elif self.action != RUN:
            self.scope.write(record, COMPLETED)
        elif isinstance(result, Halt):
            failure = self.scope.failure_of(Failure(result.reason), self.step.name, final=False)
            failure.exception_class = type(result).__name__
            failure.reason = failure.reason if result.reason else ""
            record.failure = failures.dumps(failure)
            self.scope.write(record, StepStatus.HALTED)
        else:
            self._keep(record, result)

    def _write_atomically(self, record: Record, result: object, is_last_word: bool) -> None:
        """`is_last_word` unless a callback follows the commit, and might ask the run to stop."""
        self._write(record, result)
        scope = self.scope
        is_quiet = is_last_word and not signals.step_finished.receivers
        if is_quiet and record.status in SUCCESSES and scope.journal.may_foretell:
            scope.journal.foretell(foretelling.after(scope, self.step, self.action, self.result))

    def _snooze(self, record: Record, snooze: Snooze) -> None:
        if self.action != RUN:
            raise DefinitionError(
                f"Only a body can snooze, not its {self.action} hook. Give the step undo_retries=, "
                "and raise Failure(..., retry_after=...) instead."
            )
        record.wake_at = moments.epoch_at(snooze.when, self.scope.executor.runtime.now())
        record.value = snoozes.tally_with(record, self.history).dumps()
        self.scope.write(record, SNOOZED)

    def _keep(self, record: Record, result: object) -> None:
        skipped = isinstance(result, Skipped)
        try:
            if (check := self.step.check) and not skipped:
                subject = f"result of {self.step.name}"
                self.scope.executor.runtime.as_guest(
                    partial(check.check, {"return": result}, subject)
                )
            value = result.value if isinstance(result, Skipped) else result
            # Lazy parts are worked out now.
            encode = partial(codec.encode, value, "result")
            self.result = self.scope.executor.convert(encode, None if check else [value])
            record.value = large.marked(self.result)
        except Exception as error:
            if passes_through(error, RUN):
                raise
            # The body did its work, so trying it again would only do that work twice.
            raise Raised(error, final=True) from None
        self.scope.write(record, SKIPPED if skipped else COMPLETED)
        if self.limiter:
            self.limiter.release(periods="spend")

    def _fail(self, record: Record, error: BaseException, *, final: bool = False) -> Answer | None:
        # An exception's text and a retry policy are the user's code.
        return self.scope.executor.runtime.as_guest(partial(self._judge, record, error, final))

    def _judge(self, record: Record, error: BaseException, final: bool) -> Answer | None:
        scope = self.scope
        retries = self.step.retries if self.action == RUN else self.step.undo_retries
        failed = 1 + self.history.failures(self.action, record.round)
        record.value = ""
        delay = None if final else raised.delay_after(retries, error, failed)
        failure = self.failure = scope.failure_of(error, self.step.name, final=delay is None)
        if delay is None:
            return scope.fail(record, failure)
        record.failure = failures.dumps(failure)
        record.wake_at = scope.executor.runtime.now() + (0 if _hurried else delay)
        scope.record(record, FAILED)
        return None

    def _may_run_again(self) -> bool:
        """A snooze shows that the body is not what breaks the connection."""
        recent = takewhile(lambda e: e.status != SNOOZED, reversed(self.history.of(self.action)))
        lost = [e for e in recent if e.status == StepStatus.INTERRUPTED]
        return len(lost) < MAX_LOST_CONNECTIONS
