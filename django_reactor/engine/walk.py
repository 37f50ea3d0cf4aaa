"""Walks one reactor's plan forward, or its records back. It never asks what kind a step is."""

from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

from django_reactor.definition.plan import Plan
from django_reactor.engine import deadlines, lane_stops
from django_reactor.engine.correlation import expecting, foresight
from django_reactor.engine.limits import reactor_limits
from django_reactor.engine.node import Advancing, of_record, of_step
from django_reactor.engine.parallel.group import SideBySide
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, LANES_STOPPING, UNCLEAN, Answer, Failed, Halted, Wait
from django_reactor.state.history import COMPENSATE, FAILED, History, to_roll_back
from django_reactor.statuses import StepStatus
from django_reactor.storage.journal import order, references

_routes: WeakKeyDictionary[Plan, list[Advancing]] = WeakKeyDictionary()


class _HandOver:
    """`Meta.background*`: the point past which only a worker goes."""

    def advance(self, scope: Scope) -> Answer:
        return scope.executor.runtime.hand_over() or DONE


def run(scope: Scope) -> Answer:
    """Take a reactor forward from wherever its records end. A failure is not yet rolled back."""
    if added := scope.plan.inputs.generated.difference(scope.inputs):
        _keep_defaults(scope, added)
    if scope.histories:
        if ending := _recorded_ending(scope):
            return ending
        _recall_references(scope)
    deadline = scope.plan.meta.deadline if scope.prefix else scope.executor.execution.deadline_at
    if deadline is None:
        return _run_with_limits(scope)
    return deadlines.around_reactor(scope, _run_with_limits)


def roll_back(scope: Scope) -> Answer:
    """Undo or compensate whatever a reactor still owes, newest first."""
    return reactor_limits.around_rollback(scope, _roll_back_steps)


def _run_with_limits(scope: Scope) -> Answer:
    if not foresight.askers(scope.plan):
        return reactor_limits.around_run(scope, _run_steps)
    with expecting.looking_ahead(scope):
        return reactor_limits.around_run(scope, _run_steps)


def _keep_defaults(scope: Scope, added: Iterable[str]) -> None:
    """For inputs that a deploy added, whose factories would give an undo another value."""
    for name in added:
        with suppress(Exception):  # A step that reads the input meets this again, and records it.
            scope.amend_inputs({name: scope.tree(name)})


def _recall_references(scope: Scope) -> None:
    """What its records refer to costs nothing when it is stored again, as its own maps are."""
    for history in scope.histories.values():
        for record in history.records:
            scope.journal.noted.add(references.found_in(record.stored_text))


def _run_steps(scope: Scope) -> Answer:
    for part in _routes.get(scope.plan) or _route_of(scope.plan):
        if (answer := part.advance(scope)) is not DONE:
            return answer
    return DONE


def _route_of(plan: Plan) -> list[Advancing]:
    meta = plan.meta
    route: list[Advancing] = [_HandOver()] if meta.background else []
    for step in plan.steps.values():
        if step.attribute == meta.background_before:
            route.append(_HandOver())
        if (group := plan.groups.get(step.name)) is None:
            of_step(step).join(route)
        elif step.name == next(iter(group.follows)):
            route.append(SideBySide(group))
        if step.attribute == meta.background_after:
            route.append(_HandOver())
    # Only once it is whole: another thread would take a part of it for the entire plan.
    _routes[plan] = route
    return route


def _roll_back_steps(scope: Scope) -> Answer:
    outcome, owed = DONE, to_roll_back(scope.histories)
    if scope.plan.groups and len(owed) > 1:
        owed = to_roll_back(_as_journalled(scope, [name for name, _, _ in owed]))
    if any(action == COMPENSATE for _, _, action in owed[1:]):
        # Several were cut off. None may go on, or look as if it did, while another is undone.
        scope.journal.flush()
        if lane_stops.going_forward(scope):
            return LANES_STOPPING
    for name, history, action in owed:
        answer = of_record(scope.plan, name, history).reverse(scope, action)
        if isinstance(answer, Wait):
            return answer
        if answer is UNCLEAN:
            outcome = UNCLEAN
    return outcome


def _as_journalled(scope: Scope, names: list[str]) -> dict[str, History]:
    """An atomic sibling commits by itself, so the next walk might otherwise see another order."""
    scope.journal.flush()
    prefix = scope.prefix
    ids = order.last_ran(scope.journal.run_id, scope.element_id, (prefix + x for x in names))
    return {x: scope.histories[x] for x in sorted(names, key=lambda x: ids[prefix + x])}


def _recorded_ending(scope: Scope) -> Answer | None:
    """The first failure, which beats a sibling's halt."""
    halted = None
    for history in scope.histories.values():
        if last := history.last():
            if last.status == FAILED and last.wake_at is None:
                return Failed(history.failure)
            if last.status == StepStatus.HALTED:
                halted = halted or Halted(history.failure.reason)
    return halted
