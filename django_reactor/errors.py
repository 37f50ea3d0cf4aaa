"""The errors that django_reactor raises. `Failure`, a step's outcome, has its own module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Self


class ReactorError(Exception):
    """The base of every error of this package."""


class DefinitionError(ReactorError):
    """A mistake in a reactor's class."""


class DependencyError(DefinitionError):
    """Steps that need each other."""

    def __init__(self, message: str, cycle: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.cycle = list(cycle)


class InputError(ReactorError, ValueError):
    """Bad inputs or a bad payload. `errors` maps each field to its messages."""

    def __init__(self, errors: Mapping[str, Sequence[str]], subject: str = "input") -> None:
        super().__init__(errors, subject)
        self.errors = {field: list(messages) for field, messages in errors.items()}
        self.subject = subject

    @classmethod
    def about(cls, argument: str) -> Callable[[str], Self]:
        """Makes the error for one argument of a call from a message."""
        return lambda message: cls({argument: [message]}, argument)

    def __str__(self) -> str:
        problems = (f"{field}: {' '.join(messages)}" for field, messages in self.errors.items())
        return f"Bad {self.subject}. {'; '.join(problems)}"


class InsideTransaction(ReactorError):
    """Steps would run, or the caller would wait, inside a transaction."""


class InvalidState(ReactorError):
    """The run's state does not allow what was asked. Nothing was changed."""


class AlreadyResumed(InvalidState):
    """The interrupt has had its payload."""


class RunNotFound(ReactorError, LookupError):
    """No run has that id, or waits for that correlation id."""


class KeyConflict(ReactorError):
    """The key was used before, with other inputs."""


class WaitTimeout(ReactorError, TimeoutError):
    """`wait()` ran out of time. The run carries on."""


class LimitTimeout(ReactorError, TimeoutError):
    """A limit did not come free within its wait."""


class DeadlineExceeded(ReactorError, TimeoutError):
    """The deadline of a run or of a construct has passed."""


class UnstorableValue(ReactorError):
    """A value is too large, too deep, holds itself or has a type that cannot be stored."""


class MissingRow(ReactorError):
    """A stored value refers to a model instance that has been deleted."""


class CodeMismatch(ReactorError):
    """This process lacks something that a stored run needs: a reactor, a step, a class or a key."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest name or else lists the names."""
    names = list(known)
    if nearest := get_close_matches(name, names, n=1):
        return f" Did you mean {nearest[0]!r}?"
    if not names:
        return ""
    return f" Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
