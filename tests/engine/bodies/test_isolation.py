"""Every guarantee holds at every isolation level."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from django.db import OperationalError, connection, connections, transaction
from django.db.models import F

from django_reactor import Halt, Lock, OrderedLock, Period, Reactor, Run, step
from django_reactor.models import Execution, Hold
from django_reactor.storage.journal.journal import Journal
from django_reactor.storage.queueing.leases import Lease
from django_reactor.storage.rescue import rescue
from django_reactor.storage.rescue.orphans import Orphan
from django_reactor.testing import drain
from tests.testapp.models import Account, Effect

pytestmark = pytest.mark.django_db(transaction=True)

LEVELS = [
    ("postgresql", {"isolation_level": 3}),
    ("postgresql", {"isolation_level": 4}),
    ("postgresql", {"options": r"-c default_transaction_isolation=repeatable\ read"}),
    ("postgresql", {"options": "-c default_transaction_isolation=serializable"}),
    ("mysql", {"isolation_level": "repeatable read"}),
    ("mysql", {"isolation_level": "serializable"}),
    ("mysql", {"isolation_level": None}),
    (
        "mysql",
        {
            "isolation_level": "repeatable read",
            "init_command": "SET innodb_snapshot_isolation = ON",
        },
    ),
]


@pytest.fixture(autouse=True, params=LEVELS, ids=str)
def _level(request, monkeypatch, settings):
    vendor, options = request.param
    if vendor != connection.vendor:
        pytest.skip(f"needs {vendor}")
    settings.DJANGO_REACTOR = {"LEASE": 2}
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", options)
    yield
    connection.close()


def elsewhere(*calls):
    def call_and_close(call):
        try:
            return call()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(call_and_close, calls))


def test_one_of_four_callers_gets_a_period():
    together = threading.Barrier(4)

    class Payout(Reactor):
        key: int
        pay = step(lambda self: Effect.objects.record(f"paid {self.key}").pk)

        class Meta:
            limits = (Period(lambda key: key),)

    def at_once(reactor):
        together.wait(60)
        return reactor.run()

    for key in range(5):
        runs = elsewhere(*[partial(at_once, Payout(key=key))] * 4)
        assert sorted(run.status for run in runs) == ["completed", *["halted"] * 3]
    assert Effect.objects.count() == 5


def test_ticket_drawn_in_an_old_transaction_does_not_jump_the_line():
    class InTurn(Reactor):
        work = step(lambda self: None)

        class Meta:
            limits = (OrderedLock("line"),)

    # At these levels a project's own transaction may be refused, and it tries again.
    with suppress(OperationalError), transaction.atomic():
        Account.objects.count()
        elsewhere(InTurn().start)
        InTurn().start()
    assert Hold.objects.filter(state="held").count() == 1


def atomic(body, **options):
    calls = []

    class Atomic(Reactor):
        @step(atomic=True, **options)
        def write(self):
            calls.append(self.context.run_id)
            Effect.objects.record("write")
            return body(self.context.run_id)

        later = step(lambda self: None)

    return Atomic(), calls


def until_renewed(run_id):
    lease = Execution.objects.filter(id=run_id).values_list("lease_until", flat=True).get
    [first] = elsewhere(lease)
    while elsewhere(lease) == [first]:
        time.sleep(0.05)


def test_atomic_body_that_outlasts_a_heartbeat_and_a_waiter_runs_once():
    waiters = []

    def slow(run_id):
        if not waiters:
            waiters.extend(elsewhere(reactor.start))
            elsewhere(drain)
            until_renewed(run_id)

    reactor, calls = atomic(slow, limits=(Lock("one"),))
    run = reactor.run()
    assert (run.status, calls, Effect.objects.count()) == ("completed", [run.id], 1)
    drain()
    assert waiters[0].refresh().succeeded


def test_halt_during_an_atomic_body_waits_for_nothing_and_costs_it_nothing():
    reactor, calls = atomic(lambda run_id: elsewhere(Run(run_id).halt) and None)
    run = reactor.run()
    assert (run.status, list(run.results), len(calls)) == ("halted", ["write"], 1)
    assert Effect.objects.count() == 1


def test_atomic_body_that_was_taken_over_commits_nothing():
    def overtaken(run_id):
        def take_over():
            while held := Execution.objects.filter(token__isnull=False).values_list("id", "token"):
                rescue.after_death([Orphan(Lease(*pair), "sole") for pair in held])

        elsewhere(take_over)

    reactor, calls = atomic(overtaken)
    assert reactor.run().status == "aborted"
    assert (Effect.objects.count(), len(calls)) == (0, 1)


@pytest.mark.parametrize(("answer", "status"), [(None, "completed"), (Halt(), "halted")])
def test_worker_lost_just_after_an_atomic_commit_repeats_nothing(monkeypatch, answer, status):
    def die_once():
        if len(calls) == 1:
            monkeypatch.setattr(Journal, "settle_doubt", lambda self: 1 / 0)
            raise SystemExit

    reactor, calls = atomic(
        lambda _: transaction.on_commit(die_once) or answer, limits=(Lock("one"),)
    )
    run = reactor.start()
    with pytest.raises(SystemExit):
        drain()
    Execution.objects.update(lease_until=0)
    rescue.sweep()
    assert Hold.objects.exists() == bool(answer)
    drain()
    assert (run.refresh().status, len(calls), Effect.objects.count()) == (status, 1, 1)


def test_atomic_steps_that_conflict_run_again_and_each_counts_once():
    Account.objects.create()

    class Deposit(Reactor):
        @step(atomic=True)
        def add(self):
            Account.objects.get()
            time.sleep(0.01)
            Account.objects.update(balance=F("balance") + 1)

    runs = elsewhere(*[lambda: [Deposit().run().status for _ in range(5)]] * 4)
    assert (runs, Account.objects.get().balance) == ([["completed"] * 5] * 4, 20)
