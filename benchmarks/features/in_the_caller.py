"""Through Python, with no worker."""

import asyncio
import logging
import os
from functools import partial
from itertools import count

from pydantic import SecretStr

from benchmarks.app.models import Item
from benchmarks.app.reactors import features as reactors
from benchmarks.app.reactors.side_by_side import FailsAtTheFifth, FanOut, Five, InlineMap
from benchmarks.features.timing import ONLY, completes, finished, print_row, runs, show
from benchmarks.workloads import check, timed
from django_reactor import Run, start_all
from django_reactor.models import Execution
from django_reactor.testing import drain

_numbers = count()


def steps() -> None:
    async def a_hundred() -> None:
        for _ in range(100):
            check((await Five(n=1).arun()).status, "completed")

    show("five steps", runs(Five, n=1), 200)
    show("five atomic steps", runs(reactors.Atomic), 100)
    show("five async def steps", runs(reactors.AsyncBodies), 100)
    show("five steps through arun()", lambda: asyncio.run(a_hundred()), 3, 100)
    show("five steps under a free lock", runs(reactors.Locked, n=1), 200)
    show("five steps with a deadline", completes(lambda: Five(n=1).run(deadline=60)), 100)
    secret = runs(reactors.WithSecret, n=1, card=SecretStr("4242"))
    show("five steps and one that reads a secret", secret, 100)
    for size in (100, 1000):
        show(f"{size:,} steps, per step", runs(reactors.long_reactor(f"Long{size}", size)), 3, size)
    for depth in (5, 50):
        nested = runs(reactors.nested_reactor(depth), n=1)
        show(f"composes {depth} deep, per level", nested, 10, depth)
    show(
        "define 500 five-step reactors",
        lambda: [reactors.long_reactor(f"R{next(_numbers)}", 5) for _ in range(500)],
        3,
    )


def failures() -> None:
    show("a Failure and four undos", lambda: check(FailsAtTheFifth(n=1).run().failed, True), 100)
    [console] = logging.getLogger("django_reactor").handlers
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        stream = console.setStream(nowhere)
        title = "a bug, logged with its traceback, and four undos"
        show(title, lambda: check(reactors.WithABug(n=1).run().failed, True), 100)
        console.setStream(stream)
    for size in (10, 1000):
        indexes = iter(range(size))
        show(
            f"undo one element of {size:,}",
            completes(lambda run, indexes=indexes: run.undo(only=f"each[{next(indexes)}]")),
            9,
            given=partial(finished, InlineMap, size=size),
        )


def groups_and_loops() -> None:
    for size in (5, 50, 500):
        group = reactors.long_reactor(f"Group{size}", size, parallel=True)
        show(f"{size} parallel steps, per step", runs(group), 1500 // size, size)
    show("5 parallel async def steps, per step", runs(reactors.AsyncGroup), 50, 5)
    for size in (100, 1000):
        show(f"a repeat of {size:,}, per round", runs(reactors.loop_reactor(size)), 2, size)
    firsts = count(step=10_000)
    for size in (100, 1000):
        work = completes(
            lambda size=size: reactors.MapOfPeriods(first=next(firsts), size=size).run()
        )
        show(f"map of {size:,} with a period each, per element", work, 1, size)


def waits() -> None:
    def early(run: Run) -> Run:
        return Run.deliver(f"approval {run.inputs['n']}", None)

    def poll_again(run: Run) -> None:
        run.wake()
        drain(until=0)

    show("pause and resume", completes(lambda: reactors.Approval().run().resume("approval")))
    for size in (100, 1000):
        paused = reactors.long_reactor(f"Paused{size}", size, pauses=True)
        resume = completes(lambda run: run.resume("approval"))
        show(f"resume after {size:,} steps", resume, 3, given=lambda p=paused: p().run())
    show("an early payload", early, given=lambda: reactors.EarlyApproval(n=next(_numbers)).start())
    show("wake(), and one more snooze", poll_again, given=partial(finished, reactors.Polling))
    finished(reactors.Polling).halt()


def values() -> None:
    for size in (10_000, 1_000_000):
        title = f"a result of {size // 1000:,} kB, written and read"
        show(title, runs(reactors.Large, size=size), 5)
    Item.objects.bulk_create(Item() for _ in range(1000))
    items = list(Item.objects.all())
    for size in (1, 1000):
        show(f"{size:,} model references", runs(reactors.WithModels, items=items[:size]), 10)
    keys = [item.pk for item in items]
    show("1,000 model references, given as keys", runs(reactors.WithModels, items=keys), 10)


def starting() -> None:
    def drained(reactor: type, how_many: int, **inputs: object) -> None:
        started = start_all(reactor(**inputs) for _ in range(how_many))
        drain()
        check(started[-1].refresh().status, "completed")

    for size in (10, 300):
        show(f"drain() {size} runs, per run", partial(drained, Five, size, n=1), 3, size)
    fan_out = partial(drained, FanOut, 1, size=2000)
    show("drain() a fan-out of 2,000, per element", fan_out, 2, 2000)
    show("start()", lambda: Five(n=1).start(), 100)
    for size in (100, 10_000):
        work = lambda size=size: start_all(Five(n=n) for n in range(size))  # noqa: E731
        show(f"start_all() of {size:,}, per run", work, 2, size)
    Execution.objects.filter(status="queued").delete()


def finding() -> None:
    item = Item.objects.create()
    show("five steps, about a row and a number", runs(reactors.ForCustomer, n=7, item=item), 100)
    show("Run.find(about=row)", lambda: Run.find(about=item)[:20])
    show("report(), of 10,000 calls", runs(reactors.Reporting, size=10_000), 5, 10_000)
    for size in (10, 1000):
        run = partial(finished, InlineMap, size=size)
        show(f"run.steps, with a map of {size:,}", lambda run: run.refresh().steps, given=run)


def an_import(size: int = 50_000) -> None:
    if ONLY not in "import":
        return
    keys, imports = [], []
    for title, work in {
        "a plain create() loop": lambda: keys.extend(Item.objects.create().pk for _ in range(size)),
        "an atomic step for each": lambda: imports.append(reactors.Import(size=size).run()),
        "a plain delete() loop": lambda: [Item.objects.filter(pk=pk).delete() for pk in keys],
        "its undo": lambda: check(imports[0].undo().status, "undone"),
    }.items():
        print_row(f"import of {size:,} rows, per row: {title}", timed(work) / size)


PARTS = (steps, failures, groups_and_loops, waits, values, starting, finding, an_import)
