import os
import sys

from celery import Celery, chain, chord
from celery.result import AsyncResult

from benchmarks.workloads import Workload, check, idle_latency, outcome, report, timed

app = Celery("bench", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(task_acks_late=True, broker_connection_retry_on_startup=True)


@app.task(name="work")
def work(n: int) -> dict[str, object]:
    return outcome(n)


@app.task(name="follow")
def follow(previous: dict[str, int]) -> dict[str, object]:
    return outcome(previous["n"] + 1)


@app.task(name="gather")
def gather(results: list[object]) -> list[object]:
    return results


def five(n: int) -> AsyncResult:
    return chain(work.s(n), *(follow.s() for _ in range(4))).delay()


def drained(count: int) -> float:
    def start_and_drain() -> None:
        for n, result in enumerate([five(n) for n in range(count)]):
            check(result.get(), outcome(n + 4))

    return count / timed(start_and_drain)


def latency(count: int) -> float:
    return idle_latency(lambda n: check(five(n).get(), outcome(n + 4)), count)


def latency_of_one_step(count: int) -> float:
    return idle_latency(lambda n: check(work.delay(n).get(), outcome(n)), count)


def fan_out(size: int) -> float:
    expected = [outcome(n) for n in range(size)]
    return size / timed(
        lambda: check(chord(work.s(n) for n in range(size))(gather.s()).get(), expected)
    )


def worker_command(workload: Workload) -> list[str]:
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
    return [
        "-u",
        "-m",
        "celery",
        "-A",
        "benchmarks.systems.celery",
        "worker",
        "--pool=solo",
        "-n",
        "w{number}",
        *quiet,
    ]


def small_fan_out(count: int) -> float:
    return idle_latency(lambda _: fan_out(5), count)


if __name__ == "__main__":
    report(sys.modules[__name__], worker_command, "[queues]")
