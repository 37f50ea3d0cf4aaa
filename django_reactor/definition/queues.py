"""The queues that the project's code and settings name."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import django
from django.conf import settings
from django.utils.module_loading import import_string

from django_reactor.conf import config
from django_reactor.definition.registry import all_plans


def declared_queues() -> list[str]:
    # Ours have no queue of their own.
    plans = [x for x in all_plans() if not x.reactor.__module__.startswith("django_reactor.")]
    return sorted({*(plan.meta.queue or config().queue for plan in plans), *task_queues()})


def task_queues() -> dict[str, str]:
    """Each with the alias in `TASKS` that has it. For a back end that takes any, the default."""
    return {
        queue: alias
        for alias, options in _task_backends()
        for queue in options.get("QUEUES") or ["default"]
    }


def _task_backends() -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that are ours."""
    for alias, options in getattr(settings, "TASKS", {}).items() if django.VERSION >= (6,) else ():
        with suppress(ImportError, KeyError):  # Django reports these.
            if getattr(import_string(options["BACKEND"]), "starts_runs", False):
                yield alias, options
