"""How a body may end, other than with a plain value."""

import sys
from asyncio import CancelledError
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django_reactor.conf import config
from django_reactor.definition.backtrace import Frame
from django_reactor.definition.durations import Duration, optional_seconds, seconds, time_left
from django_reactor.errors import InputError, ReactorError


@dataclass(frozen=True, slots=True)
class Skipped:
    """The step had nothing to do, so it is never undone. Later steps get `value`."""

    value: Any = None


class Halt(Exception):
    """Raise or return this to end the whole run here and keep its work."""

    reason: str = ""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason


class Snooze(Exception):
    """Raise or return this to have the body called again after a duration, or at a `datetime`."""

    def __init__(self, when: Duration | datetime, /) -> None:
        super().__init__(when)
        self.when: float | datetime = (
            when
            if isinstance(when, datetime)
            else seconds(
                time_left(when), "A snooze that is no datetime", InputError.about("snooze")
            )
        )


@dataclass(frozen=True, slots=True)
class RollbackFailure:
    """A hook that failed. It stays outstanding, and the next `undo()` tries it again."""

    step: str
    path: str
    index: int | None
    action: str
    reason: str


class Failure(ReactorError):
    """Raise or return this to fail a step. The engine hands back one with the rest filled in."""

    # Defaults on the class serve a subclass whose constructor does not call this one.
    reason: str = ""
    retry: bool = True
    retry_after: float | None = None
    data: Any = None
    reactor: str = ""
    #: The top-level step, if one was running.
    step: str | None = None
    #: Down to the step that failed, as in `labels[2].print`.
    path: str = ""
    index: int | None = None
    exception_class: str = "Failure"
    #: The original, in the process that raised it.
    exception: BaseException | None = None
    #: Whether a step chose the reason, so that it may be shown to whoever started the run.
    deliberate: bool = True
    frames_omitted: int = 0

    def __init__(
        self,
        reason: str,
        retry: bool = True,
        retry_after: Duration | None = None,
        data: Any = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.retry = retry
        self.retry_after = optional_seconds(time_left(retry_after), "retry_after")
        self.data = data
        self.backtrace: list[Frame] = []
        self.rollback_failures: list[RollbackFailure] = []

    def __str__(self) -> str:
        if not self.reactor:
            return str(self.reason)
        place = f" at {self.path}" if self.path else ""
        cause = "" if self.deliberate else f"{self.exception_class}: "
        return f"{self.reactor} failed{place}: {cause}{self.reason}"


_ALWAYS = (KeyboardInterrupt, SystemExit, MemoryError, CancelledError)

# Looked up only where the project has loaded them: an exception cannot come from elsewhere.
_WHERE_LOADED = {
    "rq.timeouts": ("BaseTimeoutException",),
    "rq.exceptions": ("ShutDownImminentException", "StopRequested"),
    "gevent.timeout": ("Timeout",),
    "greenlet": ("GreenletExit",),
    "celery.exceptions": ("SoftTimeLimitExceeded", "TimeLimitExceeded", "Terminated"),
}


def ends_process(error: BaseException) -> bool:
    """Whether `error` must propagate unchanged, with no rollback in this process."""
    loaded = (
        getattr(sys.modules.get(module), name, ())
        for module, names in _WHERE_LOADED.items()
        for name in names
    )
    if isinstance(error, (*_ALWAYS, *loaded, *config().termination_exceptions)):
        return True
    return isinstance(error, BaseExceptionGroup) and any(map(ends_process, error.exceptions))
