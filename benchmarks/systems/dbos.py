import os
import sys
import threading
from collections.abc import Callable

from dbos import DBOS

from benchmarks.workloads import check, idle_latency, outcome, report, timed

POLLING = 0.02
undone: list[object] = []


@DBOS.step()
def work(n: int) -> dict[str, object]:
    return outcome(n)


@DBOS.step()
def fail() -> None:
    raise ValueError("As planned.")


@DBOS.step()
def take_back(result: object) -> None:
    undone.append(result)


@DBOS.workflow()
def one(n: int) -> object:
    return work(n)


@DBOS.workflow()
def five(n: int) -> object:
    return [work(n + place) for place in range(5)][-1]


@DBOS.workflow()
def done_and_undone(size: int, fails: bool) -> None:
    results = [work(n) for n in range(size)]
    try:
        if fails:
            fail()
    except ValueError:
        pass
    for result in reversed(results):
        take_back(result)


@DBOS.workflow()
def spread(size: int) -> list[object]:
    handles = [DBOS.enqueue_workflow("bench", work, n) for n in range(size)]
    return [handle.get_result(polling_interval_sec=POLLING) for handle in handles]


def caller(count: int) -> float:
    return count / timed(lambda: [check(five(n), outcome(n + 4)) for n in range(count)])


def rollback(count: int) -> float:
    undone.clear()
    seconds = timed(lambda: [done_and_undone(4, True) for _ in range(count)])
    check(len(undone), 4 * count)
    return count / seconds


def inline_map(size: int) -> float:
    undone.clear()
    seconds = timed(lambda: done_and_undone(size, False))
    check(undone, [outcome(n) for n in reversed(range(size))])
    return 2 * size / seconds


def drained(count: int) -> float:
    def start_and_drain() -> None:
        for n, handle in enumerate([DBOS.enqueue_workflow("bench", five, n) for n in range(count)]):
            check(handle.get_result(polling_interval_sec=POLLING), outcome(n + 4))

    return count / timed(start_and_drain)


def _in_the_background(workflow: Callable[[int], object], n: int) -> object:
    return DBOS.enqueue_workflow("bench", workflow, n).get_result(polling_interval_sec=0.002)


def latency(count: int) -> float:
    return idle_latency(lambda n: check(_in_the_background(five, n), outcome(n + 4)), count)


def latency_of_one_step(count: int) -> float:
    return idle_latency(lambda n: check(_in_the_background(one, n), outcome(n)), count)


def fan_out(size: int) -> float:
    return size / timed(lambda: check(spread(size), [outcome(n) for n in range(size)]))


def small_fan_out(count: int) -> float:
    return idle_latency(lambda _: fan_out(5), count)


def launch(queues: list[str]) -> None:
    url = os.environ["DATABASE_URL"]
    identity = {"application_version": "1", "executor_id": str(os.getpid())}
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", **identity})
    DBOS.listen_queues(queues)
    DBOS.launch()


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        launch(["bench"])
        print("ready", flush=True)
        threading.Event().wait()
    launch([])
    DBOS.register_queue("bench", worker_concurrency=64, polling_interval_sec=POLLING)
    report(sys.modules[__name__], lambda _: ["-m", "benchmarks.systems.dbos", "worker"], "ready")
