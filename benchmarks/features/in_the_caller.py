"""Times each feature through each interface, at two sizes where the size could matter."""

import asyncio
import io
import statistics
import sys
from collections.abc import Callable
from functools import partial

import django
from django.core.management import call_command
from pydantic import SecretStr

from benchmarks.workloads import check, timed, workers

django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.test import Client  # noqa: E402

from benchmarks.app.models import Item  # noqa: E402
from benchmarks.app.reactors import features as reactors  # noqa: E402
from benchmarks.app.reactors.side_by_side import FanOut, Five  # noqa: E402
from django_reactor import Run  # noqa: E402
from django_reactor.testing import drain  # noqa: E402

ONLY = sys.argv[1] if sys.argv[1:] else ""


def show(title: str, work: Callable[[], object], repeats: int = 30, per: int = 1) -> None:
    """Print the median time of `work`, after one call to warm up, divided by `per`."""
    if ONLY in title:
        work()
        seconds = statistics.median(timed(work) for _ in range(repeats))
        print(f"  {title:62}{seconds / per * 1000:10.2f} ms", flush=True)


def completes(make: Callable[[], Run]) -> Callable[[], None]:
    return lambda: check(make().status, "completed")


def runs(reactor: type, **inputs: object) -> Callable[[], None]:
    return completes(lambda: reactor(**inputs).run())


def in_the_caller() -> None:
    show("five steps", runs(Five, n=1), 200)
    show("five atomic steps", runs(reactors.Atomic), 100)
    show("five async def steps", runs(reactors.AsyncBodies))
    show(
        "five steps and one that reads a secret",
        runs(reactors.WithSecret, n=1, card=SecretStr("4242")),
        100,
    )
    show("five steps under a free lock", runs(reactors.Locked, n=1), 100)
    show("pause and resume", completes(lambda: reactors.Approval().run().resume("approval")))
    for steps in (100, 1000):
        show(
            f"{steps:,} steps, per step",
            runs(reactors.long_reactor(f"Long{steps}", steps)),
            3,
            steps,
        )
        paused = iter(
            [reactors.long_reactor(f"Paused{steps}", steps, pauses=True)().run() for _ in range(4)]
        )
        show(
            f"resume after {steps:,} steps",
            completes(lambda p=paused: next(p).resume("approval")),
            3,
        )
    for depth in (5, 50):
        show(
            f"composes {depth} deep, per level",
            runs(reactors.nested_reactor(depth), n=1),
            10,
            depth,
        )
    for size in (10_000, 1_000_000):
        show(
            f"a result of {size // 1000:,} kB, written and read", runs(reactors.Large, size=size), 5
        )
    items = Item.objects.bulk_create(Item() for _ in range(1000))
    for count in (1, 1000):
        show(f"{count:,} model references", runs(reactors.WithModels, items=items[:count]), 10)
    keys = [item.pk for item in items]
    show("1,000 model references, given as keys", runs(reactors.WithModels, items=keys), 10)
    firsts = iter(range(0, 10**9, 10_000))
    for size in (100, 1000):
        work = completes(
            lambda size=size: reactors.MapOfPeriods(first=next(firsts), size=size).run()
        )
        show(f"map of {size:,} with a period each, per element", work, 1, size)


def an_import(size: int) -> None:
    if ONLY not in "import":
        return
    keys, runs = [], []
    for title, work in {
        "a plain create() loop": lambda: keys.extend(Item.objects.create().pk for _ in range(size)),
        "an atomic step for each": lambda: runs.append(reactors.Import(size=size).run()),
        "a plain delete() loop": lambda: [Item.objects.filter(pk=pk).delete() for pk in keys],
        "its undo": lambda: check(runs[0].undo().status, "undone"),
    }.items():
        title = f"import of {size:,} rows, per row: {title}"
        print(f"  {title:62}{timed(work) / size * 1000:10.2f} ms", flush=True)


def other_interfaces() -> None:
    async def a_hundred() -> None:
        for _ in range(100):
            check((await Five(n=1).arun()).status, "completed")

    def drained(reactor: Callable[[], object], count: int) -> None:
        started = [reactor().start() for _ in range(count)]
        drain()
        check(started[-1].refresh().status, "completed")

    client = Client()
    client.force_login(User.objects.create_superuser("operator"))
    post = partial(client.post, "/api/reactors/app.Five/runs/", {"n": 1}, "application/json")
    address = post().headers["Location"]
    show("five steps through arun()", lambda: asyncio.run(a_hundred()), 3, 100)
    show("HTTP: start a run", lambda: check(post().status_code, 202))
    show("HTTP: read a run", lambda: check(client.get(address).status_code, 200))
    show("HTTP: list runs", lambda: check(client.get("/api/runs/").status_code, 200))
    command = partial(call_command, "reactor", stdout=io.StringIO())
    show("command line: run, without Django's start-up", partial(command, "run", "app.Five", "n=1"))
    show("command line: list, without Django's start-up", partial(command, "list"))
    for count in (10, 300):
        show(
            f"drain() {count} runs, per run", partial(drained, partial(Five, n=1), count), 3, count
        )
    show(
        "drain() a fan-out of 2,000, per element",
        partial(drained, partial(FanOut, size=2000), 1),
        2,
        2000,
    )
    names = iter(range(10**6))
    show(
        "define 500 five-step reactors",
        lambda: [reactors.long_reactor(f"R{next(names)}", 5) for _ in range(500)],
        3,
    )


def on_workers() -> None:
    def all_finish(start: Callable[[], Run], count: int) -> None:
        for run in [start() for _ in range(count)]:
            check(run.wait().status, "completed")

    def behind_a_map() -> None:
        large = FanOut(size=100_000).start()
        while not large.execution.elements.filter(status="succeeded").exists():
            pass
        show(
            "a short run behind a fan-out of 100,000",
            completes(lambda: Five(n=1).start().wait()),
            9,
        )
        check(large.refresh().status in ("running", "waiting"), True)
        large.halt().wait()

    with workers(["-m", "benchmarks.app.worker", "--threads", "4"], 2, "ready"):
        show(
            "an async step, dispatched and read",
            completes(lambda: reactors.WithUnit().start().wait()),
        )
        for count in (50, 500):
            work = partial(all_finish, lambda: reactors.Locked(n=1).start(), count)
            show(f"{count} runs contending for one lock, per run", work, 1, count)
        paused = iter(
            [reactors.Approval().run() for _ in range(1000)] if ONLY in "1,000 paused" else ()
        )
        work = partial(all_finish, lambda: next(paused).resume("approval", background=True), 500)
        show("resume 1,000 paused runs, per run", work, 1, 500)
        show(
            "40 elements of 0.5 s, 2 processes of 4 threads",
            completes(lambda: reactors.SlowFanOut().start().wait()),
            2,
        )
    if ONLY in "a short run behind":
        with workers(["-m", "benchmarks.app.worker"], 2, "ready"):
            behind_a_map()


call_command("migrate", run_syncdb=True, verbosity=0)
print(f"\nfeatures on {django.db.connection.display_name} (median time)")
in_the_caller()
an_import(50_000)
if django.db.connection.vendor == "postgresql":
    other_interfaces()
    on_workers()
