"""Sends `task_finished` once the outcome is committed, so that a receiver can read it back."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from django.tasks import TaskResultStatus
from django.tasks.signals import task_finished

from django_reactor import events
from django_reactor.client.run import Run
from django_reactor.definition.outcomes import Failure
from django_reactor.errors import CodeMismatch
from django_reactor.statuses import AT_REST
from django_reactor.tasks import orders, results

if TYPE_CHECKING:
    from django_reactor.models import Execution

_NAMES = (orders.PLAIN, orders.ASYNC)
_RAISED = "_raised_by_task"


def listen() -> None:
    """Not through `run_status_changed`, for whose receivers every other run would pay too."""
    for topic, listener in ((events.failed, _failed), (events.status_changed, _status_changed)):
        if listener not in topic.listeners:
            topic.listeners = (*topic.listeners, listener)


def _failed(execution: "Execution", failure: Failure, **details: object) -> None:
    if execution.reactor in _NAMES and failure.exception:
        vars(execution)[_RAISED] = failure.exception.__cause__ or failure.exception


def _status_changed(execution: "Execution", status: str, previous: str | None) -> None:
    if execution.reactor in _NAMES and status in AT_REST and previous not in AT_REST:
        events.sending.get()(partial(_send, execution))


def _send(execution: "Execution") -> None:
    with suppress(CodeMismatch):  # With no task there is no result to tell of.
        run = Run.get(execution.id)
        if run.execution.value and not run.succeeded:
            return  # It was undone after it had completed, which was told then.
        result = results.of_run(run)
        send = partial(task_finished.send_robust, type(result.task.get_backend()))
        raised = vars(execution).pop(_RAISED, None)
        if raised is None or result.status != TaskResultStatus.FAILED:
            send(task_result=result)
            return
        try:
            raise raised
        except BaseException:  # Django's receiver logs the exception that is being handled.
            send(task_result=result)
