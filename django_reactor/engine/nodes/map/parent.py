"""What a map and a repeat share: their children are elements, undone highest index first."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, tee
from typing import TYPE_CHECKING, TypeVar

from django_reactor import codec
from django_reactor.codec.values import Trees
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.definition.constructs.repeat import RepeatDefinition
from django_reactor.engine.node import ParentNode
from django_reactor.engine.nodes.compose import given_inputs
from django_reactor.engine.nodes.map.elements import Elements
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, UNCLEAN, Answer, Wait
from django_reactor.storage.maps import maps
from django_reactor.storage.maps.maps import Element

if TYPE_CHECKING:
    from django_reactor.models import Map

S = TypeVar("S", bound=MapDefinition | RepeatDefinition)


class ElementsNode(ParentNode[S]):
    def roll_back_inline(self, scope: Scope, map_: "Map") -> Answer:
        scope.journal.transact(partial(maps.drop_unstarted, map_))
        return self.roll_back_in_turn(scope, map_)

    def roll_back_in_turn(self, scope: Scope, map_: "Map") -> Answer:
        elements = self.elements(scope, map_)
        for element, following in with_next(maps.owing(map_, scope.executor.execution.round)):
            answer = elements.roll_back(element, elements.scope(element), following)
            if isinstance(answer, Wait):
                return answer
        scope.journal.flush()
        return UNCLEAN if maps.has_outstanding(map_) else DONE

    def child_scope(self, scope: Scope, index: int | None = None) -> Scope:
        map_ = self.stored(scope)
        return self.elements(scope, map_).scope(maps.element_at(map_, index))

    def roll_back_child(self, scope: Scope, index: int | None) -> Answer:
        map_ = self.stored(scope)
        elements, element = self.elements(scope, map_), maps.element_at(map_, index)
        return elements.roll_back(element, elements.scope(element))

    def shared_inputs(self, scope: Scope) -> Trees:
        """They are stored before they are validated, so one that may hold a secret is sealed."""
        shared = given_inputs(scope, self.step.child)
        for name in shared.keys() & self.step.child.plan.inputs.secret_bearing:
            shared[name] = codec.seal(shared[name])
        return shared

    def stored(self, scope: Scope) -> "Map":
        return maps.get(scope.journal.run_id, scope.prefix + self.step.name)

    def elements(self, scope: Scope, map_: "Map") -> Elements:
        shared = scope.history(self.step.name).arguments
        return Elements(scope.executor, self.step, map_.path, shared, scope.held, scope.past_pivot)


def with_next(elements: Iterable[Element]) -> Iterator[tuple[Element, Element | None]]:
    ahead, behind = tee(elements)
    next(ahead, None)
    return zip(behind, chain(ahead, [None]), strict=False)
