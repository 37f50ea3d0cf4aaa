"""What is measured side by side, and how a system's process reports it."""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.gauges import with_peak_connections
from devtools.processes import Process

STEP_WAIT = 0.2
DURABLE_PEERS = ("absurd", "dbos")
PEERS = (*DURABLE_PEERS, "celery")

#: Figures by their unit. The workload's own unit is always there.
Sample = dict[str, float]


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    size: int
    peers: tuple[str, ...]
    #: How many worker processes it needs, and threads in each of ours.
    workers: int = 0
    threads: int = 1
    #: Runs in flight in each of our workers, if not the default.
    concurrency: int | None = None
    #: Seconds added to each round trip to the database.
    distance: float = 0
    #: Threads that share the starts and the waits, since one alone would set the pace.
    callers: int = 1
    counts_connections: bool = False
    #: False for what does not drift with the machine: it gets one sample and no warm-up.
    repeats: bool = True
    #: For the peers that would take more than half a minute over `size`.
    smaller_sizes: dict[str, int] = field(default_factory=dict)


WORKLOADS = {
    "caller": Workload("five steps in the caller", "runs/s", 1000, ("dbos",)),
    "rollback": Workload("four steps, a failure, four undos", "runs/s", 250, ("dbos",)),
    "inline_map": Workload("inline map of 10,000, then undone", "steps/s", 10_000, ("dbos",)),
    "drained": Workload("1,000 five-step runs started and drained", "runs/s", 1000, PEERS, 2),
    "drained_far": Workload(
        "1,000 five-step runs started and drained, with the database 2 ms away",
        "runs/s",
        1000,
        DURABLE_PEERS,
        workers=2,
        distance=0.002,
        callers=8,
    ),
    "latency": Workload("one five-step run, start to wait()", "ms", 60, PEERS, 2),
    "latency_of_one_step": Workload("one one-step run, start to wait()", "ms", 60, PEERS, 2),
    "fan_out": Workload("fan-out of 10,000", "elements/s", 10_000, ("dbos", "celery"), 2),
    "small_fan_out": Workload(
        "one fan-out of five, start to wait()", "ms", 40, ("dbos", "celery"), 2
    ),
    "fan_out_undone": Workload("rollback of a fan-out of 10,000", "% of its rate", 10_000, (), 2),
    "waiting_async": Workload(
        "4,000 runs of five async steps of 200 ms",
        "runs/s",
        4000,
        PEERS,
        workers=2,
        concurrency=1000,
        counts_connections=True,
        smaller_sizes={"dbos": 3000, "celery": 3000},
    ),
    "waiting_plain": Workload(
        "4,000 runs of five plain steps of 200 ms",
        "runs/s",
        4000,
        PEERS,
        workers=2,
        threads=500,
        concurrency=500,
        counts_connections=True,
        smaller_sizes={"dbos": 3000, "celery": 3000},
    ),
    # It starts its own worker, to read its memory.
    "in_flight": Workload(
        "10,000 runs in flight in one process", "MB", 10_000, (), concurrency=10_000, repeats=False
    ),
}


def outcome(number: int) -> dict[str, object]:
    """What every step returns."""
    return {"n": number, "ok": True}


def slow_outcome(number: int) -> dict[str, object]:
    time.sleep(STEP_WAIT)
    return outcome(number)


async def awaited_outcome(number: int) -> dict[str, object]:
    await asyncio.sleep(STEP_WAIT)
    return outcome(number)


def check(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"Expected {expected!r:.200}, but got {actual!r:.200}.")


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def idle_latency(one_run: Callable[[int], object], count: int) -> float:
    """The median in milliseconds, with a pause before each run so that the workers are idle."""
    times = []
    for number in range(count):
        # Of uneven length, so as not to fall into step with a system that polls.
        time.sleep(0.02 + number % 7 * 0.003)
        times.append(timed(lambda: one_run(number)))  # noqa: B023
    return statistics.median(times) * 1000


@contextmanager
def workers(command: Sequence[str], count: int, ready: str) -> Iterator[list[Process]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        processes = []
        for number in range(count):
            arguments = [part.replace("{number}", str(number)) for part in command]
            processes.append(Process([sys.executable, *arguments], Path(folder, str(number))))
            running.callback(processes[-1].close)
        for process in processes:
            while ready not in process.output:
                if not process.running:
                    raise RuntimeError(f"A worker did not start:\n{process.output}")
                time.sleep(0.05)
        yield processes


def _sample(workload: Workload, measure: Callable[[], float | Sample]) -> Sample:
    if workload.counts_connections:
        figure, connections = with_peak_connections(measure)
        return {workload.unit: figure, "connections": connections}
    figures = measure()
    return figures if isinstance(figures, dict) else {workload.unit: figures}


def _shared(threads: Executor, count: int, rate: Callable[[int], float], size: int) -> float:
    share = size // count
    return count * share / timed(lambda: list(threads.map(rate, [share] * count)))


def report(module: object, worker_command: Callable[[str], Sequence[str]], ready: str) -> None:
    """Run the workload named on the command line, after a warm-up, and print its samples."""
    name, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    workload, measure = WORKLOADS[name], getattr(module, name)
    if workload.callers > 1:
        measure = partial(_shared, ThreadPoolExecutor(workload.callers), workload.callers, measure)
    with workers(worker_command(name), workload.workers, ready):
        if workload.repeats:
            measure(max(size // 20, min(2 * workload.threads, size), 10))
        samples = [_sample(workload, lambda: measure(size)) for _ in range(count)]
        print(json.dumps(samples), flush=True)
    # Some peers take many seconds to stop their threads.
    os._exit(0)
