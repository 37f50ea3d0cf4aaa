"""Reports the exceptions that nobody meant: one ERROR each, with a traceback and no secret."""

import logging
import time
from collections import OrderedDict
from collections.abc import Sequence
from traceback import walk_tb

from django_reactor import events, notifiers
from django_reactor.codec.secrets.masks import Mask
from django_reactor.codec.secrets.stand_ins import stand_in
from django_reactor.definition import backtrace, paths
from django_reactor.definition.outcomes import Failure
from django_reactor.models import Execution
from django_reactor.observability import logs, sentry
from django_reactor.storage.db import database

#: A map that is still failing after this many seconds says so again.
_REMEMBERED_FOR = 3600
_MOST_REMEMBERED = 4096

_seen_at: OrderedDict[str, float] = OrderedDict()


def failed(execution: Execution, failure: Failure, secrets: Sequence[str]) -> None:
    error = failure.exception
    if error is None or _is_an_outcome(error):
        return
    event = f"{failure.path or 'the run'} raised {type(error).__name__}"
    if place := _place_in_a_map(execution, failure.path):
        if not _is_first(execution, f"{place} {_fingerprint(error)}"):
            return
        event += ". Repeats in other elements are not reported"
    mask = Mask(secrets)
    _report(execution, event, stand_in(error, mask, is_a_steps=True), mask, path=failure.path)


def crashed(execution: Execution, error: BaseException, mask: Mask) -> None:
    _report(execution, f"its job crashed with {type(error).__name__}", error, mask)


def _report(
    execution: Execution, event: str, error: BaseException, mask: Mask, **about: str
) -> None:
    tags = {"run_id": str(execution.run_id), "reactor": execution.reactor, **about}
    with sentry.capturing(error, mask, tags):
        logs.log(logging.ERROR, event, execution, error, **about)


def _is_an_outcome(error: BaseException) -> bool:
    """A step chose it, or a wait that was meant to be able to run out did."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_an_outcome, error.exceptions))
    return isinstance(error, Failure) or events.is_foreseen(error)


def _place_in_a_map(execution: Execution, path: str) -> str | None:
    """The same for every element of a map, and for the async units that they start."""
    step = paths.without_indexes(path)
    if execution.parent_element_id and execution.run_id == execution.id:
        return f"{execution.parent_id} {paths.without_indexes(execution.parent_path)} {step}"
    return f"{execution.run_id} {step}" if step != path else None


def _is_first(execution: Execution, subject: str) -> bool:
    """So that a bug in 10,000 elements is not 10,000 reports, from this worker or any other."""
    now = time.monotonic()
    # One call decides among threads. A lock could be left held by a fork.
    seen_at = _seen_at.setdefault(subject, now)
    if seen_at is not now and now - seen_at < _REMEMBERED_FOR:
        return False
    _seen_at[subject] = now
    if len(_seen_at) > _MOST_REMEMBERED:
        _seen_at.popitem(last=False)
    alone = execution.in_caller or database.connection().in_atomic_block
    return alone or not notifiers.for_queue(execution.queue).is_repeat(subject, _REMEMBERED_FOR)


def _fingerprint(error: BaseException) -> str:
    """Tells bugs apart by their classes and lines. Their texts would differ with each item."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if not backtrace.is_ours(frame.f_code.co_filename)
    ]
    classes = sorted({type(link).__qualname__ for link in backtrace.chain(error)})
    return str([classes, lines[:1], lines[-1:]])
