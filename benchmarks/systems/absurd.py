import json
import sys
import time

import django
from django.core.management import call_command

from benchmarks.workloads import check, idle_latency, outcome, report, timed

django.setup()

from django.tasks import Task, TaskResult  # noqa: E402
from django_absurd.queues import get_absurd_client  # noqa: E402

from benchmarks.app import absurd_tasks as tasks  # noqa: E402

#: The best concurrency, batch size and poll interval that were found for each workload.
TUNING = {
    "drained": (200, 200, 0.25),
    "drained_far": (1, 64, 0.05),
    "latency": (1, 1, 0.001),
    "latency_of_one_step": (1, 1, 0.001),
    "waiting_async": (1000, 1000, 0.05),
    "waiting_plain": (500, 500, 0.05),
}


def _value(result: TaskResult, polling: float) -> object:
    """Absurd's own client reads a result in one query, where `result.refresh()` takes three."""
    client, task_id = get_absurd_client(), result.id.rpartition(":")[2]
    while (found := client.fetch_task_result(task_id)).state in ("pending", "running"):
        time.sleep(polling)
    check(found.state, "completed")
    return json.loads(found.result)  # Django's connection leaves JSON as text.


def _start_and_drain(task: Task, count: int) -> float:
    def work() -> None:
        for n, result in enumerate([task.enqueue(n) for n in range(count)]):
            check(_value(result, 0.02), outcome(n + 4))

    return count / timed(work)


def drained(count: int) -> float:
    return _start_and_drain(tasks.five, count)


drained_far = drained


def waiting_async(count: int) -> float:
    return _start_and_drain(tasks.five_awaiting, count)


def waiting_plain(count: int) -> float:
    return _start_and_drain(tasks.five_sleeping, count)


def latency(count: int) -> float:
    return idle_latency(
        lambda n: check(_value(tasks.five.enqueue(n), 0.001), outcome(n + 4)), count
    )


def latency_of_one_step(count: int) -> float:
    return idle_latency(lambda n: check(_value(tasks.one.enqueue(n), 0.001), outcome(n)), count)


def worker_command(name: str) -> list[str]:
    concurrency, batch, polling = TUNING[name]
    options = f"--concurrency={concurrency} --batch-size={batch} --poll-interval={polling}"
    return ["-u", "-m", "django", "absurd_worker", *options.split()]


if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    report(sys.modules[__name__], worker_command, "Started worker")
