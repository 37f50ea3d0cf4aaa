"""What is stored of a task when it is enqueued, and the task that this leads back to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.tasks import Task
from django.tasks.exceptions import InvalidTask
from django.utils.module_loading import import_string

from django_reactor.errors import CodeMismatch

#: Runs are stored under these.
PLAIN, ASYNC = "django_reactor.Task", "django_reactor.AsyncTask"
_OPTIONS = ("backend", "priority", "queue_name", "run_after", "takes_context")


def options_of(task: "Task[..., Any]") -> dict[str, Any]:
    try:
        is_findable = _declared(task.module_path).func is task.func
    except CodeMismatch:
        is_findable = False
    if not is_findable:
        raise InvalidTask(
            f"A worker would not find this task as {task.module_path}. Put @task on the "
            "function's own definition, above any other decorator."
        )
    return {name: getattr(task, name) for name in _OPTIONS}


def task_of(inputs: Mapping[str, Any]) -> "Task[..., Any]":
    return replace(_declared(inputs["task"]), **inputs["options"])


def _declared(path: str) -> "Task[..., Any]":
    """Only a task will do, so that a run's inputs cannot name just any function."""
    try:
        found = import_string(path)
    except ImportError as error:
        raise CodeMismatch(f"The task {path} cannot be imported. {error}") from error
    if not isinstance(found, Task):
        raise CodeMismatch(f"{path} is not a task.")
    return found
