"""A run as a `TaskResult`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from traceback import format_exception
from typing import Any
from uuid import UUID

from django.tasks import TaskResult, TaskResultStatus
from django.tasks.base import TaskError

from django_reactor import errors
from django_reactor.client.run import Run
from django_reactor.codec.failures import readable
from django_reactor.definition.outcomes import Failure
from django_reactor.statuses import AT_REST, Status
from django_reactor.tasks import orders

#: A run keeps only its latest worker.
_EARLIER_WORKER = "unknown"


def unfinished(
    run_id: UUID,
    inputs: Mapping[str, Any],
    enqueued_at: datetime,
    starts: Sequence[datetime] = (),
    worker: str = "",
) -> "TaskResult[..., Any]":
    task = orders.task_of(inputs)
    return TaskResult(
        task=task,
        id=str(run_id),
        status=TaskResultStatus.RUNNING if starts else TaskResultStatus.READY,
        enqueued_at=enqueued_at,
        started_at=starts[0] if starts else None,
        last_attempted_at=starts[-1] if starts else None,
        finished_at=None,
        args=inputs["args"],
        kwargs=inputs["kwargs"],
        backend=task.backend,
        errors=[],
        worker_ids=[*(_EARLIER_WORKER for _ in starts[1:]), worker] if starts else [],
    )


def of_run(run: Run) -> "TaskResult[..., Any]":
    row = run.execution
    starts = [attempt.started_at for attempt in run.trace]
    result = unfinished(run.id, run.inputs, row.created_at, starts, row.owner)
    if run.status in AT_REST:
        ends = (*(attempt.finished_at for attempt in run.trace[-1:]), row.finished_at)
        _set(result, finished_at=next(filter(None, ends), row.created_at))
    if run.succeeded:
        _set(result, status=TaskResultStatus.SUCCESSFUL, _return_value=run.value)
    elif run.status in (Status.HALTED, Status.UNDONE) and run.results:
        # The function has returned, and no hook could take its work back.
        [value] = run.results.values()
        _set(result, status=TaskResultStatus.SUCCESSFUL, _return_value=value)
    elif run.status in AT_REST:
        _set(result, status=TaskResultStatus.FAILED, errors=[_error_of(run)])
    elif not row.token:
        _set(result, status=TaskResultStatus.READY)
    return result


def as_failure(error: BaseException) -> Failure:
    """A `Failure` keeps only a class's bare name, and a `TaskError` needs its path."""
    kind = type(error)
    data = {"exception_class_path": _path_of(kind), "traceback": "".join(format_exception(error))}
    failure = Failure(readable(error) or kind.__name__, retry=False, data=data)
    # One that names a reactor keeps these two when it is captured.
    failure.reactor, failure.exception_class = orders.PLAIN, kind.__name__
    failure.deliberate = False
    return failure


def _error_of(run: Run) -> TaskError:
    failure = run.failure
    if failure and isinstance(failure.data, dict):
        return TaskError(**failure.data)
    # The engine ended it, or a person did.
    kind = getattr(errors, failure.exception_class if failure else "", errors.ReactorError)
    why = failure.reason if failure else run.reason
    return TaskError(
        exception_class_path=_path_of(kind),
        traceback=f"{_path_of(kind)}: Its run is {run.status}. {why}".rstrip() + "\n",
    )


def _path_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _set(result: "TaskResult[..., Any]", **fields: object) -> None:
    """It is frozen, and this is how Django's own back ends fill it in."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)
