"""Tells receivers, workers and waiters about what has been committed."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from django.dispatch import Signal

from django_reactor import signals
from django_reactor.definition.termination import ends_process
from django_reactor.dispatch import jobs, wakeups
from django_reactor.statuses import Kind
from django_reactor.storage import database

if TYPE_CHECKING:
    from django_reactor.models import Execution

logger = logging.getLogger("django_reactor")


def send(signal: Signal, execution: "Execution", **details: Any) -> None:
    if not signal.receivers:
        return
    about = {"run_id": execution.run_id, "reactor": execution.reactor, "execution": execution}
    try:
        signal.send_robust(type(execution), **about, **details)
    except BaseException as error:
        if ends_process(error):
            raise
        logger.exception("A signal receiver failed for run %s.", execution.run_id)


def status_changed(execution: "Execution", previous: str) -> None:
    if signals.run_status_changed.receivers and execution.kind != Kind.LANE:
        change = {"status": execution.status, "previous": previous or None}
        database.after_commit(partial(send, signals.run_status_changed, execution, **change))


def describe(reactor: str, kind: str, parent_path: str, execution_id: object) -> str:
    """What django-rq's dashboard shows for a job."""
    what = {"run": "run", "unit": f"async {parent_path}", "lane": f"fan-out {parent_path}"}[kind]
    return f"{reactor}: {what} ({execution_id})"


def now_due(execution: "Execution") -> None:
    """Enqueue a job for it, if and when the current transaction commits."""
    text = describe(execution.reactor, execution.kind, execution.parent_path, execution.id)
    database.connection().on_commit(partial(jobs.enqueue, execution.queue, [(execution.id, text)]))


def nudge(execution: "Execution") -> None:
    """Wake whoever blocks on it: a caller that owns it, or `Run.wait`."""
    database.connection().on_commit(partial(wakeups.notify, execution.queue, execution.id))
