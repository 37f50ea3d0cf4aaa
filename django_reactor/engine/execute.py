"""The engine's two doors: execute a leased execution on a worker, or in its caller."""

import threading
from typing import TYPE_CHECKING

from django_reactor.definition.outcomes import Failure
from django_reactor.definition.plan import Plan
from django_reactor.engine import nodes
from django_reactor.engine.bodies import runner
from django_reactor.engine.executors.lane import LaneExecutor
from django_reactor.engine.executors.run import RunExecutor
from django_reactor.engine.runtime import CallerRuntime, WorkerRuntime
from django_reactor.statuses import Kind

if TYPE_CHECKING:
    from django_reactor.models import Execution

nodes.load()


def execute_on_worker(execution: "Execution", stopping: threading.Event) -> None:
    """Until it ends or parks. Once `stopping` is set, it is handed back between two steps."""
    execute_with(execution, WorkerRuntime(stopping))


def execute_with(execution: "Execution", runtime: WorkerRuntime) -> None:
    executor = LaneExecutor if execution.kind == Kind.LANE else RunExecutor
    executor(execution, runtime).execute()


def execute_in_caller(run: "Execution", plan: Plan | None = None) -> Failure | None:
    """Returns the failure that it met, with its exception."""
    executor = RunExecutor(run, CallerRuntime(runner.cancellation.get()), plan)
    executor.execute()
    if not run.token:
        return executor.failure
    # It was rescued, so what this process believed about it is not the truth.
    run.refresh_from_db()
    return None
