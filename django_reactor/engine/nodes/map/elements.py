"""Runs and rolls back a map's elements, one at a time. Inline maps and lanes both use this."""

from collections.abc import Mapping
from functools import partial
from types import MappingProxyType

from pydantic import BaseModel

from django_reactor import codec
from django_reactor.codec import failures, values
from django_reactor.codec.values import Trees
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.definition.constructs.repeat import RepeatDefinition
from django_reactor.definition.outcomes import Failure
from django_reactor.engine import deploys, foretelling, walk
from django_reactor.engine.executor import Executor
from django_reactor.engine.scope import Held, Scope, blocked_by
from django_reactor.errors import InputError
from django_reactor.state import history
from django_reactor.state.answers import DONE, Answer, Failed, Halted, Refused, Wait
from django_reactor.state.history import FAILED, RUN, UNDO, WHOLE
from django_reactor.state.record import Record
from django_reactor.statuses import ElementStatus
from django_reactor.storage.journal.journal import Journal
from django_reactor.storage.limits import holds
from django_reactor.storage.maps import failed_maps
from django_reactor.storage.maps.maps import Element

#: Elements that call no code make no commit of their own, so their changes are sent in groups.
_MAX_BACKLOG = 16


class Elements:
    def __init__(
        self,
        executor: Executor,
        step: MapDefinition | RepeatDefinition,
        path: str,
        shared: Trees,
        held: Held,
        past_pivot: bool,
        letting_go: Mapping[str, object] = MappingProxyType({}),
    ) -> None:
        self.executor, self.journal = executor, executor.journal
        self.step, self.plan, self.path, self.shared = step, step.child.plan, path, shared
        self.held = held
        # Without fail_fast an element's failure is not the map's, so no pivot above is concerned.
        self.past_pivot = past_pivot and step.fail_fast
        self._validated: tuple[BaseModel, Trees] | None = None
        #: What a lane must clear from an element that it is done with.
        self.letting_go = letting_go
        #: Whether nothing comes between one element's last step and the next one's first.
        self._is_seamless = not (self.plan.all_limits or self.plan.meta.deadline)
        #: The last one that was validated ahead of its turn, and what that recorded.
        self._led_into: Element | None = None
        self._amendments: list[Record] = []

    def scope(self, element: Element) -> Scope:
        item = self.step.item
        inputs = {**self.shared, item: codec.loads(element.item)} if item else {**self.shared}
        prefix, place = f"{self.path}[{element.index}].", (element.id, element.index)
        histories_by_prefix = history.fold(element.records)
        return Scope(
            self.executor,
            self.plan,
            inputs,
            histories_by_prefix,
            prefix,
            place,
            self.held,
            self.past_pivot,
        )

    def run(self, element: Element, scope: Scope, following: Element | None = None) -> Answer:
        """A failed element is not yet rolled back. `following` is likely to be run next."""
        if element.status == ElementStatus.FAILED:
            return Failed(failures.loads(element.failure))
        is_new = not element.records and element is not self._led_into
        invalid = self._validate(element, scope) if is_new else None
        if following and self._is_seamless and _is_untouched(following):
            scope.sequel = partial(self._lead_into, following, element)
        answer = invalid or walk.run(scope)
        if answer is DONE and scope.sequel and self._has_led_into(following):
            element.status = ElementStatus.SUCCEEDED.value
            return DONE
        if answer is DONE or isinstance(answer, Refused):
            value = codec.dumps(scope.value)
            self._change(element, ElementStatus.SUCCEEDED, value=value, **self.letting_go)
            return DONE
        if isinstance(answer, Failed):
            if self.past_pivot:
                return blocked_by(answer.failure)
            self._change(element, ElementStatus.FAILED, failure=failures.dumps(answer.failure))
        elif isinstance(answer, Halted):
            # Its lane keeps it, so that the halt is found again if the map is not told in time.
            self._change(element, ElementStatus.HALTED)
        return answer

    def roll_back(self, element: Element, scope: Scope, following: Element | None = None) -> Answer:
        scope.sequel = None
        if following and self._is_seamless and element.status == ElementStatus.SUCCEEDED:
            scope.sequel = partial(self._lead_back_into, following, element)
        answer = walk.roll_back(scope)
        if isinstance(answer, Wait):
            return answer
        if scope.sequel and self._has_led_into(following):
            element.status = ElementStatus.UNDONE.value
            return answer
        status, clean = ElementStatus(element.status), answer is DONE
        if clean and status != ElementStatus.FAILED:
            began = any(h.owed for name, h in scope.histories.items() if name != WHOLE)
            ran = began or status == ElementStatus.SUCCEEDED
            status = ElementStatus.UNDONE if ran else ElementStatus.NEVER_STARTED
        if self.plan.all_limits:
            own = holds.of_element(self.journal.run_id, element.id)
            self.journal.defer(partial(holds.release, own, periods="free" if clean else "spend"))
        owed_from = None if clean else self.executor.execution.round + 1
        self._change(element, status, owed_from=owed_from, **self.letting_go)
        return answer

    def _lead_into(self, following: Element, ending: Element, value: codec.Tree) -> Record | None:
        """Within an atomic step's transaction, so it changes no element in memory."""
        scope, item, inputs = self.scope(following), self.step.item, self.plan.inputs
        record = foretelling.first_attempt(scope)
        # No code of the user's may run ahead of its element's turn.
        is_simple = self._validated and inputs.validator.runs_no_code
        if not (record and is_simple and codec.are_plain([scope.inputs[item]])):
            return None
        try:
            changed = self._changed_inputs(scope.inputs)
        except InputError:
            return None
        done = {"status": ElementStatus.SUCCEEDED.value, "value": codec.dumps(value)}
        self.journal.change_element(ending.id, **done, **self.letting_go)
        self.journal.change_element(following.id, status=ElementStatus.RUNNING.value)
        if changed:
            scope.amend_inputs(changed)
        self._amendments = scope.history(WHOLE).records
        return record

    def _lead_back_into(self, following: Element, ending: Element, _: None) -> Record | None:
        if record := foretelling.first_hook(self.scope(following)):
            done = {"status": ElementStatus.UNDONE.value, "owed_from": None}
            self.journal.change_element(ending.id, **done, **self.letting_go)
        self._amendments = []
        return record

    def _has_led_into(self, following: Element | None) -> bool:
        """Whether the commit of an element's last step or hook has done all that was left."""
        foretold = self.journal.foretold
        if not (following and foretold and foretold.element_id == following.id):
            return False
        if foretold.action == RUN:
            following.status, following.records = ElementStatus.RUNNING.value, self._amendments
        self._led_into = following
        return True

    def _change(self, element: Element, status: ElementStatus, **columns: object) -> None:
        element.status = status.value
        self.journal.change_element(element.id, status=status.value, **columns)
        if self.journal.backlog > _MAX_BACKLOG:
            self.journal.commit()

    def _validate(self, element: Element, scope: Scope) -> Failed | None:
        item = self.step.item
        try:
            of = [scope.inputs[item]] if self._validated else scope.inputs.values()
            changed = self.executor.host(
                partial(self._changed_inputs, scope.inputs),
                of if self.plan.inputs.validator.runs_no_code else None,
            )
        except BaseException as error:
            if self.executor.must_propagate(error, RUN):
                raise
            marked = values.note_refused_secrets(self.plan, scope.inputs)
            if item in marked and codec.is_unvalidated(given := scope.inputs[item]):
                # It stays as it was given, in case it is tried again. People see the rest of it.
                shown = given | {"shown": codec.plain(marked[item])}
                self.journal.change_element(element.id, item=codec.dumps(shown))
            return Failed(scope.failure_of(error))
        if item in changed and item in self.plan.inputs.secret_bearing:
            # It may have been sealed whole. Now its secret parts are known.
            self.journal.change_element(element.id, item=codec.dumps(changed[item]))
        if changed:
            scope.amend_inputs(changed)
        return None

    def _changed_inputs(self, given: Trees) -> Trees:
        inputs, item = self.plan.inputs, self.step.item
        if self._validated:
            # The shared inputs, which may be large, were checked with an earlier element.
            model, changed = self._validated
            inputs.validator.assign(model, item, codec.decode_unfetched(given[item]))
            tree = codec.encode(getattr(model, item), item)
            return changed if _identical(tree, given[item]) else {**changed, item: tree}
        # A deploy may have changed the child's inputs since the map fixed what they share.
        for name, field in inputs.fields.items():
            if field.required and name not in given:
                deploys.default_added_since(self.plan, name)
        known = {name: tree for name, tree in given.items() if name in inputs.fields}
        model = values.validate_inputs(self.plan, known)
        trees = values.encode_fields(model)
        changed = {n: t for n, t in trees.items() if n not in given or not _identical(t, given[n])}
        if inputs.independent and item:
            self._validated = model, {name: t for name, t in changed.items() if name != item}
        return changed


def report_unfinished_rollbacks(journal: Journal) -> None:
    """For a halt: a failed element that was waiting to retry a hook must not be forgotten."""
    run = journal.execution
    for element_id, path in failed_maps.half_rolled_back(run.id).items():
        cause = Failure("The run was halted before this failed element had rolled back.")
        record = Record(element_id, f"{path}.", "reactor", UNDO, 0, run.round, "", status=FAILED)
        record.failure = failures.dumps(failures.placed(cause, run.reactor, path))
        journal.record(record)
        journal.set(rollback_failed=True)


def _identical(tree: codec.Tree, other: codec.Tree) -> bool:
    # As text, since 1 equals 1.0, and a float input must not arrive as an int.
    return codec.dumps(tree) == codec.dumps(other)


def _is_untouched(element: Element) -> bool:
    return not element.records and element.status != ElementStatus.FAILED
