"""The two reactors that call tasks. They are registered only in a project that has the back end."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.tasks import TaskContext, TaskResult
from django.tasks.signals import task_started
from django.utils import timezone
from django.utils.json import normalize_json

from django_reactor.client.reactor import Reactor
from django_reactor.client.run import Run
from django_reactor.definition.constructs.step import step
from django_reactor.definition.context import Context
from django_reactor.definition.outcomes import ends_process
from django_reactor.offloop import off_loop
from django_reactor.storage.queueing.leases import new_lease
from django_reactor.tasks import orders, results


class Task(Reactor[Any]):
    """Calls a plain function of django.tasks."""

    task: str
    args: list[Any]
    kwargs: dict[str, Any]
    options: dict[str, Any]

    @step
    def call(self) -> Any:
        result = _running(self.context)
        task_started.send_robust(type(result.task.get_backend()), task_result=result)
        # Nobody can cancel a plain function, so that error is its own.
        with _reported(SystemExit, CancelledError):
            return normalize_json(result.task.call(*_arguments(result), **result.kwargs))

    class Meta:
        name = orders.PLAIN


class AsyncTask(Task):
    """Awaits an async function of django.tasks."""

    @step
    async def call(self) -> Any:
        result = _running(self.context)
        await task_started.asend_robust(type(result.task.get_backend()), task_result=result)
        with _reported(SystemExit):
            return normalize_json(await result.task.acall(*_arguments(result), **result.kwargs))

    class Meta:
        name = orders.ASYNC


def _running(context: Context) -> "TaskResult[..., Any]":
    if context.attempt > 1:
        return off_loop(lambda: results.of_run(Run.get(context.run_id)))
    worker = new_lease(in_caller=False)["owner"]
    return results.unfinished(
        context.run_id, context.inputs, context.started_at, [timezone.now()], worker
    )


def _arguments(result: "TaskResult[..., Any]") -> list[Any]:
    first = [TaskContext(task_result=result)] if result.task.takes_context else []
    return [*first, *result.args]


@contextmanager
def _reported(*harmless: type[BaseException]) -> Iterator[None]:
    """As in Django's own back end, whatever a task raises fails it, `sys.exit()` included."""
    try:
        yield
    except BaseException as error:
        if ends_process(error) and not isinstance(error, harmless):
            raise
        raise results.as_failure(error) from error
