"""Deadlines. Past one, whatever it bounds answers with a wait, and only its owner fails.

So no map within it can tolerate that failure, and what had begun is rolled back as for an undo.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial

from django_reactor import events
from django_reactor.definition import paths
from django_reactor.definition.durations import checked_deadline, time_left
from django_reactor.definition.plan import Construct
from django_reactor.definition.sources import Constant, Source
from django_reactor.engine import lane_stops, moments, pivots, unit_results
from django_reactor.engine.scope import Scope
from django_reactor.errors import DeadlineExceeded
from django_reactor.state.answers import LANES_STOPPING, OVERDUE, Answer, Wait
from django_reactor.state.history import DEADLINE, WAITING, WHOLE
from django_reactor.statuses import Status
from django_reactor.storage.runs import queries

Walk = Callable[[Scope], Answer]


def around_reactor(scope: Scope, walk: Walk) -> Answer:
    """For a run, whose row has its deadline, or for a child with `Meta.deadline`."""
    if not scope.prefix:
        at = scope.executor.execution.deadline_at
    elif bound := scope.history(WHOLE).bound:
        at = bound.wake_at
    else:
        at = _keep(scope, None, _epoch_of(scope, scope.plan.meta.deadline))
    return _bounded(scope, None, at, walk)


def around_step(scope: Scope, step: Construct, source: Source, walk: Walk) -> Answer:
    if bound := scope.history(step.name).bound:
        return _bounded(scope, step, bound.wake_at, walk)
    if wait := unit_results.wait_for(scope, map(scope.plan.stored, source.names)):
        return wait
    given = source.value if isinstance(source, Constant) else scope.evaluate(source)
    at = _epoch_of(scope, checked_deadline(time_left(given), ValueError))
    return _bounded(scope, step, _keep(scope, step, at), walk)


def of_unit(scope: Scope, step: Construct) -> float | None:
    """The step that starts a unit ends at once, so its deadline is the unit's."""
    bound = scope.history(step.name).bound if step.deadline else None
    declared = _epoch_of(scope, step.starts.meta.deadline) if step.starts else None
    return declared if bound is None or bound.wake_at is None else bound.wake_at


def _epoch_of(scope: Scope, when: float | datetime | None) -> float | None:
    return None if when is None else moments.epoch_at(when, scope.executor.runtime.now())


def _keep(scope: Scope, step: Construct | None, at: float | None) -> float | None:
    record = scope.new_record(step)
    record.value, record.wake_at = DEADLINE, at
    scope.record(record, WAITING)
    return at


def _bounded(scope: Scope, owner: Construct | None, at: float | None, walk: Walk) -> Answer:
    executor, outer = scope.executor, scope.executor.deadline
    executor.deadline = moments.earliest(outer, at)
    try:
        answer = walk(scope)
    finally:
        executor.deadline = outer
    if at is None or not isinstance(answer, Wait) or answer.status == Status.BLOCKED:
        return answer
    if answer is LANES_STOPPING:
        return answer  # Bodies in flight end first, and the last lane wakes it.
    if executor.runtime.now() < at:
        return replace(answer, until=moments.earliest(answer.until, at))
    unfinished = [step for name, step in scope.plan.steps.items() if name not in scope.results]
    if not owner and not unfinished:
        return answer
    step = owner or unfinished[0]
    group = None if owner else scope.plan.groups.get(step.name)
    steps = [x for x in unfinished if x.name in group.follows] if group else [step]
    # A fan-out stops its own lanes, unless the deadline came just after it looked.
    if any(lane_stops.within(scope, x) for x in steps if x.children):
        return LANES_STOPPING
    scope.past_pivot = scope.past_pivot or any(_is_past_a_pivot_within(scope, x) for x in steps)
    return _fail(scope, owner, step, answer)


def _fail(scope: Scope, owner: Construct | None, step: Construct, wait: Wait) -> Answer:
    subject = scope.prefix + owner.name if owner else scope.prefix.removesuffix(".") or "the run"
    doing = "" if wait.reason == OVERDUE.reason else f" while it waited for {wait.reason}"
    error = events.foreseen(DeadlineExceeded(f"The deadline of {subject} passed{doing}."))
    failure = scope.executor.runtime.as_guest(partial(scope.failure_of, error, step.name))
    scope.executor.done_waiting()
    if scope.past_pivot:
        # It blocks once. Otherwise `recover()` could never get past it.
        if owner or scope.prefix:
            _keep(scope, owner, None)
        else:
            scope.journal.set(deadline_at=None)
    return scope.fail(scope.new_record(step), failure)


def _is_past_a_pivot_within(scope: Scope, step: Construct) -> bool:
    if not step.children:
        return False
    scope.journal.flush()
    run_id, prefix = scope.journal.run_id, scope.prefix
    inner = [x for x in pivots.passed(run_id, scope.plan, prefix) if paths.is_within(x, step.name)]
    ended = set(queries.succeeded_paths(run_id)) if inner else set()
    # A child that has completed is undone whole, whatever pivots it passed.
    return any(ended.isdisjoint(paths.enclosing(prefix + path)[:-1]) for path in inner)
