"""Finds parameters whose annotation cannot accept what they are wired to."""

from collections.abc import Iterator
from contextlib import suppress
from types import NoneType
from typing import Any, Union

from django_reactor.definition.constructs.compose import ComposeDefinition, SwitchDefinition
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.definition.constructs.repeat import RepeatDefinition
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.definition.inputs import annotations
from django_reactor.definition.outcomes import Failure, Halt, Snooze
from django_reactor.definition.plan import Construct, Plan
from django_reactor.inspection.type_fit import cannot_accept, members
from django_reactor.storage.maps.results import MapResults


def misfits(plan: Plan, unit_type: type) -> Iterator[str]:
    """A sentence for each. `unit_type` is what the reader of an async unit gets."""
    for step in plan.steps.values():
        if not isinstance(step, StepDefinition):
            continue
        for name, source in step.arguments.items():
            if not source.alias_of:
                continue
            wanted = _hint(plan, step, name)
            given = _given(plan, source.alias_of, unit_type)
            if cannot_accept(wanted, given):
                what = "input" if source.alias_of in plan.inputs.fields else "result of"
                yield (
                    f"Step {step.attribute!r} takes {name!r} as {_spelt(wanted)}, but gets the "
                    f"{what} {source.alias_of!r}, which is {_spelt(given)}."
                )


def _given(plan: Plan, name: str, unit_type: type) -> Any:
    if field := plan.inputs.fields.get(name):
        with suppress(Exception):  # Another check reports that.
            return field.resolved_annotation()
        return Any
    return _result(plan, plan.steps[plan.stored(name)], unit_type)


def _result(plan: Plan, step: Construct, unit_type: type) -> Any:
    if step.starts_unit:
        return unit_type
    if isinstance(step, StepDefinition):
        return _one_of(
            [x for x in members(_hint(plan, step, "return")) if x not in (Halt, Failure, Snooze)]
        )
    if isinstance(step, InterruptDefinition):
        return _one_of([step.payload.annotation, *[type(step.default)] * step.has_default])
    if isinstance(step, MapDefinition):
        return Any if step.collect else MapResults
    if isinstance(step, ComposeDefinition | SwitchDefinition | RepeatDefinition):
        may_skip = isinstance(step, SwitchDefinition) and step.default is None
        values = [
            _result(child, child.steps[child.returns], unit_type) if child.returns else Any
            for child in step.children
        ]
        return _one_of(values + [NoneType] * may_skip)
    return Any


def _one_of(types: list[Any]) -> Any:
    with suppress(TypeError):
        return Union[tuple(types)]  # noqa: UP007
    return Any


def _hint(plan: Plan, step: StepDefinition, name: str) -> Any:
    function = step.body.function.call
    # A decorator may change what goes in and what comes out.
    if not hasattr(function, "__wrapped__"):
        with suppress(Exception):  # It names what is imported only for type checking.
            own_names = {*plan.inputs.fields, *(x.attribute for x in plan.steps.values())}
            return annotations.hints_of(function, own_names).get(name, Any)
    return Any


def _spelt(annotation: Any) -> str:
    return " | ".join(
        "None" if x is NoneType else x.__name__ if isinstance(x, type) else str(x)
        for x in members(annotation)
    )
