"""Rolls back the parts of a finished run that were asked for, and nothing around them."""

from functools import partial

from django_reactor.definition import paths
from django_reactor.engine.limits import reactor_limits
from django_reactor.engine.node import ParentNode, of_record
from django_reactor.engine.scope import Scope
from django_reactor.state import parts
from django_reactor.state.answers import DONE, Answer, Wait
from django_reactor.state.history import COMPLETED
from django_reactor.storage.limits import holds
from django_reactor.storage.maps import maps


def roll_back(scope: Scope) -> Answer:
    journal, round_ = scope.journal, scope.executor.execution.round
    for part in parts.open_in(scope.history(parts.PENDING).records, round_):
        answer = _within(scope, part.path)
        if isinstance(answer, Wait):
            return answer
        if answer is DONE and scope.executor.execution.has_holds:
            journal.defer(partial(holds.free_periods_within, journal.run_id, part.path))
        scope.record(parts.receipt(round_), COMPLETED)
        journal.flush()  # The next part may be within this one, and reads its elements.
    return DONE


def _within(scope: Scope, path: str) -> Answer:
    """Each reactor on the way takes its own locks, as it does for a whole undo."""
    return reactor_limits.around_rollback(scope, partial(_descend, path=path))


def _descend(scope: Scope, path: str) -> Answer:
    place, _, rest = path.partition(".")
    name, index = paths.top_step(place), paths.element_index(place)
    history = scope.histories.get(name)
    if history is None or not (action := history.outstanding):
        return DONE
    node = of_record(scope.plan, name, history)
    if not isinstance(node, ParentNode) or (index is None and not rest):
        # If a deploy has changed its kind, that is reported as it would be for the whole.
        return node.reverse(scope, action)
    if index is not None and not maps.is_owing(scope.journal.run_id, scope.prefix + place):
        return DONE
    if rest:
        return _within(node.child_scope(scope, index), rest)
    return node.roll_back_child(scope, index)
