"""`Meta.limits`, held from before a reactor's first step until after its last undo."""

from collections.abc import Callable
from functools import partial

from django_reactor import codec
from django_reactor.engine import foretelling, pivots
from django_reactor.engine.limits.limiter import Limiter
from django_reactor.engine.scope import Scope, blocked_by
from django_reactor.errors import LimitTimeout
from django_reactor.notifiers.configuration import queue_problem
from django_reactor.state.answers import (
    DONE,
    LANES_STOPPING,
    UNCLEAN,
    Answer,
    Failed,
    Refused,
    Wait,
)
from django_reactor.state.history import RUN, STARTED, UNDO, WHOLE, to_roll_back
from django_reactor.state.record import Record
from django_reactor.statuses import Request, Status
from django_reactor.storage.limits import grants, holds, strands
from django_reactor.storage.limits.holds import KEYS
from django_reactor.storage.maps import lanes
from django_reactor.storage.queueing import requests

Walk = Callable[[Scope], Answer]


def around_run(scope: Scope, run_steps: Walk) -> Answer:
    if not scope.plan.meta.limits:
        return run_steps(scope)
    limiter = Limiter(scope, None)
    answer = _enter(scope, limiter) or run_steps(scope)
    # A whole run's limits are released by the commit that ends it.
    if answer is DONE and scope.prefix:
        limiter.release(periods="spend")
    elif isinstance(answer, Refused):
        limiter.release(periods="free")
    elif isinstance(answer, Wait) and answer.status in (Status.PAUSED, Status.BLOCKED):
        scope.journal.defer(partial(holds.release, holds.mutexes(grants.rows_of(limiter.holder))))
    return answer


def around_rollback(scope: Scope, roll_back_steps: Walk) -> Answer:
    _leave_steps_lines(scope)
    if not scope.plan.meta.limits:
        return roll_back_steps(scope)
    limiter = Limiter(scope, None, UNDO)
    answer = (_owes_a_hook(scope) and _enter_again(scope, limiter)) or roll_back_steps(scope)
    if not isinstance(answer, Wait):
        limiter.release(failed=True)
    return answer


def _enter(scope: Scope, limiter: Limiter) -> Answer | None:
    kept = limiter.history.arguments.get(KEYS)
    has_begun = kept is not None
    opened: list[Record] = []

    def opening() -> None:
        opened[:] = _write_keys(scope, limiter, kept)
        if not has_begun:
            scope.journal.foretell(foretelling.first_attempt(scope))

    try:
        answer: Answer | None = _stop_older_lanes(scope, limiter, kept)
        answer = answer or limiter.hold(again=has_begun, opening=opening)
        if answer := answer or (None if has_begun else limiter.pace()):
            return answer
    except BaseException as error:
        if scope.executor.must_propagate(error, RUN):
            raise
        if has_begun and limiter.gave_way:
            # Its rollback releases what it has kept.
            failure = scope.failure_of(error)
            past_pivot = scope.past_pivot or pivots.passed(
                scope.journal.run_id, scope.plan, scope.prefix
            )
            return blocked_by(failure) if past_pivot else Failed(failure)
        if has_begun and isinstance(error, LimitTimeout):
            # A run that is half done must not fail for want of the lock that it gave up to rest.
            if queue_problem(scope.executor.execution.queue):
                return Wait(
                    f"{error} There is no worker to wait on, so call recover().", Status.BLOCKED
                )
            return Wait("a lock that it gave up while it rested")
        limiter.release(failed=True, periods="free")
        return Failed(scope.failure_of(error))
    _let_children_in(
        scope, limiter, opened if limiter.has_opened else _write_keys(scope, limiter, kept)
    )
    return None


def _enter_again(scope: Scope, limiter: Limiter) -> Answer | None:
    if limiter.history.gave_up(UNDO, scope.executor.execution.round):
        return UNCLEAN
    kept = limiter.history.arguments.get(KEYS)
    try:
        if answer := _stop_older_lanes(scope, limiter, kept) or limiter.hold():
            return answer
    except BaseException as error:
        if scope.executor.must_propagate(error, UNDO):
            raise
        return scope.fail(scope.new_record(None, UNDO), scope.failure_of(error))
    _let_children_in(scope, limiter, _write_keys(scope, limiter, kept))
    return None


def _stop_older_lanes(scope: Scope, limiter: Limiter, kept: object) -> Wait | None:
    """Lanes from before a deploy changed these limits would take them, and not borrow them."""

    def stop() -> bool:
        requests.lock(run_id)
        # Only its own maps' elements. One that woke itself, or a sibling, would never rest.
        for hold in strands.holds(limiter.holder, grants.WAITING, inner=True):
            if hold.path.startswith(scope.prefix) and hold.element_id != scope.element_id:
                requests.wake_elements(hold.element_id)
        return lanes.stop(lanes.under(run_id, scope.prefix), Request.HALT)

    run_id, has_steps = scope.journal.run_id, scope.histories.keys() - {WHOLE}
    if has_steps and limiter.keys() != kept and scope.journal.transact(stop):
        return LANES_STOPPING
    return None


def _write_keys(scope: Scope, limiter: Limiter, kept: object) -> list[Record]:
    if (keys := limiter.keys()) == kept:
        return []
    record = scope.new_record(None)
    record.arguments = codec.dumps({KEYS: keys})
    scope.write(record, STARTED)
    return [record]


def _let_children_in(scope: Scope, limiter: Limiter, written: list[Record]) -> None:
    for record in written:
        scope.note(record)
    scope.held = {**scope.held, **{demand.digest: None for _, demand in limiter.demands()}}


def _owes_a_hook(scope: Scope) -> bool:
    steps = scope.plan.steps
    owing = to_roll_back(scope.histories)
    return any(name in steps and steps[name].has_hook(action) for name, _, action in owing)


def _leave_steps_lines(scope: Scope) -> None:
    """A step that was waiting or retrying would otherwise keep a lock that an undo needs."""
    for name, step in scope.plan.steps.items():
        if step.limits and name not in scope.results:
            Limiter(scope, step).release(failed=True)
