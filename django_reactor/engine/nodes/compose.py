"""`compose` and `switch`: a child whose records are a path prefix in the same journal."""

from typing import TypeVar

from django_reactor.definition.children import Child, ComposeDefinition, SwitchDefinition
from django_reactor.definition.construct import Construct
from django_reactor.engine import coordinator, values
from django_reactor.engine.answers import DONE, Answer, Failed, Repeat
from django_reactor.engine.frame import Frame
from django_reactor.engine.history import COMPLETED, SKIPPED, STARTED
from django_reactor.engine.nodes.base import ParentNode
from django_reactor.engine.values import Trees
from django_reactor.errors import CodeMismatch
from django_reactor.storage import codec

S = TypeVar("S", bound=Construct)


def given_inputs(frame: Frame, child: Child) -> Trees:
    return {name: frame.compute(source, name) for name, source in child.arguments.items()}


def valid_inputs(frame: Frame, child: Child) -> Trees:
    return values.encode_fields(values.validate_inputs(child.plan, given_inputs(frame, child)))


class _Composing(ParentNode[S]):
    def choose(self, frame: Frame) -> Child | None:
        raise NotImplementedError

    def chosen(self, name: str) -> Child:
        """The child that an earlier walk chose."""
        raise NotImplementedError

    def run(self, frame: Frame) -> Answer:
        if not frame.history(self.step.name).opening:
            if (child := self.choose(frame)) is None:
                return frame.complete(self.step, None, SKIPPED)
            inputs = valid_inputs(frame, child)
            entry = frame.entry(self.step)
            entry.arguments, entry.value = codec.dumps(inputs), codec.dumps(child.plan.name)
            frame.record(entry, STARTED).arguments = inputs
        inner = self._child_frame(frame)
        answer = coordinator.run(inner)
        if answer is DONE or isinstance(answer, Repeat):
            return frame.complete(self.step, inner.value, COMPLETED if answer is DONE else SKIPPED)
        if isinstance(answer, Failed):
            return frame.fail(frame.entry(self.step), answer.failure)
        return answer

    def roll_back(self, frame: Frame) -> Answer:
        return coordinator.roll_back(self._child_frame(frame))

    def _child_frame(self, frame: Frame) -> Frame:
        history = frame.history(self.step.name)
        name = codec.loads(next(e.value for e in history.entries if e.status == STARTED))
        return frame.child(self.step, self.chosen(name).plan, history.arguments)


class ComposeNode(_Composing[ComposeDefinition]):
    def choose(self, frame: Frame) -> Child:
        return self.step.child

    def chosen(self, name: str) -> Child:
        return self.step.child


class SwitchNode(_Composing[SwitchDefinition]):
    def choose(self, frame: Frame) -> Child | None:
        return self.step.cases.get(self.step.on.evaluate(frame.read), self.step.default)

    def chosen(self, name: str) -> Child:
        for child in self.step.branches:
            if child.plan.name == name:
                return child
        raise CodeMismatch(
            f"The switch {self.step.name!r} chose {name}, which is no longer one of its cases. "
            f"Restore that case; if its reactor was renamed, give it Meta.name = {name!r}."
        )
