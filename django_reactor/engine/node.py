"""The interface between the walk and a construct: run, undo, compensate."""

from collections.abc import Iterable
from typing import Any, Generic, Protocol

from typing_extensions import TypeVar

from django_reactor.definition.plan import Construct, Plan
from django_reactor.engine import deadlines, deploys, unit_results
from django_reactor.engine.executor import Asked
from django_reactor.engine.scope import Scope
from django_reactor.errors import CodeMismatch
from django_reactor.state.answers import DONE, UNCLEAN, Answer
from django_reactor.state.history import COMPLETED, RUN, UNDO, History

S = TypeVar("S", bound=Construct, default=Any)


_BY_KIND: "dict[str, type[Node]]" = {}


class Advancing(Protocol):
    """A node, or several that go forward as one."""

    def advance(self, scope: Scope) -> Answer: ...


class Node(Generic[S]):
    """Subclasses define `run`, `undo` and `compensate`. Whatever those raise is their failure."""

    def __init_subclass__(cls, kinds: Iterable[str] = ()) -> None:
        super().__init_subclass__()
        _BY_KIND.update(dict.fromkeys(kinds, cls))

    def __init__(self, step: S) -> None:
        self.step = step

    def run(self, scope: Scope) -> Answer:
        raise NotImplementedError

    def undo(self, scope: Scope) -> Answer:
        return DONE

    def compensate(self, scope: Scope) -> Answer:
        return DONE

    def join(self, route: list[Advancing]) -> None:
        route.append(self)

    def advance(self, scope: Scope) -> Answer:
        """Run, unless the journal says that it has."""
        step = self.step
        if step.name in scope.results:
            return DONE
        if scope.executor.is_called_off:
            raise Asked
        if (history := scope.histories.get(step.name)) and history.records:
            deploys.require_kind(step, history.records[0].kind)
        try:
            if step.deadline:
                return deadlines.around_step(scope, step, step.deadline, self._run_in_time)
            if scope.executor.deadline is not None:
                return self._run_in_time(scope)
            return unit_results.wait_for(scope, step.reads) or self.run(scope)
        except BaseException as error:
            if scope.executor.must_propagate(error, RUN):
                raise
            return scope.fail(scope.new_record(step), scope.failure_of(error, step.name))

    def may_end_late(self, scope: Scope) -> bool:
        """Whether it has begun, and `run` itself starts nothing once a deadline has passed."""
        return False

    def _run_in_time(self, scope: Scope) -> Answer:
        if (late := scope.executor.overdue()) and not self.may_end_late(scope):
            return late
        return unit_results.wait_for(scope, self.step.reads) or self.run(scope)

    def reverse(self, scope: Scope, action: str) -> Answer:
        """Undo or compensate, unless that has failed in this round."""
        step = self.step
        history = scope.history(step.name)
        if history.gave_up(action, scope.executor.execution.round):
            return UNCLEAN
        try:
            self.require_hook(history, action)
            return self.undo(scope) if action == UNDO else self.compensate(scope)
        except BaseException as error:
            if scope.executor.must_propagate(error, action):
                raise
            record = scope.new_record(step, action, history.next_attempt(action))
            return scope.fail(record, scope.failure_of(error, step.name))

    def require_hook(self, history: History, action: str) -> None:
        if self.step.has_hook(action) or not history.had_hook(action):
            return
        raise CodeMismatch(
            f"The {self.step.kind} {self.step.name!r} had its {action} when it ran, but this code "
            "has none. Restore it and call undo() again, or clean up by hand."
        )


class ParentNode(Node[S]):
    """A construct that is rolled back by rolling back its children, finished or not."""

    def may_end_late(self, scope: Scope) -> bool:
        return bool(scope.history(self.step.name).opening)

    def roll_back(self, scope: Scope) -> Answer:
        raise NotImplementedError

    def child_scope(self, scope: Scope, index: int | None = None) -> Scope:
        """Of the child that it has begun. A map has one for each `index`."""
        raise NotImplementedError

    def roll_back_child(self, scope: Scope, index: int | None) -> Answer:
        """For a kind that has elements: one of them, and no other."""
        raise NotImplementedError

    def undo(self, scope: Scope) -> Answer:
        answer = self.roll_back(scope)
        if answer is DONE:
            action = scope.history(self.step.name).owed or UNDO
            scope.record(scope.new_record(self.step, action), COMPLETED)
        return answer

    compensate = undo

    def require_hook(self, history: History, action: str) -> None:
        """The children report their own."""


def of_step(step: Construct) -> Node:
    return _BY_KIND[step.kind](step)


def of_record(plan: Plan, name: str, history: History) -> Node:
    """What rolls back a step that the journal knows of, which a deploy may since have removed."""
    kind = history.records[0].kind
    if step := plan.step_of_kind(name, kind):
        return of_step(step)
    # It has no hooks, so any that its records mention become rollback failures.
    removed = Construct()
    removed.__dict__.update(name=name, kind=kind)
    return Node(removed)
