"""`mock_step`: replaces a body or a hook, and leaves the rest of the step as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal
from unittest.mock import Mock

from django_reactor.client.reactor import Reactor
from django_reactor.definition import paths
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.definition.constructs.units import AsyncReactorDefinition
from django_reactor.definition.plan import Construct, Plan
from django_reactor.engine.nodes.step.call import Call, intercepting
from django_reactor.errors import suggest


class StepMock(Mock):
    """A `Mock` that is called with the step's arguments, by name."""

    @property
    def calls(self) -> list[dict[str, Any]]:
        """The arguments of each call, oldest first."""
        return [dict(call.kwargs) for call in self.call_args_list]


@contextmanager
def mock_step(
    reactor: type[Reactor[Any]],
    name: str,
    returns: object = None,
    raises: BaseException | type[BaseException] | None = None,
    *,
    action: Literal["run", "undo", "compensate"] = "run",
) -> Iterator[StepMock]:
    """Replace the body of the step `name`, or with `action` one of its hooks, in this process.

    A child's step is named by its path, as in `"labels.print_label"` or `"labels[2].print_label"`.
    """
    if not (isinstance(reactor, type) and issubclass(reactor, Reactor)):
        raise TypeError(f"mock_step() takes a Reactor class, not {reactor!r}.")
    if returns is not None and raises is not None:
        raise TypeError("Give mock_step() returns= or raises=, not both.")
    targets = _find(reactor._plan, name, action)
    mock = StepMock(name=f"{reactor.__name__}.{name}", return_value=returns, side_effect=raises)

    def replace(call: Call) -> Any:
        is_target = any(
            issubclass(call.scope.plan.reactor, plan.reactor)
            and call.step.target is step.target
            and _ends_with(_path_of(call), path)
            for plan, step, path in targets
        )
        if is_target and call.record.action == action:
            return call.scope.executor.runtime.call(partial(mock, **call.arguments), None)
        return call.proceed()

    with intercepting(replace):
        yield mock


def _find(plan: Plan, path: str, action: str) -> list[tuple[Plan, StepDefinition, str]]:
    """The plan, the step and its stored path. Several where cases of a switch share its name."""
    subject, bare = f"{path!r} in {plan.reactor.__name__}", paths.without_indexes(path)
    known = [(".".join(x.attribute for x in way), owner, way) for owner, way in _descend(plan)]
    found = [(owner, way[-1], _as_stored(path, way)) for at, owner, way in known if at == bare]
    if not found:
        hint = suggest(bare, [at for at, _, _ in known])
        raise ValueError(f"{plan.reactor.__name__} has no step {path!r}.{hint}")
    steps = [(owner, step, at) for owner, step, at in found if isinstance(step, StepDefinition)]
    if not steps:
        construct = found[0][1]
        inner = [at for at, _, _ in known if at.startswith(f"{bare}.")]
        hint = f" Mock one of its steps, such as {inner[0]!r}." if inner else ""
        if isinstance(construct, AsyncReactorDefinition):
            hint = f" Mock a step of {construct.child.plan.reactor.__name__}."
        raise ValueError(f"{subject} has no body, since its kind is {construct.kind}.{hint}")
    if action != "run" and not any(action in step.hooks for _, step, _ in steps):
        raise ValueError(f"{subject} has no {action!r} hook to replace.")
    return steps


def _descend(plan: Plan, *above: Construct) -> Iterator[tuple[Plan, list[Construct]]]:
    """For each step that can be part of a run, the plan that declares it and the way down to it."""
    for step in plan.steps.values():
        yield plan, [*above, step]
        for child in step.children:
            yield from _descend(child, *above, step)


def _as_stored(path: str, way: list[Construct]) -> str:
    parts = zip(way, path.split("."), strict=True)
    return ".".join(step.name + part.removeprefix(step.attribute) for step, part in parts)


def _path_of(call: Call) -> str:
    # An async step's own run knows it by its bare name.
    execution = call.scope.executor.execution
    is_async_step = execution.setup and execution.id == execution.run_id
    return execution.parent_path if is_async_step else call.record.path


def _ends_with(path: str, name: str) -> bool:
    """A part of `name` that has no index stands for every element."""
    wanted = name.split(".")
    parts = path.split(".")[-len(wanted) :]
    return len(parts) == len(wanted) and all(
        want in (part, paths.without_indexes(part))
        for want, part in zip(wanted, parts, strict=True)
    )
