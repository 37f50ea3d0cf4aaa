"""Who listens to which event.

Steps are the hot path, so their events have a listener only while its output goes somewhere.
That is looked at again whenever a process takes up a run, since logging and OpenTelemetry are
often configured after Django's start-up.
"""

import logging
import sys
from types import ModuleType

from django_reactor import events
from django_reactor.models import Execution
from django_reactor.observability import bugs, logs, sentry


def connect() -> None:
    events.run_prepared.listeners = (_run_prepared,)
    events.execution_began.listeners = (_execution_began,)
    events.execution_ended.listeners = (_execution_ended,)
    events.status_changed.listeners = (_status_changed,)
    events.failed.listeners = (bugs.failed,)
    events.crashed.listeners = (bugs.crashed,)


def _run_prepared(run: Execution) -> None:
    if tracing := _tracing():
        tracing.run_prepared(run)


def _execution_began(execution: Execution) -> None:
    tracing, metrics, logged = _tracing(), _metrics(), logs.logger.isEnabledFor
    of_starts = (logged(logging.DEBUG) and logs, tracing)
    of_finishes = (logged(logging.INFO) and logs, metrics, tracing)
    events.step_started.listeners = tuple(x.step_started for x in of_starts if x)
    events.step_finished.listeners = tuple(x.step_finished for x in of_finishes if x)
    if not execution.in_caller:
        sentry.set_apart(execution)
    if tracing:
        tracing.execution_began(execution)


def _execution_ended(execution: Execution) -> None:
    if tracing := _tracing():
        tracing.execution_ended(execution)
    sentry.rejoin(execution)


def _status_changed(run: Execution, status: str, previous: str | None) -> None:
    logs.status_changed(run, status)
    if metrics := _metrics():
        metrics.status_changed(run, status)


def _tracing() -> ModuleType | None:
    if not _has_provider("opentelemetry.trace", "get_tracer_provider"):
        return None
    from django_reactor.observability import tracing

    return tracing


def _metrics() -> ModuleType | None:
    if not _has_provider("opentelemetry.metrics", "get_meter_provider"):
        return None
    from django_reactor.observability import metrics

    return metrics


def _has_provider(api: str, getter: str) -> bool:
    # A project that has set a provider has imported the API, whose own providers do nothing.
    get_provider = getattr(sys.modules.get(api), getter, None)
    return get_provider is not None and not type(get_provider()).__module__.startswith(api)
