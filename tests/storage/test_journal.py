"""The journal: one fenced commit for each step, which survives a lost connection."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import pytest
from django.db import OperationalError, connection, connections

from django_reactor import Reactor, Run, step
from django_reactor.models import Execution, StepRecord
from django_reactor.storage.journal import commits
from tests.support.costs import captured_queries
from tests.testapp.models import Effect

pytestmark = pytest.mark.django_db(transaction=True)


class FiveSteps(Reactor):
    number: int
    a = step(lambda self, number: number + 1)
    b = step(lambda self, a: a + 1)
    c = step(lambda self, b: b + 1)
    d = step(lambda self, c: c + 1)
    e = step(lambda self, d: d + 1)


def elsewhere(call):
    """Call it on another connection, which sees only what is committed."""
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(call).result()
        finally:
            thread.submit(connections.close_all)


def two_steps(during_first=int, atomic=False):
    class TwoSteps(Reactor):
        @step(atomic=atomic)
        def first(self):
            during_first()
            Effect.objects.record("first")

        first.compensate(lambda self: Effect.objects.record("compensate"))
        second = step(lambda self: Effect.objects.record("second").name)

    return TwoSteps()


def fail_a_commit(monkeypatch, number, error, *, arrives):
    """Raise `error` just before, or just after, that commit's statements are sent."""
    write, count = commits.Writer.write, itertools.count(1)

    def failing(*arguments):
        if next(count) != number:
            return write(*arguments)
        if arrives:
            write(*arguments)
        raise error

    monkeypatch.setattr(commits.Writer, "write", failing)


def test_five_steps_cost_six_commits():
    with captured_queries() as queries:
        assert FiveSteps(number=0).run().value == 5
    sent = [query["sql"] for query in queries]
    if connection.vendor == "postgresql":
        assert len(sent) == 6
    else:
        assert (sent[0], sent[-1], sent.count("COMMIT")) == ("BEGIN", "COMMIT", 6)
    assert (Execution.objects.get().version, StepRecord.objects.count()) == (6, 5)


def test_each_outcome_is_committed_before_the_next_body_starts():
    def trace():
        return [(e.path, e.status) for e in Run.get(Execution.objects.get().id).trace]

    class Looking(Reactor):
        first = step(lambda self: elsewhere(trace))
        second = step(lambda self: elsewhere(trace))

    assert Looking().run().results == {
        "first": [("first", "running")],
        "second": [("first", "completed"), ("second", "running")],
    }


@pytest.mark.parametrize("fails", [False, True])
def test_owner_that_was_taken_over_writes_and_starts_nothing_more(fails):
    rows = []

    def take_over():
        Execution.objects.update(token=uuid4())
        rows.append(Execution.objects.values().get())
        if fails:
            raise ValueError

    run = two_steps(take_over).run()
    assert [Execution.objects.values().get()] == rows
    assert not StepRecord.objects.exists()
    assert Effect.objects.names() == ([] if fails else ["first"])
    assert (run.status, run.failure) == ("running", None)


def test_owner_that_was_taken_over_in_its_last_step_does_not_report_success():
    class Overtaken(Reactor):
        only = step(lambda self: Execution.objects.update(token=None, status="aborted"))

    assert Overtaken().run().status == "aborted"


def test_atomic_step_of_an_owner_that_was_taken_over_is_rolled_back():
    class Overtaken(Reactor):
        @step(atomic=True)
        def only(self):
            Effect.objects.record("write")
            Execution.objects.update(token=uuid4())

    Overtaken().run()
    assert (Effect.objects.count(), StepRecord.objects.count()) == (0, 0)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no connection to lose")
def test_connection_lost_during_a_body_is_no_failure():
    identify, end = {
        "postgresql": ("SELECT pg_backend_pid()", "SELECT pg_terminate_backend(%s, 30000)"),
        "mysql": ("SELECT CONNECTION_ID()", "KILL %s"),
    }[connection.vendor]

    def query(*statement):
        with connection.cursor() as cursor:
            cursor.execute(*statement)
            return cursor.fetchone()

    class Cutting(Reactor):
        @step
        def first(self):
            elsewhere(partial(query, end, query(identify)))

        first.compensate(lambda self: None)
        second = step(lambda self: "done")

    run = Cutting().run()
    assert (run.value, list(map(str, run.trace))) == ("done", ["run:first", "run:second"])


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("commit", [1, 2, 3])
def test_commit_whose_answer_is_lost_is_written_once(monkeypatch, commit, arrives, atomic):
    fail_a_commit(monkeypatch, commit, OperationalError("connection closed"), arrives=arrives)
    run = two_steps(atomic=atomic).run()
    assert (run.value, Effect.objects.names()) == ("second", ["first", "second"])
    assert [entry.path for entry in run.trace if entry.status == "completed"] == ["first", "second"]


def test_atomic_step_whose_commit_arrived_unanswered_does_not_run_again(monkeypatch):
    def lose_the_next_answer():
        def losing():
            monkeypatch.undo()
            connection.commit()
            raise OperationalError("server closed the connection unexpectedly")

        monkeypatch.setattr(connections["default"], "commit", losing)

    calls = iter([lose_the_next_answer])
    run = two_steps(lambda: next(calls)(), atomic=True).run()
    assert (run.value, Effect.objects.names()) == ("second", ["first", "second"])


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("commit", [2, 3])
def test_ctrl_c_during_a_commit_loses_and_repeats_nothing(monkeypatch, commit, arrives, atomic):
    fail_a_commit(monkeypatch, commit, KeyboardInterrupt(), arrives=arrives)
    with pytest.raises(KeyboardInterrupt):
        two_steps(atomic=atomic).run()
    run = Run.get(Execution.objects.get().id)
    if not run.succeeded:
        run.recover()
    assert (run.value, Effect.objects.names()) == ("second", ["first", "second"])
