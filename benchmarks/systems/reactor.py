import sys
import tempfile
import time

import django
from django.core.management import call_command

from benchmarks.gauges import peak_megabytes, working_child
from benchmarks.workloads import (
    WORKLOADS,
    Sample,
    check,
    idle_latency,
    outcome,
    report,
    timed,
    workers,
)

django.setup()

from benchmarks.app.reactors import side_by_side as reactors  # noqa: E402
from benchmarks.app.reactors.in_flight import LongWait  # noqa: E402
from django_reactor import Reactor  # noqa: E402
from django_reactor.conf import config  # noqa: E402
from django_reactor.models import StepRecord  # noqa: E402


def caller(count: int) -> float:
    def work() -> None:
        for n in range(count):
            check(reactors.Five(n=n).run().value, outcome(n + 4))

    return count / timed(work)


def rollback(count: int) -> float:
    def work() -> None:
        for n in range(count):
            check(reactors.FailsAtTheFifth(n=n).run().status, "failed")

    reactors.undone.clear()
    seconds = timed(work)
    check(len(reactors.undone), 4 * count)
    return count / seconds


def inline_map(size: int) -> float:
    reactors.undone.clear()
    seconds = timed(lambda: reactors.InlineMap(size=size).run().undo())
    check(reactors.undone, [outcome(n) for n in reversed(range(size))])
    return 2 * size / seconds


def _start_and_drain(reactor: type[Reactor], count: int) -> float:
    def work() -> None:
        for n, run in enumerate([reactor(n=n).start() for n in range(count)]):
            check(run.wait().value, outcome(n + 4))

    return count / timed(work)


def drained(count: int) -> float:
    return _start_and_drain(reactors.Five, count)


drained_far = drained


def waiting_async(count: int) -> float:
    return _start_and_drain(reactors.FiveAwaiting, count)


def waiting_plain(count: int) -> float:
    return _start_and_drain(reactors.FiveSleeping, count)


def in_flight(count: int) -> Sample:
    seconds = 1.5 * config().lease
    with (
        tempfile.NamedTemporaryFile("r") as tally,
        workers(worker_command("in_flight"), 1, "ready") as [worker],
    ):
        runs = [LongWait(n=n, seconds=seconds, tally=tally.name).start() for n in range(count)]
        spans = [run.wait(timeout=4 * seconds).value for run in runs]
        check(sorted(map(int, tally)), list(range(count)))
        # The rescue of a lost lease would have recorded an interrupted attempt.
        check(StepRecord.objects.count(), count)
        first_end = min(span["ended"] for span in spans)
        check(sum(span["began"] < first_end for span in spans), count)
        return {
            "MB": peak_megabytes(working_child(worker.pid)),
            "MB in its supervisor": peak_megabytes(worker.pid),
        }


def latency(count: int) -> float:
    return idle_latency(
        lambda n: check(reactors.Five(n=n).start().wait().value, outcome(n + 4)), count
    )


def latency_of_one_step(count: int) -> float:
    return idle_latency(
        lambda n: check(reactors.Element(n=n).start().wait().value, outcome(n)), count
    )


def fan_out(size: int) -> float:
    expected = [outcome(n) for n in range(size)]
    return size / timed(
        lambda: check(list(reactors.FanOut(size=size).start().wait().value), expected)
    )


def small_fan_out(count: int) -> float:
    return idle_latency(lambda _: fan_out(5), count)


def fan_out_undone(size: int) -> float:
    """Against the same run going forward, since the machine drifts by more than they differ."""
    began = time.perf_counter()
    run = reactors.FanOut(size=size).start().wait()
    check(len(list(run.value)), size)
    forward = time.perf_counter() - began
    back = timed(lambda: run.undo(background=True).wait())
    check(run.execution.elements.filter(status="undone").count(), size)
    return 100 * forward / back


def worker_command(name: str) -> list[str]:
    workload = WORKLOADS[name]
    concurrency = ["--concurrency", str(workload.concurrency)] if workload.concurrency else []
    return ["-m", "benchmarks.app.worker", "--threads", str(workload.threads), *concurrency]


if __name__ == "__main__":
    call_command("migrate", run_syncdb=True, verbosity=0)
    report(sys.modules[__name__], worker_command, "ready")
