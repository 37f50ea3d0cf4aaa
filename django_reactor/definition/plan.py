"""A reactor's plan: everything about it that is worked out once, when its class is defined."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from django.apps import apps

from django_reactor.definition import paths
from django_reactor.definition.groups import groups_of
from django_reactor.definition.inputs.fields import Inputs
from django_reactor.definition.limits import Limit
from django_reactor.definition.meta import Meta
from django_reactor.definition.order import graph_of, running_order
from django_reactor.definition.sources import Reader, Source
from django_reactor.errors import CodeMismatch
from django_reactor.statuses import Status

#: In an outline it keeps away 0.1.0, which would drop a payload that came early.
TAKES_EARLY = "<early>"
#: The same, since 0.1.0 would not keep a deadline.
HAS_DEADLINE = "<deadline>"


class Construct:
    """One member of a plan: all that is asked of it by those who do not know its kind.

    It is here because the two hold each other. Its kinds are in `constructs`.
    """

    __is_construct__ = True

    kind: ClassVar[str]
    #: Whether everything declared below waits for it, unless it is parallel.
    gates: ClassVar[bool] = False
    # These hold for a whole kind, and so also for a step that only a run's records know of.
    #: Whether it is shown by its name alone, without its kind.
    is_plain: ClassVar[bool] = False
    #: Whether it runs a child, whose records are then under its own path.
    nests: ClassVar[bool] = False
    #: Whether it runs that child once for each element, each with records of its own.
    has_elements: ClassVar[bool] = False
    #: Whether its result is a unit.
    starts_unit: ClassVar[bool] = False
    #: How it stands once it has begun, and until it ends.
    begun_as: ClassVar[Status] = Status.RUNNING

    #: What it is stored under, and what the class calls it. They differ if it has `name=`.
    name: str
    attribute: str
    pivot: bool
    parallel: bool
    #: The inputs and results that it reads, and the steps that it must follow, by stored name.
    reads: tuple[str, ...]
    needs: frozenset[str]
    limits: tuple[Limit, ...] = ()
    deadline: Source | None = None
    #: The child's input that an element's item is given as.
    item = ""
    #: The plans that run as part of it and, if several, what tells each apart in a picture.
    children: Sequence["Plan"] = ()
    titles: Sequence[str] = ()
    #: The plan that its unit follows, if that is another reactor's.
    starts: "Plan | None" = None
    needs_workers = fan_out = False
    #: Whether the failure of one of its elements is its own.
    fail_fast = True
    #: Whether a worker, if there is one, ends its wait.
    times_out = False
    #: Whether it takes a payload before it is reached.
    early = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _BY_KIND[cls.kind] = cls

    @property
    def outlined_children(self) -> Sequence[tuple[str, "Plan"]]:
        """Each with what tells it from the others in an outline."""
        return [("", child) for child in self.children]

    @property
    def starts_at_once(self) -> bool:
        """Whether it has a body, and nothing to work out or wait for before that."""
        return False

    @property
    def remarks(self) -> Sequence[str]:
        """What a picture says of its options."""
        return ()

    def child_plan(self, label: Any) -> "Plan":
        """That of the child which it began, from the value of its opening record."""
        return self.children[0]

    def hook_title(self, action: str) -> str:
        """The name of the function that it calls for `action`, if it has one of its own."""
        return ""

    def has_hook(self, action: str) -> bool:
        """Whether rolling this back by `action` can call any of the user's code."""
        return any(child.has_hooks for child in self.children)

    @cached_property
    def hook_names(self) -> str:
        """As its records keep them."""
        return " ".join(hook for hook in ("undo", "compensate") if self.has_hook(hook))


T = TypeVar("T")
C = TypeVar("C", bound=Construct)
_BY_KIND: dict[str, type[Construct]] = {}


def construct_class(kind: str) -> type[Construct]:
    """For a kind as records keep it, which newer code may have written."""
    return _BY_KIND.get(kind, Construct)


class Planned:
    """A class that has a plan, which is to say a reactor."""

    _plan: ClassVar["Plan"]


class Plan:
    def __init__(
        self,
        reactor: type,
        meta: Meta,
        inputs: Inputs,
        declared: Mapping[str, Construct],
        renamed: Mapping[str, str],
    ) -> None:
        """A plan knows its steps by their stored names. Sources and `meta` have attributes."""
        self.reactor, self.meta, self.inputs = reactor, meta, inputs
        #: By attribute, the stored names that differ from it. None is also an attribute or input.
        self.renamed = renamed
        #: For each step, all that must end before it: what it needs, and the gates above it.
        self.graph = graph_of(declared)
        #: In the order that they run.
        self.steps = {name: declared[name] for name in running_order(self.graph, declared, reactor)}
        #: By name, for those that run beside others.
        self.groups = groups_of(self.steps, self.graph, meta)
        self.returns = self.stored(meta.returns or "") or next(reversed([*declared]), None)

    def stored(self, name: str) -> str:
        """The key of the input or result that a source calls `name`."""
        return self.renamed.get(name, name)

    def by_attribute(self, results: dict[str, T]) -> dict[str, T]:
        if not self.renamed:
            return results
        attributes = {stored: attribute for attribute, stored in self.renamed.items()}
        return {attributes.get(name, name): result for name, result in results.items()}

    def sure_for(self, step: str, results: dict[str, T]) -> dict[str, T]:
        """Without those of siblings, which it would see or not by chance."""
        if (group := self.groups.get(step)) is None:
            return results
        return {name: result for name, result in results.items() if group.is_sure(name, step)}

    @cached_property
    def name(self) -> str:
        if self.meta.name:
            return self.meta.name
        app = apps.get_containing_app_config(self.reactor.__module__)
        class_name = self.reactor.__qualname__.rpartition("<locals>.")[2]
        return f"{app.label if app else self.reactor.__module__}.{class_name}"

    def instance(self, read: Reader) -> Any:
        """The reactor, without validating again. It gets an input from `read` when asked for it."""
        reactor: Any = object.__new__(self.reactor)
        reactor.__dict__["_read"] = read
        return reactor

    def step_of_kind(self, name: str, kind: str) -> Construct | None:
        """A deploy that has changed a step's kind has removed the one that was recorded."""
        step = self.steps.get(name)
        return step if step and step.kind == kind else None

    def all_paths(self) -> Iterator[str]:
        """The path, without indexes, of every step that can be part of a run."""
        return (path for path, _ in self.all_steps())

    def all_steps(self, prefix: str = "") -> Iterator[tuple[str, Construct]]:
        for name, step in self.steps.items():
            yield prefix + name, step
            for child in step.children:
                yield from child.all_steps(f"{prefix}{name}.")

    def plans_around(self, path: str) -> list["Plan"]:
        """Those that may declare the last step of `path`: under a switch, one for every case."""
        plans = [self]
        for name in paths.without_indexes(path).split(".")[:-1]:
            plans = [c for plan in plans if name in plan.steps for c in plan.steps[name].children]
        return plans

    def steps_at(self, path: str) -> list[tuple["Plan", Construct]]:
        """Each with the plan that declares it."""
        name = paths.without_indexes(path).rpartition(".")[2]
        return [(plan, plan.steps[name]) for plan in self.plans_around(path) if name in plan.steps]

    def locate(self, path: str, kind: type[C], declared_by: str) -> tuple["Plan", C]:
        """The step at `path`, and the plan that declares it, whose name tells cases apart."""
        for plan, step in sorted(self.steps_at(path), key=lambda x: x[0].name != declared_by):
            if isinstance(step, kind):
                return plan, step
        raise CodeMismatch(
            f"{self.name} has no {kind.kind} {path!r} any more. Restore it, or recover or undo."
        )

    def tolerates(self, path: str) -> bool:
        """Whether a map around `path` may go on when an element fails."""
        around = (step for x, _ in paths.maps_around(path) for _, step in self.steps_at(x))
        return not all(step.fail_fast for step in around)

    def fork_of(self, one: str, other: str) -> str | None:
        """If these paths lead into branches that may overlap, the prefix of their reactor."""
        prefix, *names = paths.parting(one, other)
        groups = (plan.groups.get(names[0]) for plan in self.plans_around(prefix))
        return prefix if any(group and group.may_overlap(*names) for group in groups) else None

    @cached_property
    def sequels(self) -> dict[str, Construct]:
        """By the step before it, or "", each step whose body starts with nothing in between."""
        meta, steps, found = self.meta, self.steps, {}
        for before, step in zip([None, *steps.values()], steps.values(), strict=False):
            reads_a_unit = any(steps[name].starts_unit for name in steps.keys() & step.reads)
            is_handed_over = step.attribute == meta.background_before or (
                before.attribute == meta.background_after if before else meta.background
            )
            if step.starts_at_once and not (reads_a_unit or is_handed_over):
                found[before.name if before else ""] = step
        return {x: step for x, step in found.items() if not self.groups.keys() & {x, step.name}}

    @cached_property
    def has_groups(self) -> bool:
        inner = (child for step in self.steps.values() for child in step.children)
        return bool(self.groups) or any(child.has_groups for child in inner)

    @cached_property
    def fans_out(self) -> bool:
        return any(step.fan_out for _, step in self.all_steps())

    @cached_property
    def outline(self) -> str:
        """The paths of all its steps. A run keeps this, to tell which code can execute it."""
        found = [*self.steps]
        for name, step in self.steps.items():
            for case, child in step.outlined_children:
                found += [f"{name}{case}.{path}" for path in child.outline.split()]
        words = [TAKES_EARLY] * self.takes_early + [HAS_DEADLINE] * self.has_deadline
        return " ".join(sorted(found) + words)

    @property
    def has_deadline(self) -> bool:
        return bool(self.meta.deadline) or any(step.deadline for step in self.steps.values())

    @cached_property
    def takes_early(self) -> bool:
        """Whether an interrupt of it, of a child or of a unit takes its payload early."""
        steps = self.steps.values()
        inner = (plan for step in steps for plan in (*step.children, step.starts) if plan)
        return any(step.early for step in steps) or any(plan.takes_early for plan in inner)

    @cached_property
    def has_hooks(self) -> bool:
        return any(s.has_hook("undo") or s.has_hook("compensate") for s in self.steps.values())

    @cached_property
    def all_limits(self) -> list[Limit]:
        """Its own limits, its steps' and its children's."""
        limits = list(self.meta.limits)
        for step in self.steps.values():
            limits += [*step.limits, *(x for child in step.children for x in child.all_limits)]
        return limits

    @property
    def needs_workers(self) -> bool:
        return self.meta.hands_over or any(step.needs_workers for step in self.steps.values())
