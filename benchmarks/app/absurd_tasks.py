"""The workloads as Absurd's tasks. Each step is a checkpoint."""

from collections.abc import Awaitable, Callable
from functools import partial

from django.tasks import task
from django_absurd import aget_absurd_context, get_absurd_context

from benchmarks.workloads import awaited_outcome, outcome, slow_outcome


async def _quick_outcome(n: int) -> object:
    return outcome(n)


async def _steps(body: Callable[[int], Awaitable[object]], n: int, count: int) -> object:
    step = aget_absurd_context().step
    return [await step(f"step{place}", partial(body, n + place)) for place in range(count)][-1]


# Quick steps are async, which spares Absurd a change of thread for each checkpoint.
@task
async def one(n: int) -> object:
    return await _steps(_quick_outcome, n, 1)


@task
async def five(n: int) -> object:
    return await _steps(_quick_outcome, n, 5)


@task
async def five_awaiting(n: int) -> object:
    return await _steps(awaited_outcome, n, 5)


@task
def five_sleeping(n: int) -> object:
    step = get_absurd_context().step
    return [step(f"step{place}", partial(slow_outcome, n + place)) for place in range(5)][-1]
