import os
import sys
import threading
from collections.abc import Callable

from dbos import DBOS

from benchmarks.workloads import (
    awaited_outcome,
    check,
    idle_latency,
    outcome,
    report,
    slow_outcome,
    timed,
)

POLLING = 0.02
#: The best worker concurrency, pool size and poll interval found, where they are not the usual.
TUNING = {
    "drained_far": (200, 20, 0.1),
    "waiting_async": (200, 8, 0.1),
    "waiting_plain": (200, 8, 0.1),
}
USUAL = (64, 20, POLLING)
undone: list[object] = []


@DBOS.step()
def work(n: int) -> dict[str, object]:
    return outcome(n)


@DBOS.step()
def work_slowly(n: int) -> dict[str, object]:
    return slow_outcome(n)


@DBOS.step()
async def await_work(n: int) -> dict[str, object]:
    return await awaited_outcome(n)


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
def five_sleeping(n: int) -> object:
    return [work_slowly(n + place) for place in range(5)][-1]


@DBOS.workflow()
async def five_awaiting(n: int) -> object:
    return [await await_work(n + place) for place in range(5)][-1]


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


def _start_and_drain(workflow: Callable[[int], object], count: int) -> float:
    def start_and_drain() -> None:
        handles = [DBOS.enqueue_workflow("bench", workflow, n) for n in range(count)]
        for n, handle in enumerate(handles):
            check(handle.get_result(polling_interval_sec=POLLING), outcome(n + 4))

    return count / timed(start_and_drain)


def drained(count: int) -> float:
    return _start_and_drain(five, count)


drained_far = drained


def waiting_async(count: int) -> float:
    return _start_and_drain(five_awaiting, count)


def waiting_plain(count: int) -> float:
    return _start_and_drain(five_sleeping, count)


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


def launch(queues: list[str], pool_size: int) -> None:
    database = {"system_database_url": os.environ["DATABASE_URL"], "sys_db_pool_size": pool_size}
    identity = {"application_version": "1", "executor_id": str(os.getpid())}
    DBOS(config={"name": "bench", "log_level": "ERROR", **database, **identity})
    DBOS.listen_queues(queues)
    DBOS.launch()


if __name__ == "__main__":
    concurrency, pool_size, polling = TUNING.get(sys.argv[1], USUAL)
    if sys.argv[2] == "worker":
        launch(["bench"], pool_size)
        print("ready", flush=True)
        threading.Event().wait()
    launch([], pool_size)
    DBOS.register_queue("bench", worker_concurrency=concurrency, polling_interval_sec=polling)
    report(
        sys.modules[__name__],
        lambda name: ["-m", "benchmarks.systems.dbos", name, "worker"],
        "ready",
    )
