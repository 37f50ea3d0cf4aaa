"""What decides a run's place among those that are due: its queue, its priority and its key."""

from collections.abc import Callable

from django_reactor.definition.limits import key_text
from django_reactor.definition.sources import Constant, Names, Source
from django_reactor.errors import DefinitionError

LOWEST, HIGHEST = -100, 100
_LONGEST_QUEUE = 200


def checked_priority(given: object, error: Callable[[str], Exception]) -> int:
    if isinstance(given, bool) or not isinstance(given, int) or not LOWEST <= given <= HIGHEST:
        raise error(f"priority must be a whole number from {LOWEST} to {HIGHEST}, not {given!r}.")
    return int(given)


def checked_queue(given: object, error: Callable[[str], Exception]) -> str:
    if not (isinstance(given, str) and 0 < len(given) <= _LONGEST_QUEUE and given.isprintable()):
        raise error(f"queue must be text of 1 to {_LONGEST_QUEUE} characters, not {given!r}.")
    return str(given)


def wire_fair_by(given: object, names: Names) -> Source | None:
    if given is None:
        return None
    source = names.source(given)
    if isinstance(source, Constant):
        key_text(given, "fair_by, unless it is a function or a ref(),", DefinitionError)
    names.require_inputs_only(source, "fair_by")
    return source
