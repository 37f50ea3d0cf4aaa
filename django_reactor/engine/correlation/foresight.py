"""Works out the correlation ids that a run is going to ask for, as soon as they can be known.

Nothing here fails a run. What cannot be worked out yet is left for later, and at the latest the
step itself meets the error.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from django_reactor import codec
from django_reactor.codec import large, values
from django_reactor.codec.values import Trees
from django_reactor.conf import config
from django_reactor.definition.constructs.compose import Child, SwitchDefinition, WithChild
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.definition.constructs.repeat import RepeatDefinition
from django_reactor.definition.constructs.units import AsyncReactorDefinition
from django_reactor.definition.limits import key_text
from django_reactor.definition.outcomes import ends_process
from django_reactor.definition.plan import Construct, Plan
from django_reactor.definition.sources import Computed, Constant, Reader, Ref, Source
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.interrupts.expectations import Expected

T = TypeVar("T")
#: Gives a tree, or raises if that is not known yet.
_Later = Callable[[], codec.Tree]

_PLAIN_DATA = (list, tuple, set, frozenset, dict, range)
_askers: WeakKeyDictionary[Plan, list[Construct]] = WeakKeyDictionary()


def askers(plan: Plan) -> list[Construct]:
    """Its interrupts that have a correlation id, and its steps whose children have one."""
    if (found := _askers.get(plan)) is None:
        found = _askers[plan] = [step for step in plan.steps.values() if _asks(step)]
    return found


def of_new_run(plan: Plan, inputs: Trees) -> list[Expected]:
    return of_steps(plan, askers(plan), inputs)


def of_steps(
    plan: Plan, steps: Sequence[Construct], known: Trees, prefix: str = "", *, elements: bool = True
) -> list[Expected]:
    """`known` are inputs and results. Without `elements`, no map's items are gone through."""
    if not steps:
        return []
    with expectations.leaving_no_trace():
        return list(
            _View(plan, prefix, lambda name: large.ready(known[name]), elements).of_steps(steps)
        )


def of_elements(
    step: MapDefinition, path: str, shared: Trees, items: Iterable[codec.Tree]
) -> Iterator[Expected]:
    """For a map whose source has been read."""
    given = {name: partial(shared.__getitem__, name) for name in shared}
    with expectations.leaving_no_trace():
        yield from _of_elements(step, path, given, items)


def of_round(
    step: RepeatDefinition, prefix: str, shared: Trees, item: codec.Tree
) -> list[Expected]:
    trees = {**shared, step.item: item} if step.item else shared
    given: dict[str, _Later] = {name: partial(trees.__getitem__, name) for name in trees}
    with expectations.leaving_no_trace():
        return list(_of_reactor(step.child.plan, prefix, given, elements=True))


def correlation_id(source: Source, read: Reader) -> str:
    return key_text(source.evaluate(read), "correlation_id")


@dataclass(frozen=True, slots=True)
class _View:
    """What can be known of one reactor, which may not have begun."""

    plan: Plan
    prefix: str
    tree: Callable[[str], codec.Tree]
    elements: bool

    def read(self, name: str, optional: bool = False) -> Any:
        return values.decode(self.tree(self.plan.stored(name)), optional)

    def of_steps(self, steps: Iterable[Construct]) -> Iterator[Expected]:
        for step in steps:
            path = self.prefix + step.name
            if isinstance(step, InterruptDefinition):
                if found := if_known(correlation_id, step.correlation_id, self.read):
                    yield Expected(path, self.plan.name, found)
            elif isinstance(step, SwitchDefinition):
                yield from self._of_switch(step, path)
            elif isinstance(step, MapDefinition):
                items = if_known(self._stored_items, step.over) if self.elements else None
                yield from _of_elements(step, path, self._given(step.child), items or ())
            elif isinstance(step, WithChild):
                # Only the first round of a repeat is sure to come.
                yield from self._of_child(step.child, path + "[0]" * step.has_elements)

    def _of_switch(self, step: SwitchDefinition, path: str) -> Iterator[Expected]:
        if (choice := if_known(step.choose, self.read)) is None:
            # Any case may ask. A sender who tries again in vain loses less than one who stops.
            for child in step.branches:
                yield from replace(self, elements=False)._of_child(child, path)
            return
        for plan in step.children:
            yield from _withdrawn(plan, f"{path}.")
        if chosen := choice[1]:
            yield from self._of_child(chosen, path)

    def _of_child(self, child: Child, path: str) -> Iterator[Expected]:
        return _of_reactor(child.plan, f"{path}.", self._given(child), elements=self.elements)

    def _given(self, child: Child) -> dict[str, _Later]:
        return {n: cache(partial(self._compute, n, x)) for n, x in child.arguments.items()}

    def _compute(self, name: str, source: Source) -> codec.Tree:
        if source.alias_of:
            return self.tree(self.plan.stored(source.alias_of))
        if isinstance(source, Computed) and not source.names:
            raise LookupError(name)  # It reads nothing, so it makes up a new value each time.
        return codec.encode(source.evaluate(self.read), name)

    def _stored_items(self, over: Source) -> list[codec.Tree]:
        """Only a source that is plain data. Any other is read once, by its map."""
        if isinstance(over, Constant) or (isinstance(over, Ref) and not over.transform):
            items = over.evaluate(self.read)
            if isinstance(items, _PLAIN_DATA) and len(items) <= config().max_map_size:
                return [codec.encode(item) for item in items]
        return []


def _of_elements(
    step: MapDefinition, path: str, shared: Mapping[str, _Later], items: Iterable[codec.Tree]
) -> Iterator[Expected]:
    for index, item in enumerate(items):
        given: dict[str, _Later] = {**shared, step.item: partial(lambda tree: tree, item)}
        yield from _of_reactor(step.child.plan, f"{path}[{index}].", given, elements=True)


def _of_reactor(
    plan: Plan, prefix: str, given: Mapping[str, _Later], *, elements: bool
) -> Iterator[Expected]:
    tree = cache(partial(_input, plan, given))
    return _View(plan, prefix, tree, elements).of_steps(askers(plan))


def _input(plan: Plan, given: Mapping[str, _Later], name: str) -> codec.Tree:
    """A child's input as validation will leave it, though its other inputs may be unknown."""
    inputs = plan.inputs
    made_up = inputs.generated - given.keys()
    if name in made_up or name not in inputs.fields:
        raise LookupError(name)
    model = None if inputs.independent or made_up else if_known(_validated, plan, given)
    if model is None:
        draft: dict[str, Any] = dict.fromkeys(inputs.generated)
        if name in given:
            draft[name] = codec.decode_unfetched(given[name]())
        model = inputs.model.model_construct(**draft)
        if name in given:
            with suppress(AttributeError, KeyError, TypeError):  # A validator wanted the others.
                inputs.validator.assign(model, name, draft[name])
    return codec.encode(getattr(model, name), name)


def _validated(plan: Plan, given: Mapping[str, _Later]) -> BaseModel:
    return values.validate_inputs(plan, {name: later() for name, later in given.items()})


def _withdrawn(plan: Plan, prefix: str) -> Iterator[Expected]:
    for step in askers(plan):
        if isinstance(step, InterruptDefinition):
            yield Expected(prefix + step.name, plan.name)
        elif not isinstance(step, MapDefinition):
            for child in _children(step):
                yield from _withdrawn(child, f"{prefix}{step.name}{'[0]' * step.has_elements}.")


def _asks(step: Construct) -> bool:
    if isinstance(step, InterruptDefinition):
        return step.correlation_id is not None
    return any(map(askers, _children(step)))


def _children(step: Construct) -> Sequence[Plan]:
    return [step.child.plan] if isinstance(step, AsyncReactorDefinition) else step.children


def if_known(work_out: Callable[..., T], *arguments: Any) -> T | None:
    try:
        return work_out(*arguments)
    except BaseException as error:
        if ends_process(error):
            raise
        return None
