"""What is measured side by side, and how a system's process reports it."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from devtools.processes import Process

STEP_IO = 0.05


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    size: int
    peers: tuple[str, ...]
    #: How many worker processes it needs, and threads in each of ours.
    workers: int = 0
    threads: int = 1


WORKLOADS = {
    "caller": Workload("five steps in the caller", "runs/s", 1000, ("dbos",)),
    "rollback": Workload("four steps, a failure, four undos", "runs/s", 250, ("dbos",)),
    "inline_map": Workload("inline map of 10,000, then undone", "steps/s", 10_000, ("dbos",)),
    "drained": Workload(
        "1,000 five-step runs started and drained", "runs/s", 1000, ("dbos", "celery"), 2
    ),
    "latency": Workload("one five-step run, start to wait()", "ms", 60, ("dbos", "celery"), 2),
    "latency_of_one_step": Workload(
        "one one-step run, start to wait()", "ms", 60, ("dbos", "celery"), 2
    ),
    "fan_out": Workload("fan-out of 10,000", "elements/s", 10_000, ("dbos", "celery"), 2),
    "small_fan_out": Workload(
        "one fan-out of five, start to wait()", "ms", 40, ("dbos", "celery"), 2
    ),
    "fan_out_undone": Workload("rollback of a fan-out of 10,000", "% of its rate", 10_000, (), 2),
    "waiting_on_io": Workload("five steps of 50 ms I/O, 64 threads", "runs/s", 1536, (), 2, 32),
}


def outcome(number: int) -> dict[str, object]:
    """What every step returns."""
    return {"n": number, "ok": True}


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


def report(module: object, worker_command: Callable[[Workload], Sequence[str]], ready: str) -> None:
    """Run the workload named on the command line, after a warm-up, and print its samples."""
    name, samples = sys.argv[1], int(sys.argv[2])
    workload, measure = WORKLOADS[name], getattr(module, name)
    with workers(worker_command(workload), workload.workers, ready):
        measure(max(workload.size // 20, 2 * workload.threads, 10))
        print(json.dumps([measure(workload.size) for _ in range(samples)]), flush=True)
    # Some peers take many seconds to stop their threads.
    os._exit(0)
