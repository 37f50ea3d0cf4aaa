"""`repeat`: each round is an element, so a walk loads only the latest."""

from functools import partial
from typing import TYPE_CHECKING

from django_reactor import codec
from django_reactor.codec import large, values
from django_reactor.definition.constructs.repeat import RepeatDefinition
from django_reactor.definition.outcomes import Failure
from django_reactor.engine.correlation import expecting, foresight
from django_reactor.engine.nodes.compose import valid_inputs
from django_reactor.engine.nodes.map.parent import ElementsNode
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, Answer, Failed, Wait
from django_reactor.state.history import STARTED, WHOLE
from django_reactor.statuses import ElementStatus
from django_reactor.storage.db import tables
from django_reactor.storage.maps import maps

if TYPE_CHECKING:
    from django_reactor.models import Map


class RepeatNode(ElementsNode[RepeatDefinition], kinds=("repeat",)):
    def run(self, scope: Scope) -> Answer:
        step, journal = self.step, scope.journal
        if scope.history(step.name).opening:
            map_ = self.stored(scope)
            element = maps.element_at(map_, map_.size - 1)
        else:
            map_, element = self._begin(scope)
        elements = self.elements(scope, map_)
        while True:
            if element.status == ElementStatus.PENDING:
                journal.change_element(element.id, status=ElementStatus.RUNNING.value)
            inner = elements.scope(element)
            has_ended = element.status == ElementStatus.SUCCEEDED
            answer = DONE if has_ended else elements.run(element, inner)
            if isinstance(answer, Failed):
                return scope.fail(scope.new_record(step), answer.failure)
            if answer is not DONE:
                return answer
            if _end_of_pause(inner) is None and self._is_last(inner, element.index):
                return scope.complete(step, inner.value)
            item = self._sealed(inner.value if step.item else None)
            if wait := scope.executor.overdue() or self._pause(scope, inner, element.index, item):
                return wait
            add = partial(maps.append, map_, element.index + 1, codec.dumps(item), journal.noted)
            element = journal.transact(add)

    def roll_back(self, scope: Scope) -> Answer:
        scope.journal.flush()
        return self.roll_back_inline(scope, self.stored(scope))

    def _begin(self, scope: Scope) -> tuple["Map", maps.Element]:
        step, journal = self.step, scope.journal
        shared, item = self.shared_inputs(scope), None
        if step.item in shared:
            item = shared.pop(step.item)
        elif step.item:
            item = self._sealed(valid_inputs(scope, step.child)[step.item])
        record = scope.new_record(step)
        record.arguments = large.marked(shared)
        map_ = tables.Map(
            id=maps.map_id(journal.run_id, record.path),
            execution_id=journal.run_id,
            parent_element_id=scope.element_id,
            path=record.path,
            size=1,
        )

        def create() -> maps.Element:
            scope.write(record, STARTED)
            return maps.append(map_, 0, codec.dumps(item), journal.noted)

        element = journal.transact(create)
        scope.note(record).arguments = shared
        return map_, element

    def _is_last(self, ended: Scope, index: int) -> bool:
        step = self.step
        # A user's code is next, and must not keep the last step's outcome uncommitted.
        ended.executor.checkpoint()
        if ended.executor.host(lambda: bool(step.until(values.decode(ended.value, False)))):
            return True
        if index + 1 >= step.max_rounds:
            raise Failure(
                f"until= was still false after {index + 1:,} rounds. If that is too few, raise "
                "max_rounds=.",
                retry=False,
            )
        return False

    def _pause(self, scope: Scope, ended: Scope, index: int, item: codec.Tree) -> Wait | None:
        """It is kept with the round before it, so the repeat's own records do not grow."""
        step, path = self.step, scope.prefix + self.step.name
        if (until := _end_of_pause(ended)) is None:
            if not step.every:
                return None
            record = ended.new_record(None)
            until = record.wake_at = scope.executor.runtime.now() + step.every
            ended.record(record, STARTED)
            shared = scope.history(step.name).arguments
            ask = partial(foresight.of_round, step, f"{path}[{index + 1}].", shared, item)
            scope.journal.expect(expecting.foreseen(scope, step.child.plan, ask))
        return scope.executor.sleep(f"round {index + 1} of {path}", until)

    def _sealed(self, item: codec.Tree) -> codec.Tree:
        is_secret = self.step.item in self.step.child.plan.inputs.secret_bearing
        return codec.seal(item) if is_secret else item


def _end_of_pause(ended: Scope) -> float | None:
    opening = ended.history(WHOLE).opening
    return opening.wake_at if opening else None
