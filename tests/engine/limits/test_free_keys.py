"""A lock that nobody else wants costs no statement, and one that others come to works as ever."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import patch

import pytest
from django.db import OperationalError, connection, connections, transaction

from django_reactor import Lock, Reactor, Semaphore, step
from django_reactor.engine.limits.limiter import demand_of
from django_reactor.models import Execution, Hold, HoldKey
from django_reactor.state.holders import Holder
from django_reactor.storage.db import isolation
from django_reactor.storage.journal.commits import Writer
from django_reactor.storage.limits import grants, holds
from tests.engine.limits.places import (
    drained,
    held,
    holding,
    in_a_caller,
    limited,
    logged,
    until_parked,
)
from tests.support.costs import counting

pytestmark = pytest.mark.usefixtures("transactional_db")
_serial = count()


@pytest.fixture
def in_one_statement():
    if connection.vendor != "postgresql" or isolation.keeps_a_snapshot(connection):
        pytest.skip("Only PostgreSQL, at read committed, has the shortcut")


def chain(length, *, whole=(), each=lambda n: (), body=lambda: None):
    steps = {f"s{n}": step(lambda self: body(), limits=each(n)) for n in range(length)}
    meta = type("Meta", (), {"name": f"Chain{next(_serial)}", "limits": whole})
    return type(Reactor)(meta.name, (Reactor,), {"__module__": __name__, "Meta": meta, **steps})


def statements(work):
    with counting() as cost:
        work()
    return cost["statements"]


def kept_waiting():
    """How many statements wait for this connection's transaction."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_locks "
            "WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        )
        return cursor.fetchone()[0]


def nothing_is_left():
    return not Hold.objects.exists() and not HoldKey.objects.exists()


@pytest.mark.parametrize("length", [2, 20])
@pytest.mark.parametrize(
    "limits",
    [
        {"whole": (Lock("a"),)},
        {"whole": (Lock("a"), Semaphore("b", 2))},
        {"each": lambda n: (Lock("a"),) * (n == 1)},
        {"each": lambda n: (Lock("a"),)},
        {"whole": (Lock("a"),), "each": lambda n: (Lock(f"b{n}"), Lock("c"))},
    ],
)
def test_a_free_lock_costs_no_statement(limits, length, in_one_statement):
    locked = chain(length, **limits)
    assert locked().run().succeeded
    extra = statements(locked().run) - (length + 1)
    # A step's limits follow the reactor's, in a commit of their own.
    assert (extra, nothing_is_left()) == (len(limits) - 1, True)


def test_each_body_runs_under_its_own_hold_and_is_named_as_in_flight():
    def look():
        seen.append((*Hold.objects.values_list("path", "state").get(), "s" in named.get()))

    seen, named = [], Execution.objects.values_list("current", flat=True)
    chain(2, each=lambda n: (Lock("a"),), body=look)().run()
    assert seen == [("s0", "held", True), ("s1", "held", True)]


@in_a_caller
def test_one_that_comes_to_a_key_found_free_is_kept_out_and_then_woken(place):
    def meet():
        with ThreadPoolExecutor(1) as pool:
            waiters.append(pool.submit(start_another).result())

    def start_another():
        try:
            return until_parked(limited("root", Lock("k"))(tag="b").start())
        finally:
            connections.close_all()

    waiters = []
    assert limited(place, Lock("k"), body=meet)().run().succeeded
    assert (waiters[0].status, logged(), held()) == ("waiting", ["work a"], ["k"])
    assert (until_parked(waiters[0]).succeeded, nothing_is_left()) == (True, True)


def test_a_lock_is_not_passed_from_step_to_step_over_a_waiter():
    def meet():
        if not others:
            others.append(limited("root", Lock("k"))(tag="b").start())
            with transaction.atomic():
                holds.take(Holder(others[0].id, None, ""), [demand_of(Lock("k"), "k", None)])

    others = []
    run = chain(2, each=lambda n: (Lock("k", wait=0),), body=meet)().run()
    assert (run.failure.exception_class, run.failure.path) == ("LimitTimeout", "s1")
    assert Hold.objects.values_list("execution_id", "state").get() == (others[0].id, "held")


def test_a_release_sees_one_that_is_just_joining(in_one_statement, eventually):
    other, has_joined = limited("root", Lock("k"))(tag="b").start(), threading.Event()

    def join():
        with transaction.atomic():
            holds.take(Holder(other.id, None, ""), [demand_of(Lock("k"), "k", None)])
            has_joined.set()
            eventually(kept_waiting)
        connections.close_all()

    def meet():
        joining.append(pool.submit(join))
        has_joined.wait()

    joining = []
    with ThreadPoolExecutor(1) as pool:
        assert limited("root", Lock("k"), body=meet)().run().succeeded
    joining[0].result()
    assert Hold.objects.values_list("execution_id", "state").get() == (other.id, "held")


def test_an_executor_that_has_lost_its_lease_releases_nothing():
    def lose_the_lease():
        Execution.objects.update(token=None, version=10**6)

    limited("root", Lock("k"), body=lose_the_lease)().run()
    assert (held(), HoldKey.objects.count()) == (["k"], 1)
    assert limited("root", Lock("k", wait=0))().run().failed


def test_a_run_that_waits_names_no_step():
    with holding(Lock("k")):
        run = until_parked(limited("root", Lock("k"))().start())
        assert (Execution.objects.get(id=run.id).current, run.trace) == ("", [])
    assert drained(run).succeeded


def test_a_repeated_key_and_a_partly_free_pair_leave_no_row():
    reactor = limited("root", Lock("k"))
    assert reactor().run(key="once").id == reactor().run(key="once").id
    with holding(Lock("a")):
        assert limited("root", Lock("a", wait=0), Lock("b"), Lock("c"))().run().failed
    assert nothing_is_left()


@pytest.mark.parametrize("lost", range(3))
@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_that_takes_passes_or_releases_may_be_lost(lost, arrives, in_one_statement):
    def losing(writer, commit, write=Writer.write):
        if next(sent) != lost:
            return write(writer, commit)
        if arrives:
            write(writer, commit)
        connection.close()
        raise OperationalError("server closed the connection unexpectedly")

    sent, seen = count(), []
    reactor = chain(2, each=lambda n: (Lock("k"),), body=lambda: seen.append(held()))
    with patch.object(Writer, "write", losing):
        assert reactor().run().succeeded
    assert (seen, nothing_is_left()) == ([["k"], ["k"]], True)


@pytest.mark.parametrize("at", [0, 1])
def test_a_take_may_arrive_after_it_was_sent_again(at, in_one_statement, eventually):
    def call():
        try:
            connection.ensure_connection()
            lines.append(connection.connection.fileno())
            return reactor().run()
        finally:
            connections.close_all()

    def let_only_the_first_go_on(writer, commit, write=Writer.write):
        if commit.swap and commit.swap.taker and next(sent):
            is_sent_again.set()
            eventually(held)
        return write(writer, commit)

    lines, seen, sent, is_sent_again = [], [], count(), threading.Event()
    reactor = chain(2, each=lambda n: (Lock("k"),) * (n == at), body=lambda: seen.append(held()))
    with patch.object(Writer, "write", let_only_the_first_go_on), ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            grants.lock_keys([demand_of(Lock("k"), "k", None).digest])
            calling = pool.submit(call)
            eventually(kept_waiting)
            # The server does not notice that a statement which waits has lost its client.
            with socket.socket(fileno=os.dup(lines[0])) as line:
                line.shutdown(socket.SHUT_RDWR)
            eventually(is_sent_again.is_set)
            transaction.set_rollback(True)
        assert calling.result().succeeded
    assert (len(seen), seen[at], nothing_is_left()) == (2, ["k"], True)


def test_runs_that_contend_cost_the_same_however_many():
    def cost(many):
        with counting() as cost:
            with holding(Lock("k")):
                runs = [reactor().start() for _ in range(many)]
                until_parked(runs[0])
            assert until_parked(runs[-1]).succeeded
        return cost["statements"] / many, cost["rows"] / many

    reactor = chain(1, whole=(Lock("k"),))
    few, many = cost(5), cost(50)
    assert many[0] <= few[0]
    assert many[1] <= few[1] + 2
