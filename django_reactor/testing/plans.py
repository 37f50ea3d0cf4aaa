"""Looks through a plan and its children."""

from collections.abc import Iterator

from django_reactor.definition.construct import Construct
from django_reactor.definition.plan import Plan


def descend(plan: Plan, prefix: str = "") -> Iterator[tuple[str, Plan, Construct]]:
    """Each step that can be part of a run, with its path and the plan that declares it."""
    for name, step in plan.steps.items():
        yield prefix + name, plan, step
        for child in step.children:
            yield from descend(child, f"{prefix}{name}.")
