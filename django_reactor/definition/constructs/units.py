"""`async_step` and `async_reactor`: each starts a unit, which is a run of its own."""

import warnings
from collections.abc import Callable
from copy import copy
from typing import Any, Unpack, overload

from django_reactor.definition.constructs.base import Definition, Site
from django_reactor.definition.constructs.compose import ChildOptions, WithChild
from django_reactor.definition.constructs.step import Body, StepDefinition, StepOptions, Undecorated
from django_reactor.definition.meta import Meta
from django_reactor.definition.plan import Plan, Planned
from django_reactor.errors import DefinitionError


class AsyncStepDefinition(StepDefinition):
    kind = "async_step"
    is_plain = False
    starts_unit = needs_workers = True
    #: Not cached, or the copy that its own run executes would inherit it.
    hook_names = ""
    unit_plan: Plan | None = None

    def wire_hooks(self, site: Site) -> None:
        super().wire_hooks(site)
        if (undo := self.hooks.pop("undo", None)) is None:
            return
        advice = (
            "For work that must roll back with this run, use step(). To roll back on its own "
            "failure only, use compensate or async_reactor()."
        )
        if undo.step_class is None:
            raise DefinitionError(f"An async_step is never undone, so it takes no undo. {advice}")
        warnings.warn(
            f"Step {self.attribute!r} in {site.reactor.__name__} is an async_step, so "
            f"{undo.step_class.__name__}.undo will not run. {advice}",
            stacklevel=5,
        )

    def has_hook(self, action: str) -> bool:
        """Its `compensate` belongs to its own run. The run that started it owes it nothing."""
        return False


def unit_plan(plan: Plan, name: str) -> Plan:
    """The plan of an async step's own run, in which it is an ordinary step."""
    declared = plan.locate(name, AsyncStepDefinition, plan.name)[1]
    if declared.unit_plan is None:
        step: StepDefinition = copy(declared)
        # Its deadline is the unit's.
        step.__class__, step.pivot, step.deadline = StepDefinition, False, None
        meta = Meta(name=plan.name)
        declared.unit_plan = Plan(plan.reactor, meta, plan.inputs, {name: step}, plan.renamed)
    return declared.unit_plan


class AsyncReactorDefinition(WithChild):
    kind = "async_reactor"
    nests = False
    starts_unit = needs_workers = True


@overload
def async_step(target: Body, /, **options: Unpack[StepOptions]) -> Definition: ...
@overload
def async_step(**options: Unpack[StepOptions]) -> Callable[[Body], Definition]: ...
def async_step(target: Body | None = None, /, **options: Unpack[StepOptions]) -> Any:
    """Declare a step that runs in a job of its own while the reactor carries on."""
    if target is None:
        return Undecorated(AsyncStepDefinition, options)
    return AsyncStepDefinition(target, options)


def async_reactor(child: type[Planned], /, **options: Unpack[ChildOptions]) -> Definition:
    """Start `child` as an independent run. A step that reads it gets its `Run`, once finished."""
    return AsyncReactorDefinition(child, options)
