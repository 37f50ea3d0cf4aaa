"""Through Python, with two worker processes."""

from collections.abc import Callable, Iterable
from functools import partial

from benchmarks.app.reactors import features as reactors
from benchmarks.app.reactors.side_by_side import FanOut, Five
from benchmarks.features.timing import ONLY, completes, show
from benchmarks.workloads import check, workers
from django_reactor import Run, start_all


def _finish(started: Iterable[Run]) -> None:
    for run in list(started):
        check(run.wait().status, "completed")


def _start_all(reactor: Callable[..., object], size: int) -> None:
    _finish(start_all(reactor(n=n) for n in range(size)))


def _start_each(reactor: Callable[..., object], size: int) -> None:
    _finish(reactor(n=n).start() for n in range(size))


def with_threads() -> None:
    with workers(["-m", "benchmarks.app.worker", "--threads", "4"], 2, "ready"):
        unit = completes(lambda: reactors.WithUnit().start().wait())
        show("an async step, dispatched and read", unit, 30)
        for size in (50, 500):
            work = partial(_start_each, reactors.Locked, size)
            show(f"{size} runs contending for one lock, per run", work, 1, size)
        show(
            "resume 500 paused runs, per run",
            lambda paused: _finish(run.resume("approval", background=True) for run in paused),
            1,
            500,
            given=lambda: [reactors.Approval().run() for _ in range(500)],
        )
        for title, reactor in {"one key": Five, "a key each": reactors.ForTenant}.items():
            work = partial(_start_all, reactor, 1000)
            show(f"start_all() and wait, 1,000 runs with {title}, per run", work, 1, 1000)
        slow = completes(lambda: reactors.SlowFanOut().start().wait())
        show("40 elements of 0.5 s, 2 processes of 4 threads", slow, 1)


def behind_a_map() -> None:
    if ONLY not in (title := "a short run behind a fan-out of 100,000"):
        return
    with workers(["-m", "benchmarks.app.worker"], 2, "ready"):
        large = FanOut(size=100_000).start()
        while not large.execution.elements.filter(status="succeeded").exists():
            pass
        show(title, completes(lambda: Five(n=1).start().wait()), 9)
        check(large.refresh().status in ("running", "waiting"), True)
        large.halt().wait()


PARTS = (with_threads, behind_a_map)
