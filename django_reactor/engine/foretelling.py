"""An atomic step's commit names what starts next, so that this needs no commit of its own.

It is a guess. If anything else happens first, the next commit takes the name back.
"""

from django_reactor import codec
from django_reactor.definition.plan import Construct
from django_reactor.engine.scope import Scope
from django_reactor.state.history import RUN, WHOLE, to_roll_back
from django_reactor.state.record import Record


def after(scope: Scope, step: Construct, action: str, result: codec.Tree) -> Record | None:
    """Within the transaction of a body or hook that has succeeded."""
    if action == RUN:
        if step.name != next(reversed(scope.plan.steps)):
            return first_attempt(scope, after=step.name)
        is_value = step.name == scope.plan.returns
        return scope.sequel and scope.sequel(result if is_value else scope.value)
    names = [name for name, _ in _hooks_owed(scope)]
    if names == [step.name]:
        return scope.sequel and scope.sequel(None)
    return first_hook(scope, skipping=1) if names[:1] == [step.name] else None


def first_attempt(scope: Scope, after: str = WHOLE) -> Record | None:
    step = scope.plan.sequels.get(after)
    if step is None or scope.history(step.name).records:
        return None
    return scope.new_record(step, RUN, 1)


def first_hook(scope: Scope, skipping: int = 0) -> Record | None:
    for name, action in _hooks_owed(scope)[skipping : skipping + 1]:
        step, history = scope.plan.steps.get(name), scope.histories[name]
        if step and step.is_plain and not step.limits and not history.of(action):
            return scope.new_record(step, action, 1) if step.has_hook(action) else None
    return None


def _hooks_owed(scope: Scope) -> list[tuple[str, str]]:
    """All that a rollback has yet to do something about."""
    steps = scope.plan.steps
    return [
        (name, action)
        for name, history, action in to_roll_back(scope.histories)
        if name not in steps
        or not steps[name].is_plain
        or steps[name].has_hook(action)
        or history.had_hook(action)
    ]
