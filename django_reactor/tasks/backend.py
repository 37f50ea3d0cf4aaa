"""What `django.tasks` calls."""

from collections.abc import Mapping, Sequence
from inspect import iscoroutinefunction
from typing import Any, ParamSpec, TypeVar, cast

from django.apps import apps
from django.core import checks
from django.tasks import Task, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils.json import normalize_json

from django_reactor.client.run import Run
from django_reactor.errors import CodeMismatch, InputError, RunNotFound
from django_reactor.storage.db import clock
from django_reactor.tasks import finishing, orders, reactors, results

P = ParamSpec("P")
R = TypeVar("R")


class Backend(BaseTaskBackend):
    supports_defer = supports_async_task = supports_get_result = supports_priority = True
    #: Tells this class and its subclasses from other back ends.
    starts_runs = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        finishing.listen()

    def enqueue(
        self, task: "Task[P, R]", args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "TaskResult[P, R]":
        """It joins the caller's transaction, as `start()` does."""
        self.validate_task(task)
        inputs = {
            "task": task.module_path,
            "args": normalize_json(args),
            "kwargs": normalize_json(kwargs),
            "options": orders.options_of(task) | {"backend": self.alias},
        }
        reactor = reactors.AsyncTask if iscoroutinefunction(task.func) else reactors.Task
        delay = max(task.run_after.timestamp() - clock.now(), 0) if task.run_after else 0
        try:
            bound = reactor.parse(inputs)
            run = bound.start(delay=delay, priority=int(task.priority), queue=task.queue_name)
        except InputError as error:
            raise InvalidTask(str(error)) from error
        result = results.unfinished(run.id, inputs, run._row.created_at)
        task_enqueued.send(type(self), task_result=result)
        return cast("TaskResult[P, R]", result)

    def get_result(self, result_id: str) -> "TaskResult[..., Any]":
        try:
            run = Run.get(result_id)
            is_a_task = run.reactor in (orders.PLAIN, orders.ASYNC)
            if is_a_task and run.inputs["options"]["backend"] == self.alias:
                return results.of_run(run)
        except (RunNotFound, CodeMismatch) as error:
            raise TaskResultDoesNotExist(result_id) from error
        raise TaskResultDoesNotExist(result_id)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        if apps.is_installed("django_reactor"):
            return []
        text = f"TASKS[{self.alias!r}] keeps its tasks in the tables of django_reactor."
        hint = "Add 'django_reactor' to INSTALLED_APPS, and migrate."
        return [checks.Error(text, hint, id="django_reactor.E009")]
