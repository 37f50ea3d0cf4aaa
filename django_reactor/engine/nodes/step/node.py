"""A step: its body and hooks, each inside the step's limits."""

from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.engine.limits.limiter import Limiter
from django_reactor.engine.node import Node
from django_reactor.engine.nodes.step.attempts import Attempts
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, Answer, Refused, Wait
from django_reactor.state.history import COMPENSATE, RUN, SKIPPED, UNDO


class StepNode(Node[StepDefinition], kinds=("step",)):
    def run(self, scope: Scope) -> Answer:
        answer = self._perform(scope, RUN)
        if isinstance(answer, Refused):
            Limiter(scope, self.step).release(periods="free")
            return scope.complete(self.step, None, SKIPPED, attempt=1)
        return answer

    def undo(self, scope: Scope) -> Answer:
        return self._perform(scope, UNDO) if UNDO in self.step.hooks else DONE

    def compensate(self, scope: Scope) -> Answer:
        return self._perform(scope, COMPENSATE) if COMPENSATE in self.step.hooks else DONE

    def advance(self, scope: Scope) -> Answer:
        answer = super().advance(scope)
        # A success releases with its own record, and a rollback as it begins.
        if self.step.limits and isinstance(answer, Wait) and answer.failure:
            Limiter(scope, self.step).release(failed=True)
        return answer

    def reverse(self, scope: Scope, action: str) -> Answer:
        answer = super().reverse(scope, action)
        if self.step.limits and action in self.step.hooks and not isinstance(answer, Wait):
            Limiter(scope, self.step, action).release()
        return answer

    def _perform(self, scope: Scope, action: str) -> Answer:
        limiter = Limiter(scope, self.step, action) if self.step.limits else None
        return (limiter and limiter.hold()) or Attempts(
            scope, self.step, action, limiter
        ).until_settled()
