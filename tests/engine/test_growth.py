"""A wake-up reads only what it needs, and a value is stored once."""

from unittest.mock import patch

import pytest
from django.db import connection
from pydantic import SecretStr

from django_reactor import (
    Failure,
    Lock,
    Reactor,
    Retry,
    Step,
    async_step,
    compose,
    map_each,
    sleep,
    step,
)
from django_reactor.models import StepRecord
from django_reactor.storage.db import isolation
from django_reactor.storage.journal.commits import Writer
from django_reactor.testing import drain
from tests.support.costs import counting, steady_clock
from tests.testapp.models import Effect

pytestmark = pytest.mark.django_db

LARGE = "x" * 100_000


def succeeding_at(attempt, most=1000, **options):
    def body(self, given=None):
        if self.context.attempt < attempt:
            raise Failure("Not yet.", retry=True)
        return len(given or "")

    return step(body, retries=Retry(most, backoff="fixed", base_delay=60), **options)


def reactor(**members):
    return type("Growing", (Reactor,), {"__qualname__": "test.<locals>.Growing", **members})


def cost_of(reactor):
    run = reactor().start()
    with counting() as cost:
        drain()
    assert run.refresh().succeeded
    return cost


@pytest.mark.parametrize("within", ["a run", "an element"])
def test_rows_grow_no_faster_than_attempts(within):
    def rows(attempts):
        inner = reactor(__annotations__={"n": int}, n=0, a=succeeding_at(attempts))
        if within == "an element":
            inner.__qualname__ = "test.<locals>.Inner"
            inner = reactor(each=map_each(inner, over=[1], item="n"))
        return cost_of(inner)["rows"]

    assert rows(1 + 50) <= 10 * rows(1 + 5)


@pytest.mark.parametrize("name", ["A", "b"])
def test_attempts_that_were_not_read_still_count(name):
    run = reactor(a=succeeding_at(4), **{name: succeeding_at(99, most=7, parallel=True)})().start()
    drain()
    assert [x.attempt for x in run.refresh().trace if x.path == name] == [1, 2, 3, 4, 5, 6, 7]


def test_recovering_gives_all_the_retries_again():
    run = reactor(a=step(lambda self: 1, pivot=True), b=succeeding_at(99, most=5))().start()
    drain()
    run.recover(background=True)
    drain()
    assert (run.refresh().status, run.trace[-1].attempt) == ("blocked", 10)


@pytest.mark.parametrize("limits", [[], [Lock("key")]])
def test_arguments_are_stored_once(limits):
    run = reactor(a=succeeding_at(5, args={"given": LARGE}, limits=limits))().start()
    drain()
    stored = StepRecord.objects.values_list("arguments", flat=True)
    assert run.refresh().value == len(LARGE) < sum(map(len, stored)) < 2 * len(LARGE)


def test_a_wake_up_reads_no_large_value_that_its_step_does_not():
    makers = {f"s{n}": step(lambda self, given: given, args={"given": LARGE}) for n in range(5)}
    assert cost_of(reactor(**makers, last=succeeding_at(10)))["text"] < len(LARGE)


def test_a_value_that_was_left_unread_is_there_for_whatever_wants_it():
    seen = []

    class Child(Reactor):
        large: str
        nap = sleep(60)
        echo = step(lambda self, large: large)

    class Parent(Reactor):
        @step(args={"given": LARGE})
        def large(self, given):
            return given

        @large.undo
        def forget(self, given, result):
            seen.extend([given, result])

        nap = sleep(60)
        child = compose(Child)
        unit = async_step(lambda self: seen.append(self.context.results["large"]))
        again = sleep(60)

        @step(args={"through_a_source": lambda large: large})
        async def read(self, child, through_a_source):
            seen.extend([child, through_a_source, self.context.results["large"]])

        class Meta:
            returns = "child"

    run = Parent().start()
    drain()
    assert [run.refresh().value, run.results["large"]] == [LARGE] * 2
    run.undo()
    assert seen == [LARGE] * 6


def test_a_secret_in_a_large_result_is_masked_though_the_step_did_not_read_it():
    run = reactor(
        a=step(lambda self: [LARGE, SecretStr("hunter2")]),
        nap=sleep(60),
        b=step(lambda self: Failure("hunter2 was refused")),
    )().start()
    drain()
    assert "hunter2" not in run.refresh().failure.reason


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("shape", ["steps", "inline", "fan_out"])
def test_an_atomic_step_and_its_undo_cost_one_commit_each(shape):
    if isolation.keeps_a_snapshot(connection):
        pytest.skip("at this level each costs two")

    class Create(Step):
        atomic = True

        def run(self, n: float = 0):
            return Effect.objects.record(repr(n)).pk

        def undo(self, result):
            Effect.objects.filter(pk=result).delete()

    class Row(Reactor):
        n: float
        create = step(Create)

    def commits(size):
        members = {f"s{n}": step(Create) for n in range(size)}
        if shape != "steps":
            members = {"rows": map_each(Row, [*range(size)], "n", fan_out=shape == "fan_out")}
        sent = []
        with steady_clock(), patch.object(Writer, "write", lambda *x: sent.append(x) or write(*x)):
            run = reactor(**members)().start()
            drain()
            created = Effect.objects.names()
            run.undo()
        assert shape == "steps" or created == [f"{n}.0" for n in range(size)]
        assert (len(created), Effect.objects.count()) == (size, 0)
        assert {*run.execution.elements.values_list("status", "owed_from")} <= {("undone", None)}
        return len(sent)

    write = Writer.write
    # A lane pays a few more for each batch.
    assert commits(50) - commits(5) <= 2 * 45 + (20 if shape == "fan_out" else 0)


def test_undoing_fan_outs_in_a_fan_out_reads_no_more_for_each_as_they_multiply():
    class Leaf(Reactor):
        n: int
        work = step(lambda self: 1)
        work.undo(lambda self: None)

    class Inner(Reactor):
        n: int
        leaves = map_each(Leaf, [1, 2], "n", fan_out=True)

    def rows(size):
        run = reactor(inner=map_each(Inner, [*range(size)], "n", fan_out=True))().start()
        drain()
        with counting() as cost:
            run.undo(background=True)
            drain()
        assert run.refresh().status == "undone"
        return cost["rows"]

    assert rows(50) <= 11 * rows(5)
