import os
import sys
from collections.abc import Callable

from celery import Celery, chain, chord
from celery.result import AsyncResult

from benchmarks.workloads import check, idle_latency, outcome, report, slow_outcome, timed

#: The best pool that was found for steps that wait. Quick ones do best with `solo`.
TUNING = {
    "waiting_async": "--pool=gevent --concurrency=1000",
    "waiting_plain": "--pool=gevent --concurrency=500",
}

app = Celery("bench", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(task_acks_late=True, broker_connection_retry_on_startup=True)
# Tasks that end together each need a connection, and are lost if the pools have none left.
app.conf.update(redis_max_connections=2000, broker_transport_options={"max_connections": 2000})


@app.task(name="work")
def work(n: int) -> dict[str, object]:
    return outcome(n)


@app.task(name="follow")
def follow(previous: dict[str, int]) -> dict[str, object]:
    return outcome(previous["n"] + 1)


@app.task(name="follow_slowly")
def follow_slowly(previous: dict[str, int]) -> dict[str, object]:
    return slow_outcome(previous["n"] + 1)


@app.task(name="gather")
def gather(results: list[object]) -> list[object]:
    return results


def five(n: int) -> AsyncResult:
    return chain(work.s(n), *(follow.s() for _ in range(4))).delay()


def five_sleeping(n: int) -> AsyncResult:
    return chain(follow_slowly.s(outcome(n - 1)), *(follow_slowly.s() for _ in range(4))).delay()


def _start_and_drain(start: Callable[[int], AsyncResult], count: int) -> float:
    def start_and_drain() -> None:
        for n, result in enumerate([start(n) for n in range(count)]):
            check(result.get(timeout=60), outcome(n + 4))

    return count / timed(start_and_drain)


def drained(count: int) -> float:
    return _start_and_drain(five, count)


def waiting_plain(count: int) -> float:
    return _start_and_drain(five_sleeping, count)


# Celery has no `async def` tasks. Under gevent, a plain sleep holds no thread either.
waiting_async = waiting_plain


def latency(count: int) -> float:
    return idle_latency(lambda n: check(five(n).get(), outcome(n + 4)), count)


def latency_of_one_step(count: int) -> float:
    return idle_latency(lambda n: check(work.delay(n).get(), outcome(n)), count)


def fan_out(size: int) -> float:
    expected = [outcome(n) for n in range(size)]
    return size / timed(
        lambda: check(chord(work.s(n) for n in range(size))(gather.s()).get(), expected)
    )


def worker_command(name: str) -> list[str]:
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
    return [
        "-u",
        "-m",
        "celery",
        "-A",
        "benchmarks.systems.celery",
        "worker",
        *TUNING.get(name, "--pool=solo").split(),
        "-n",
        "w{number}",
        *quiet,
    ]


def small_fan_out(count: int) -> float:
    return idle_latency(lambda _: fan_out(5), count)


if __name__ == "__main__":
    report(sys.modules[__name__], worker_command, "[queues]")
