"""One piece of work, with its limits declared in each place that can have them."""

from contextlib import contextmanager
from itertools import count

import pytest

from django_reactor import Reactor, async_reactor, async_step, compose, map_each, step
from django_reactor.models import Execution, Hold
from django_reactor.testing import drain
from django_reactor.testing.draining import _run_what_is_due, without_redis
from tests.testapp.models import Effect

STEPS = ["step", "composed step", "inline step", "fanned-out step"]
REACTORS = ["root", "composed", "inline", "fanned-out"]
UNITS = ["async step", "async reactor"]

everywhere = pytest.mark.parametrize("place", STEPS + REACTORS + UNITS)
undoable = pytest.mark.parametrize("place", STEPS + REACTORS)
in_a_caller = pytest.mark.parametrize(
    "place", [place for place in STEPS + REACTORS if "fanned-out" not in place]
)
_serial = count()


def class_name(value):
    return type(value).__name__


def log(name):
    Effect.objects.record(name)


def logged():
    return Effect.objects.names()


def held():
    return sorted(Hold.objects.filter(state="held").values_list("key", flat=True))


def limited(place, *limits, body=None, hook=None, **options):
    """A reactor that logs `work <tag>` under `limits`, and fails there if its tag is "bad"."""
    on_step = place.endswith("step")
    serial = next(_serial)

    class Work(Reactor):
        tag: str = "a"
        item: int = 0

        @(async_step if place == "async step" else step)(limits=limits * on_step, **options)
        def work(self, tag):
            log(f"work {tag}")
            if body:
                body()
            if tag == "bad":
                raise ValueError("bad")
            return tag

        def clean_up(self, tag):
            log(f"undo {tag}")
            if hook:
                hook()

        work.compensate(clean_up)
        if place != "async step":
            work.undo(clean_up)

        Meta = type("Meta", (), {"name": f"Work{serial}", "limits": limits * (not on_step)})

    return Work if place in ("step", "root") else _around(Work, place, serial)


def _around(work, place, serial):
    where = place.removesuffix(" step")

    class Around(Reactor):
        tag: str = "a"

        if where in ("composed", "async"):
            inner = compose(work)
        elif where == "async reactor":
            inner = async_reactor(work)
        else:
            inner = map_each(work, over=[0], item="item", fan_out=where == "fanned-out")

        class Meta:
            name = f"Around{serial}"

    if place not in UNITS:
        return Around

    class Reading(Around):
        @step
        def read(self, inner):
            return inner.status == "halted" or inner.value

        class Meta:
            name = f"Reading{serial}"

    return Reading


def drained(run, advance=None):
    drain(advance)
    return run.refresh()


@contextmanager
def holding(*limits):
    """A run keeps `limits` while it waits for a worker that never comes, and is then undone."""

    class Holder(Reactor):
        @step
        def later(self): ...

        Meta = type(
            "Meta",
            (),
            {"name": f"Holder{next(_serial)}", "limits": limits, "background_before": "later"},
        )

    run = Holder().run()
    Execution.objects.filter(id=run.id).update(due_at=None)
    yield run
    run.undo()


def until_parked(run):
    """Do what is due, and move no timer."""
    with without_redis():
        _run_what_is_due()
    return run.refresh()
