"""Tells the exceptions that end a process from those that fail a step."""

import sys
from asyncio import CancelledError

from django_reactor.conf import config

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
