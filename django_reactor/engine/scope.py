"""One reactor within a run: the run's own, a composed child or a map element."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any
from uuid import UUID

from django.utils import timezone

from django_reactor import codec, events
from django_reactor.codec import failures, large, values
from django_reactor.codec.values import LazyValues, Trees
from django_reactor.definition.context import Context
from django_reactor.definition.outcomes import Failure
from django_reactor.definition.plan import Construct, Plan
from django_reactor.definition.sources import Source
from django_reactor.engine import deploys
from django_reactor.engine.bodies import raised
from django_reactor.engine.context.reporter import Reporter
from django_reactor.engine.executor import Executor
from django_reactor.state import history
from django_reactor.state.answers import DONE, UNCLEAN, Answer, Failed, Wait
from django_reactor.state.history import (
    COMPLETED,
    FAILED,
    RUN,
    WHOLE,
    HistoriesByPrefix,
    History,
)
from django_reactor.state.record import Record
from django_reactor.statuses import Status, StepStatus
from django_reactor.storage.journal.journal import Journal

#: For each key that an enclosing reactor holds: None to re-enter it, or the stand-in to borrow.
Held = dict[UUID, UUID | None]

#: Stored with a reactor's own records: the inputs that differ from those that it was given.
_AMENDED = "<inputs>"


class Scope:
    #: For an element: given its value, this writes its end, and says what starts after that.
    sequel: Callable[[codec.Tree], Record | None] | None = None

    def __init__(
        self,
        executor: Executor,
        plan: Plan,
        inputs: Trees,
        histories_by_prefix: HistoriesByPrefix,
        prefix: str = "",
        element: tuple[int | None, int | None] = (None, None),
        held: Held | None = None,
        past_pivot: bool = False,
    ) -> None:
        self.executor = executor
        self.plan, self.inputs, self.histories_by_prefix, self.prefix = (
            plan,
            inputs,
            histories_by_prefix,
            prefix,
        )
        self.element_id, self.index = element
        self.held = held or {}
        self.past_pivot = past_pivot
        self.histories = histories_by_prefix[prefix]
        if whole := self.histories.get(WHOLE):
            self.inputs = inputs | whole.arguments.get(_AMENDED, {})
        #: A large one that has not been read is a `Later`.
        self.results: Trees = {}
        for name, step_history in self.histories.items():
            if (last := step_history.last()) and last.status in history.SUCCESSES:
                self.note_result(name, large.loads_later(last.value))

    def child(self, step: Construct, plan: Plan, inputs: Trees) -> "Scope":
        element = self.element_id, self.index
        prefix = f"{self.prefix}{step.name}."
        return Scope(
            self.executor,
            plan,
            inputs,
            self.histories_by_prefix,
            prefix,
            element,
            self.held,
            self.past_pivot,
        )

    def for_branch(self, executor: Executor, step: str, held: Held) -> "Scope":
        """With values of its own, since its body reads them while siblings add to these."""
        branch = copy(self)
        branch.executor, branch.held, branch.inputs = executor, held, {**self.inputs}
        branch.results = self.plan.sure_for(step, self.results)
        branch.sequel = None
        return branch

    @property
    def journal(self) -> Journal:
        return self.executor.journal

    def history(self, name: str) -> History:
        return self.histories.get(name) or self.histories.setdefault(name, History())

    @property
    def value(self) -> codec.Tree:
        return large.ready(self.results.get(self.plan.returns or ""))

    # Reading

    def tree(self, name: str) -> codec.Tree:
        """`name` is an input's, or a step's attribute or stored name."""
        if self.plan.renamed:
            name = self.plan.stored(name)
        if name in self.results:
            return large.ready(self.results[name])
        if name not in self.inputs:
            self.inputs[name] = deploys.default_added_since(self.plan, name)
        return self.inputs[name]

    def read(self, name: str, optional: bool = False) -> Any:
        return values.decode(self.tree(name), optional)

    def evaluate(self, source: Source) -> Any:
        return self.executor.host(partial(source.evaluate, self.read))

    def compute(self, source: Source, name: str) -> codec.Tree:
        if source.alias_of:
            return self.tree(source.alias_of)
        return self.executor.host(lambda: codec.encode(source.evaluate(self.read), name))

    def context(self, step: str, record: Record, is_cancelled: Callable[[], bool]) -> Context:
        return Context(
            self.journal.run_id,
            self.executor.execution.created_at,
            step,
            record.path,
            record.action,
            record.attempt,
            self.index,
            LazyValues(self.inputs),
            LazyValues(self.plan.by_attribute(self.plan.sure_for(step, self.results))),
            is_cancelled,
            Reporter(self.executor.journal, record, partial(self._known, step)),
        )

    def _known(self, step: str) -> list[codec.Tree]:
        """The values whose secrets must not be shown in what a step says."""
        arguments, surroundings = self.history(step).arguments, self.executor.surroundings
        return [{**self.inputs}, {**self.results}, {**arguments}, surroundings.trees]

    # Writing

    def new_record(self, step: Construct | None, action: str = RUN, attempt: int = 0) -> Record:
        """A new record about `step`, or about this reactor as a whole."""
        round_ = self.executor.execution.round
        if step is None:
            return Record(self.element_id, self.prefix, "reactor", action, attempt, round_, "")
        path = self.prefix + step.name
        return Record(self.element_id, path, step.kind, action, attempt, round_, step.hook_names)

    def amend_inputs(self, changed: Trees) -> None:
        stored, record = self.history(WHOLE).arguments, self.new_record(None)
        stored[_AMENDED] = stored.get(_AMENDED, {}) | changed
        self.inputs = self.inputs | changed
        record.arguments = codec.dumps({_AMENDED: stored[_AMENDED]})
        self.record(record, history.STARTED)

    def write(self, record: Record, status: str) -> None:
        """Put `record` in the next commit. `note` it once that cannot be rolled back."""
        record.status, record.finished_at = str(status), timezone.now()
        self.executor.journal.record(record)
        if watchers := self.executor.watchers:
            watchers[-1](record)

    def note(self, record: Record) -> History:
        return history.add(self.histories, record.path.removeprefix(self.prefix), record)

    def note_result(self, name: str, tree: codec.Tree) -> None:
        self.results[name] = tree
        if (step := self.plan.steps.get(name)) and step.pivot:
            self.past_pivot = True

    def record(self, record: Record, status: str) -> History:
        self.write(record, status)
        return self.note(record)

    def complete(
        self,
        step: Construct,
        tree: codec.Tree,
        status: str = COMPLETED,
        attempt: int = 0,
        arguments: str = "",
    ) -> Answer:
        record = self.new_record(step, attempt=attempt)
        record.value, record.arguments = large.marked(tree), arguments
        if opening := self.history(step.name).opening:
            record.started_at = opening.started_at
        self.record(record, status)
        self.note_result(step.name, tree)
        return DONE

    def fail(self, record: Record, failure: Failure) -> Answer:
        """Record that a step, or one of its hooks, has failed for good."""
        record.failure = failures.dumps(failure)
        if record.action != RUN:
            self.journal.mark("rollback_failed")
            self.record(record, FAILED)
            return UNCLEAN
        self.record(
            record, StepStatus.BLOCKED if self.past_pivot else FAILED
        ).live_failure = failure
        return blocked_by(failure) if self.past_pivot else Failed(failure)

    def failure_of(self, error: BaseException, name: str = WHOLE, *, final: bool = True) -> Failure:
        """One that is `final` will not be tried again, so it is reported."""
        secrets = codec.secrets_in([*self._known(name), codec.secrets_read()])
        path, execution = (self.prefix + name).removesuffix("."), self.executor.execution

        def captured(error: BaseException) -> Failure:
            return failures.placed(failures.capture(error, secrets), execution.reactor, path)

        failure = captured(chosen := raised.decisive(error))
        if final:
            # A deliberate failure must not hide a bug that was raised beside it.
            bugs = [leaf for leaf in raised.leaves(error) if not isinstance(leaf, Failure)]
            told = captured(bugs[0]) if bugs and isinstance(chosen, Failure) else failure
            events.failed(execution, failure=told, secrets=secrets)
        return failure


def blocked_by(failure: Failure) -> Wait:
    reason = (
        f"{failure.path} failed past a pivot, so nothing was rolled back. "
        "Call recover() to try it again, or undo() to roll back."
    )
    return Wait(reason, Status.BLOCKED, failure=failure)
