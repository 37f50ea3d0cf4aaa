"""What happens to runs, each announced once. Logs, spans, metrics and the public signals listen.

These are not Django's signals themselves, since every run pays for several of them.
"""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from django.dispatch import Signal

from django_reactor import codec, signals
from django_reactor.codec.secrets.masks import Mask
from django_reactor.codec.secrets.stand_ins import exc_info, stand_in
from django_reactor.definition.outcomes import ends_process

if TYPE_CHECKING:
    from django_reactor.models import Execution

E = TypeVar("E", bound=BaseException)

logger = logging.getLogger("django_reactor")

_SECRETS_READ = "_secrets_read"
_FORESEEN = "_foreseen"
#: Calls what may block or query, where the executor's own thread must not.
sending: ContextVar[Callable[[Callable[[], object]], object]] = ContextVar(
    "sending", default=lambda send: send()
)


class Topic:
    """One kind of event. Call it to announce one. No listener's error changes the run."""

    def __init__(self, signal: Signal | None = None, *, signal_first: bool = True) -> None:
        #: `observability.listeners` decides who they are.
        self.listeners: tuple[Callable[..., object], ...] = ()
        self._signal, self._signal_first = signal or Signal(), signal_first

    def is_heard(self) -> bool:
        return bool(self.listeners or self._signal.receivers)

    def __call__(self, execution: "Execution", **details: Any) -> None:
        listeners = self.listeners
        if self._signal.receivers:
            listeners = (self._send, *listeners) if self._signal_first else (*listeners, self._send)
        for listener in listeners:
            try:
                listener(execution, **details)
            except BaseException as error:
                if ends_process(error):
                    raise
                # What failed may be a logging handler, which will fail again.
                with suppress(Exception):
                    raised = exc_info(stand_in(error, Mask(secrets_of(execution))))
                    logger.error("A listener failed for run %s.", execution.run_id, exc_info=raised)

    def _send(self, execution: "Execution", **details: Any) -> None:
        about = {"run_id": execution.run_id, "reactor": execution.reactor, "execution": execution}
        sending.get()(partial(self._signal.send_robust, type(execution), **about, **details))


class _Report(Topic):
    """Its listeners may send mail."""

    def __call__(self, execution: "Execution", **details: Any) -> None:
        sending.get()(partial(super().__call__, execution, **details))


class _Ended(Topic):
    def __call__(self, execution: "Execution", **details: Any) -> None:
        if sys.exception():  # It will be reported where the secrets are no longer being noted.
            execution.__dict__[_SECRETS_READ] = codec.secrets_read()
        super().__call__(execution)


#: A run or unit is about to be inserted, and may be given a `trace_context`.
run_prepared = Topic()
#: This thread takes a run, unit or lane.
execution_began = Topic()
#: It lets that go. Announce it within `codec.noting_secrets`.
execution_ended = _Ended()
#: `status`, `previous`. The change is committed.
status_changed = Topic(signals.run_status_changed, signal_first=False)
#: `path`, `action`, `attempt`. Steps are the hot path, so ask `is_heard` before gathering these.
step_started = Topic(signals.step_started)
#: The same, with `status`, `duration` and `failure`.
step_finished = Topic(signals.step_finished)
#: `failure`, `secrets`. A step, a hook or an element has failed for good, here and just now.
failed = _Report()
#: `error`, `mask`. An exception has escaped from a worker's executor. `error` is its stand-in.
crashed = _Report()


def secrets_of(execution: "Execution") -> list[str]:
    """Those in its inputs, and those that its executor has read from results."""
    read = execution.__dict__.get(_SECRETS_READ) or codec.secrets_read()
    return codec.secrets_in([codec.loads(execution.inputs), read])


def foreseen(error: E) -> E:
    """Mark the error of a wait that was meant to be able to run out, so that it is no bug."""
    vars(error)[_FORESEEN] = True
    return error


def is_foreseen(error: BaseException) -> bool:
    return _FORESEEN in vars(error)
