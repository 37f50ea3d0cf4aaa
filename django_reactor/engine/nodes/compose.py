"""`compose` and `switch`: a child whose records are a path prefix in the same journal."""

from functools import partial

from django_reactor import codec
from django_reactor.codec import large, values
from django_reactor.codec.values import Trees
from django_reactor.definition.constructs.compose import Child, ComposeDefinition, SwitchDefinition
from django_reactor.engine import walk
from django_reactor.engine.node import ParentNode
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, Answer, Failed, Refused
from django_reactor.state.history import COMPLETED, SKIPPED, STARTED


def given_inputs(scope: Scope, child: Child) -> Trees:
    return {name: scope.compute(source, name) for name, source in child.arguments.items()}


def valid_inputs(scope: Scope, child: Child) -> Trees:
    given = given_inputs(scope, child)
    return scope.executor.host(
        lambda: values.encode_fields(values.validate_inputs(child.plan, given))
    )


class ComposeNode(ParentNode[ComposeDefinition | SwitchDefinition], kinds=("compose", "switch")):
    def run(self, scope: Scope) -> Answer:
        if not scope.history(self.step.name).opening:
            label, child = scope.executor.host(partial(self.step.choose, scope.read))
            if child is None:
                return scope.complete(self.step, None, SKIPPED)
            inputs = valid_inputs(scope, child)
            record = scope.new_record(self.step)
            record.arguments, record.value = large.marked(inputs), codec.dumps(label)
            scope.record(record, STARTED).arguments = inputs
        inner = self.child_scope(scope)
        answer = walk.run(inner)
        if answer is DONE or isinstance(answer, Refused):
            return scope.complete(self.step, inner.value, COMPLETED if answer is DONE else SKIPPED)
        if isinstance(answer, Failed):
            return scope.fail(scope.new_record(self.step), answer.failure)
        return answer

    def roll_back(self, scope: Scope) -> Answer:
        return walk.roll_back(self.child_scope(scope))

    def child_scope(self, scope: Scope, index: int | None = None) -> Scope:
        history = scope.history(self.step.name)
        label = codec.loads(next(e.value for e in history.records if e.status == STARTED))
        return scope.child(self.step, self.step.child_plan(label), history.arguments)
