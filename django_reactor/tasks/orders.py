"""What is stored of a task when it is enqueued, and the task that this leads back to."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from django.tasks import Task, task_backends
from django.tasks.exceptions import InvalidTask
from django.utils.module_loading import import_string

from django_reactor.errors import CodeMismatch

#: Runs are stored under these.
PLAIN, ASYNC = "django_reactor.Task", "django_reactor.AsyncTask"
_OPTIONS = ("backend", "priority", "queue_name", "run_after")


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
    """Not validated again, since a deploy may have taken its queue out of `QUEUES`."""
    declared, options = _declared(inputs["task"]), inputs["options"]
    if options["backend"] not in task_backends.settings:
        raise CodeMismatch(
            f"TASKS has no {options['backend']!r}, which {inputs['task']} was given."
        )
    task = object.__new__(type(declared))
    for name in (field.name for field in fields(declared)):
        object.__setattr__(task, name, options.get(name, getattr(declared, name)))
    return task


def _declared(path: str) -> "Task[..., Any]":
    """Only a task will do, so that a run's inputs cannot name just any function."""
    try:
        found = import_string(path)
    except ImportError as error:
        raise CodeMismatch(f"The task {path} cannot be imported. {error}") from error
    if not isinstance(found, Task):
        raise CodeMismatch(f"{path} is not a task.")
    return found
