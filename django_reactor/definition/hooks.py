"""Finds a step's `undo` and `compensate`, and checks what they ask for."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django_reactor.definition.construct import DeclaredHook
from django_reactor.definition.functions import Function
from django_reactor.errors import DefinitionError, suggest

#: The extra parameter that each hook may name.
EXTRA = {"undo": "result", "compensate": "error"}


@dataclass(frozen=True, slots=True)
class Callee:
    """A body or a hook. Its `self` is a `step_class`, or else the reactor."""

    function: Function
    step_class: type | None


def hooks_of(
    step_class: type | None, declared: Sequence[DeclaredHook], reactor: type
) -> dict[str, Callee]:
    hooks = {
        action: Callee(function, step_class)
        for action in EXTRA
        if step_class and (function := Function.of_method(step_class, action))
    }
    seen = set()
    for hook in declared:
        if hook.owner not in reactor.__mro__:
            continue
        if (hook.owner, hook.action) in seen:
            raise DefinitionError(f"It has two {hook.action} hooks. Keep one.")
        seen.add((hook.owner, hook.action))
        hooks[hook.action] = Callee(Function.of(_overriding(hook, reactor), method=True), None)
    return hooks


def _overriding(hook: DeclaredHook, reactor: type) -> object:
    """A hook is a method, so a subclass may override it by name."""
    name = getattr(hook.function, "__name__", "_")
    if name != "_" and vars(hook.owner).get(name) is hook.function:
        return inspect.getattr_static(reactor, name)
    return hook.function


def check_hook_parameters(hooks: Mapping[str, Callee], step_parameters: Sequence[str]) -> None:
    for action, hook in hooks.items():
        extras = [EXTRA[a] for a, other in hooks.items() if other.function == hook.function]
        offered = [*step_parameters, *extras]
        for name, parameter in hook.function.parameters.items():
            if parameter.required and name not in offered:
                raise DefinitionError(
                    f"Its {action} hook {hook.function.name}() asks for {name!r}, but gets only "
                    f"the step's own parameters and {EXTRA[action]!r}; inputs are on self."
                    f"{suggest(name, offered)}"
                )
