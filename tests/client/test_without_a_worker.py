"""Reactors that stay in the caller need no worker, even to get over a killed process."""

import pytest

from django_reactor import Lock, Reactor, Run, interrupt, step
from django_reactor.models import Execution
from django_reactor.storage.db.database import Now
from django_reactor.testing import drain


class Guarded(Reactor):
    approval = interrupt()

    class Meta:
        limits = (Lock("account", wait=5),)


class Holding(Reactor):
    @step
    def hold(self):
        raise KeyboardInterrupt

    class Meta:
        limits = (Lock("account"),)


@pytest.fixture
def killed(db, settings, monkeypatch):
    """A run that holds the lock, and whose caller ended without a word."""
    settings.DJANGO_REACTOR = {"LEASE": 0.2}
    monkeypatch.setattr("django_reactor.storage.rescue.rescue.resign", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Holding().run(key="first")
    Execution.objects.update(lease_until=Now() - 1)
    assert Execution.objects.get().status == "running"
    return Execution.objects.get().id


@pytest.mark.parametrize(
    "look",
    [Run.get, lambda id_: Run(id_).refresh(), lambda _: Holding().run(key="first")],
    ids=["get", "refresh", "same key"],
)
def test_whoever_looks_at_a_killed_callers_run_finds_it_aborted(killed, look):
    assert look(killed).status == "aborted"


def test_drain_notices_a_killed_caller(killed):
    drain()
    assert Execution.objects.get().status == "aborted"


def test_a_killed_callers_lock_goes_to_the_next_caller(killed):
    assert Guarded().run().status == "paused"
    assert Execution.objects.get(id=killed).status == "aborted"


def test_a_resume_that_cannot_take_its_lock_again_blocks_and_leaves_the_line(db, settings):
    class Impatient(Guarded):
        class Meta:
            limits = (Lock("account", wait=0),)

    settings.RQ_QUEUES = {}
    paused = Impatient().run()

    class Rival(Reactor):
        @step
        def meanwhile(self):
            return str(paused.resume("approval", "yes").status)

        class Meta:
            limits = (Lock("account"),)

    assert Rival().run().value == "blocked"
    assert not paused.execution.holds.exists()
    assert paused.recover().value == "yes"
