"""Finds what a user's code really raised, among the exceptions that Python wraps it in."""

import contextlib
from traceback import walk_tb

from django_reactor.definition.outcomes import Failure, Halt
from django_reactor.definition.retry import Retry
from django_reactor.storage.journal.unwinding import Unwind


class Raised(Unwind):
    """Carries a body's own error past whatever would mistake it for the engine's."""

    def __init__(self, error: BaseException, *, final: bool = False) -> None:
        self.error, self.final = error, final


def unmasked(error: BaseException) -> BaseException:
    """`@contextmanager` sets `__traceback__`, and a frozen exception answers with another."""
    while isinstance(error, AttributeError | TypeError) and error.__context__:
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]
        setters = [x for x in frames if x.f_code.co_name != "__setattr__"][-1:]
        if frames[-1:] == setters or not all(x.f_globals is vars(contextlib) for x in setters):
            break
        error = error.__context__
    return error


def leaves(error: BaseException) -> list[BaseException]:
    error = unmasked(error)
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    found = [leaf for member in error.exceptions for leaf in leaves(member)]
    # A failure beats a halt.
    return [leaf for leaf in found if not isinstance(leaf, Halt)] or found


def decisive(error: BaseException) -> BaseException:
    """What the outcome is told by: of a group, the member that speaks for it, if one does."""
    found = leaves(error)
    failures = [leaf for leaf in found if isinstance(leaf, Failure)]
    if failures:
        return min(failures, key=lambda failure: bool(failure.retry))
    return found[0] if len({type(leaf) for leaf in found}) == 1 else unmasked(error)


def delay_after(retry: Retry, error: BaseException, failures: int) -> float | None:
    """A group is tried again only if each of its members would be."""
    delays = [retry.delay_after(leaf, failures) for leaf in leaves(error)]
    if None not in delays:
        return max(filter(None, delays), default=0)
    is_final = isinstance(chosen := decisive(error), Failure) and not chosen.retry
    is_group = isinstance(error, BaseExceptionGroup)
    return retry.delay_after(error, failures) if is_group and not is_final else None
