"""The three ways to run a scenario, and how to read what it did."""

import pytest

from django_reactor.statuses import AT_REST
from django_reactor.testing import drain
from tests.testapp.models import Effect

#: Only a guard against hangs.
PATIENCE = 120
#: Fixtures' names. `drain()` takes the workers' path through the engine, so one database will do.
MODES = ["caller", pytest.param("drained", marks=pytest.mark.matrix_skip), "workers"]


class Drained:
    """`start()`, with `drain()` as the worker."""

    background = True

    def begin(self, reactor):
        return reactor.start()

    def settle(self, run):
        drain()
        return run.refresh()

    def run(self, reactor):
        return self.settle(self.begin(reactor))

    def undo(self, run):
        return self.settle(run.undo(background=self.background))

    def recover(self, run):
        return self.settle(run.recover(background=self.background))

    def resume(self, run, path, payload=None):
        return self.settle(run.resume(path, payload, background=self.background))


class InCaller(Drained):
    """`run()`. Only what it hands over is drained."""

    background = False

    def begin(self, reactor):
        return reactor.run()

    def settle(self, run):
        return run if run.status in AT_REST else super().settle(run)


class OnWorkers(Drained):
    """`start()`, with real worker processes."""

    def settle(self, run):
        return run.wait(PATIENCE)


def did(run):
    """The bodies and hooks that were called, in order, as they logged themselves."""
    return Effect.objects.names(run.id)


def assert_did(run, *expected):
    __tracebackhide__ = True
    got, wanted = " ".join(did(run)), " ".join(" ".join(expected).split())
    assert got == wanted, f"\nwanted: {wanted}\n   got: {got}\n{run!r}, {run.failure}"


def paths(run, action):
    """Where `action` was called, in order."""
    return [event.partition(":")[2] for event in did(run) if event.startswith(f"{action}:")]


def outstanding(run):
    return [(f.step, f.path, f.index, f.action) for f in run.rollback_failures]


def element_statuses(run):
    return list(run.execution.elements.order_by("index").values_list("status", flat=True))
