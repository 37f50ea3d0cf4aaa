"""`compose` and `switch`, and what every construct with a child reactor shares."""

from collections.abc import AsyncIterator, Awaitable, Generator, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Unpack

from django_reactor.definition import paths
from django_reactor.definition.constructs.base import CommonOptions, Definition, Site
from django_reactor.definition.plan import Plan, Planned
from django_reactor.definition.sources import Constant, Reader, Source, SourceOrValue
from django_reactor.errors import CodeMismatch, DefinitionError, suggest


class ChildOptions(CommonOptions, total=False):
    args: Mapping[str, SourceOrValue]


class Child:
    """A child's plan, and the source of each input that the parent gives it."""

    def __init__(self, reactor: object, parent: Definition, site: Site, item: str = "") -> None:
        if not isinstance(reactor, type) or not hasattr(reactor, "_plan"):
            raise DefinitionError(f"This {parent.kind} takes a Reactor class, not {reactor!r}.")
        self.plan: Plan = reactor._plan
        fields = self.plan.inputs.fields
        wanted = {name: field.required for name, field in fields.items() if name != item}
        args = {name: given for name, given in parent.given_args().items() if name in wanted}
        self.arguments = site.names.wire(parent.attribute, wanted, args)


class WithChildren(Definition):
    nests = True
    known_options = ChildOptions.__optional_keys__

    def refusal_of(self, option: str) -> str:
        if option in ("retries", "undo_retries"):
            return (
                f"A child reactor is never retried as a whole, so this {self.kind} takes no "
                f"{option}. Put {option} on the child's own steps."
            )
        return super().refusal_of(option)

    def adopt(self, *children: Child) -> list[Source]:
        """Take these as its children, and return everything that they read."""
        offered = {name for child in children for name in child.plan.inputs.fields}
        for name in self.given_args().keys() - offered:
            hint = suggest(name, sorted(offered))
            raise DefinitionError(f"args= has {name!r}, which is no input of the child.{hint}")
        if self.nests:
            self.children = [child.plan for child in children]
        else:
            self.starts = children[0].plan
        return [source for child in children for source in child.arguments.values()]


class WithChild(WithChildren):
    def __init__(self, reactor: object, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.reactor = reactor

    def wire(self, site: Site) -> Iterable[Source]:
        self.child = Child(self.reactor, self, site)
        return self.adopt(self.child)


class ComposeDefinition(WithChild):
    kind = "compose"

    def choose(self, read: Reader) -> tuple[str, Child | None]:
        return self.child.plan.name, self.child


class SwitchDefinition(WithChildren):
    kind = "switch"
    known_options = WithChildren.known_options | {"on", "cases", "default"}

    def wire(self, site: Site) -> Iterable[Source]:
        cases, default = self.options["cases"], self.options["default"]
        if not isinstance(cases, Mapping):
            raise DefinitionError("cases= takes a dict from each value to a Reactor class.")
        self.on = varying_source(self.options["on"], "on", site)
        fixed = self.on.value if isinstance(self.on, Constant) else None
        if callable(fixed) and not isinstance(fixed, type) and fixed not in list(cases):
            raise DefinitionError(
                f"on= is given {fixed!r}, which is no function, so it would never be called. "
                "Call it from a lambda, or pass it to ref() as transform=."
            )
        self.cases = {value: Child(reactor, self, site) for value, reactor in cases.items()}
        self.default = None if default is None else Child(default, self, site)
        self.branches = [*self.cases.values(), *filter(None, [self.default])]
        self.titles = [*map(repr, self.cases), "default"]
        return [self.on, *self.adopt(*self.branches)]

    def choose(self, read: Reader) -> tuple[str, Child | None]:
        """The child for this run, and the label by which its record finds it again."""
        value = self.on.evaluate(read)
        if isinstance(value, Awaitable | Generator | AsyncIterator):
            raise TypeError(
                f"on= gave a {type(value).__name__}, whose code has not run, so no case could "
                "match. Work the value out in a step, and name that step with ref()."
            )
        child = self.cases.get(value, self.default)
        labels = (label for label, x in self._labelled.items() if child and x.plan is child.plan)
        return next(labels, ""), child

    def child_plan(self, label: str) -> Plan:
        if child := self._labelled.get(label):
            return child.plan
        raise CodeMismatch(
            f"The switch {self.name!r} chose {label}, which is no longer one of its cases. "
            f"Restore that case; if its reactor was renamed, give it Meta.name = {label!r}."
        )

    @cached_property
    def _labelled(self) -> dict[str, Child]:
        labelled: dict[str, Child] = {}
        for child in self.branches:
            label = child.plan.name
            # Classes that one function made share a name, and must still be told apart.
            while labelled.setdefault(label, child).plan is not child.plan:
                label += "'"
        return labelled

    @property
    def outlined_children(self) -> Sequence[tuple[str, Plan]]:
        return [(paths.case(label), child.plan) for label, child in self._labelled.items()]


def varying_source(given: object, option: str, site: Site, *, may_yield: bool = False) -> Source:
    if isinstance(given, str):
        raise DefinitionError(f"{option}= is given plain text. Write {option}=ref({given!r}).")
    return site.names.source(given, may_yield=may_yield)


def compose(child: type[Planned], /, **options: Unpack[ChildOptions]) -> Definition:
    """Run `child` as part of this run. Later steps get its value."""
    return ComposeDefinition(child, options)


def switch(
    on: SourceOrValue,
    cases: Mapping[Any, type[Planned]],
    default: type[Planned] | None = None,
    **options: Unpack[ChildOptions],
) -> Definition:
    """Compose the child that `on` selects. With no match and no default it is skipped."""
    return SwitchDefinition({"on": on, "cases": cases, "default": default, **options})
