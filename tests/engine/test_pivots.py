import pytest

from django_reactor import Lock, Reactor, Retry, compose, interrupt, map_each, step
from django_reactor.storage.db.database import write_transaction
from django_reactor.storage.queueing import requests
from tests.engine.limits.places import drained, held, limited, log, logged

pytestmark = pytest.mark.django_db


@pytest.fixture
def broken():
    """The names of the steps that fail."""
    return {"report"}


@pytest.fixture
def logging_step(broken):
    def logging_step(**options):
        def body(self):
            log(self.context.step)
            if self.context.step in broken:
                raise ValueError("broken")

        def hook(self):
            log(f"back {self.context.step}")

        made = step(body, **options)
        made.undo(hook)
        made.compensate(hook)
        return made

    return logging_step


@pytest.fixture(params=["step", "compose", "inline map", "fan-out"])
def billing(request, logging_step):
    """Charges in a pivot of each kind, then reports."""

    class Charge(Reactor):
        n: int = 0
        charge = logging_step()

    class Billing(Reactor):
        if request.param == "step":
            charge = logging_step(pivot=True)
        elif request.param == "compose":
            charge = compose(Charge, pivot=True)
        else:
            fan_out = request.param == "fan-out"
            charge = map_each(Charge, over=[0], item="n", fan_out=fan_out, pivot=True)
        report = logging_step(retries=Retry(max_attempts=2, base_delay=0), limits=(Lock("step"),))

        class Meta:
            limits = (Lock("reactor"),)

    return Billing


@pytest.mark.parametrize("how", ["run", "start"])
def test_a_failure_past_a_pivot_blocks_and_recover_retries_only_that_step(billing, broken, how):
    run = drained(getattr(billing(), how)())
    assert (run.status, run.failure.step, held()) == ("blocked", "report", [])
    assert "recover()" in run.waiting_for
    assert run.recover().status == "blocked"
    broken.clear()
    assert (run.recover().status, run.failure) == ("completed", None)
    assert logged() == ["charge"] + ["report"] * 5


def test_undo_rolls_a_blocked_run_back_through_its_pivot(billing):
    assert drained(billing().start()).undo().status == "undone"
    assert logged()[3:] == ["back report", "back charge"]


def test_a_pivot_that_fails_rolls_back(billing, broken):
    broken.add("charge")
    assert (drained(billing().start()).status, logged()) == ("failed", ["charge", "back charge"])


@pytest.mark.parametrize("kind", ["compose", "inline map", "fan-out"])
def test_a_child_past_its_parents_pivot_is_retried_where_it_failed(logging_step, broken, kind):
    class Child(Reactor):
        n: int = 0
        draft = logging_step()
        report = logging_step()

    class Parent(Reactor):
        charge = logging_step(pivot=True)
        child = (
            compose(Child)
            if kind == "compose"
            else map_each(Child, over=[0], item="n", fan_out=kind == "fan-out")
        )

    run = drained(Parent().start())
    assert run.status == "blocked"
    broken.clear()
    assert drained(run.recover()).succeeded
    assert logged() == ["charge", "draft", "report", "report"]


def test_a_childs_pivot_does_not_protect_its_parent(logging_step):
    class Child(Reactor):
        charge = logging_step(pivot=True)

    class Parent(Reactor):
        child = compose(Child)
        report = logging_step()

    assert Parent().run().failed
    assert logged() == ["charge", "report", "back report", "back charge"]


@pytest.mark.parametrize("fan_out", [False, True])
def test_a_map_that_tolerates_failures_does_so_past_a_pivot_too(logging_step, fan_out):
    class Parent(Reactor):
        charge = logging_step(pivot=True)
        each = map_each(limited("step"), over=["bad"], item="tag", fail_fast=False, fan_out=fan_out)

    assert drained(Parent().start()).succeeded
    assert logged() == ["charge", "work bad", "undo bad"]


def test_an_interrupt_that_times_out_past_a_pivot_blocks_and_can_be_asked_again(logging_step):
    class Asks(Reactor):
        charge = logging_step(pivot=True)
        approval = interrupt(timeout=60)

    run = drained(Asks().run(), 61)
    assert run.status == "blocked"
    assert run.recover().resume("approval", "yes").value == "yes"
    assert logged() == ["charge"]


def test_a_wake_up_that_comes_as_a_run_blocks_does_not_try_its_step_again(db):
    attempts = []

    class Woken(Reactor):
        charge = step(lambda self: None, pivot=True)

        @step
        def report(self):
            attempts.append(self.context.attempt)
            if len(attempts) == 1:
                with write_transaction():
                    requests.wake(self.context.run_id, None)
            raise OSError("The mail server is down.")

    assert Woken().run().status == "blocked"
    assert attempts == [1]
