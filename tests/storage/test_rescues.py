"""Leases are renewed and rescued in batches, and a lapse is held only against a lone run."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.db import connection, transaction

from django_reactor import notifiers
from django_reactor.codec import failures
from django_reactor.models import Execution, StepRecord
from django_reactor.state.record import Record
from django_reactor.statuses import Request
from django_reactor.storage.db import database
from django_reactor.storage.queueing import leases
from django_reactor.storage.queueing.leases import RESCUE_JUMP, Lease
from django_reactor.storage.rescue import orphans, rescue
from django_reactor.storage.rescue.orphans import Orphan
from django_reactor.storage.rescue.rescue import Rescuer
from tests.support.costs import captured_queries

pytestmark = pytest.mark.django_db(transaction=True)
needs_row_locks = pytest.mark.skipif(connection.vendor == "sqlite", reason="it has only one lock")


@pytest.fixture(autouse=True)
def clock(monkeypatch, settings, redis):
    """The rescuer's own, which moves only when a test says so."""
    settings.DJANGO_REACTOR = {"LEASE": 60}
    clock = SimpleNamespace(now=1000.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in (rescue, orphans):
        monkeypatch.setattr(module, "time", clock)
    return clock


def held(count, *, lanes=False, arguments="", **columns):
    """Executions that one process claimed together, each in a step, with leases long lapsed."""
    common = {"reactor": "shop.Order", "status": "running", "queue": "default"}
    lease = {"token": uuid4(), "lease_until": 1, "owner": "a host, process 7"}
    if lanes:
        columns |= {"kind": "lane", "parent": Execution.objects.create(**common)}

    def flight(n):
        place = (n + 1, f"each[{n}].charge") if lanes else (None, "charge")
        return Record(*place, "step", "run", 1, 0, "", arguments).in_flight()

    rows = [Execution(**common | lease | {"current": flight(n)} | columns) for n in range(count)]
    return [Lease(x.id, x.token) for x in Execution.objects.bulk_create(rows)]


def rows(some):
    return Execution.objects.filter(id__in=[x.execution_id for x in some])


def still_held():
    return set(Execution.objects.exclude(token=None).values_list("id", "token"))


def crashes():
    return Counter(Execution.objects.values_list("crashes", flat=True))


def sweep_past_the_grace(clock, rescuer=None):
    rescuer = rescuer or Rescuer()
    rescuer.sweep()
    clock.sleep(1)
    rescuer.sweep()


@contextmanager
def locked(some):
    """As by a user's transaction."""
    has_them, let_go = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            for lease in some:
                rows([lease]).update(reason="held")
            has_them.set()
            let_go.wait(60)
        connection.close()

    with ThreadPoolExecutor(1) as pool:
        holding = pool.submit(hold)
        try:
            assert has_them.wait(60)
            yield let_go
        finally:
            let_go.set()
            holding.result()


@pytest.mark.parametrize("lanes", [False, True])
@pytest.mark.parametrize("way", ["death", "lapse"])
def test_ten_times_as_many_rescues_take_no_more_statements(clock, monkeypatch, way, lanes):
    hints = []
    monkeypatch.setattr(notifiers.for_queue("default"), "work_is_due", hints.append)

    def statements(count):
        some, rescuer = held(count, lanes=lanes), Rescuer()
        rescuer.sweep()
        clock.sleep(1)
        with captured_queries() as queries:
            if way == "death":
                assert rescue.after_death([Orphan(x, "shared") for x in some]) == []
            else:
                assert rescuer.sweep()
        due = rows(some).filter(due_at__lte=database.Now(), token=None, lease_until=None)
        assert due.filter(current="", crashes=1, version=RESCUE_JUMP).count() == count
        return len(queries)

    assert statements(20) == statements(200) < 15
    assert [len(work) for work in hints] == [20, 200]
    records = StepRecord.objects.filter(status="interrupted")
    assert [failures.loads(x.failure).path == x.path for x in records] == [True] * 220


def test_each_of_a_batch_gets_what_is_its_own():
    groups = {
        "bystander": (held(1, crashes=4), "none", None),
        "late": (held(1), "none", 3),
        "spared": (held(1, crashes=4), "shared", None),
        "culprit": (held(1, crashes=4), "sole", None),
        "caller": (held(1, in_caller=True), "sole", None),
        "locker": (held(1, in_caller=True, has_holds=True, on_abort="resume"), "sole", None),
        "recorded": (held(1), "shared", None),
        "between": (held(1, current=""), "shared", None),
    }
    [recorded] = groups["recorded"][0]
    StepRecord.objects.create(execution_id=recorded.execution_id, path="charge", status="done")
    assert rescue.after_death([Orphan(x[0], *rest) for x, *rest in groups.values()]) == []

    def fate(row):
        cause = failures.loads(row.termination).exception_class
        records = [x.status for x in row.records.all()]
        return row.status, row.crashes, row.requests, bool(row.due_at), cause, records

    lost = ("ProcessLost", ["interrupted"])
    assert {name: fate(rows(group[0]).get()) for name, group in groups.items()} == {
        "bystander": ("running", 4, 0, True, *lost),
        "late": ("running", 0, 0, True, "ProcessTimedOut", ["interrupted"]),
        "spared": ("running", 4, 0, True, *lost),
        "culprit": ("running", 5, Request.ABORT, True, *lost),
        "caller": ("aborted", 0, 0, False, *lost),
        "locker": ("aborted", 0, 0, True, *lost),
        "recorded": ("running", 1, 0, True, "ProcessLost", ["done"]),
        "between": ("running", 1, 0, True, "ProcessLost", []),
    }


def test_large_arguments_do_not_overflow_a_statement():
    some = held(1, arguments="x" * 700_000) + held(4)
    assert rescue.after_death([Orphan(x) for x in some]) == []
    assert sorted(len(x.arguments) for x in StepRecord.objects.all()) == [0, 0, 0, 0, 700_000]


def test_a_token_that_is_held_for_another_execution_neither_renews_nor_rescues():
    [first], [second] = held(1), held(1)
    crossed = [Lease(first.execution_id, second.token, 0), Lease(second.execution_id, first.token)]
    leases.renew(crossed)
    assert rescue.after_death([Orphan(x) for x in crossed]) == []
    assert Execution.objects.filter(lease_until=1).count() == 2
    first.renewed_at = 0
    leases.renew([*crossed, first])
    assert (crossed[0].renewed_at, first.renewed_at > 0) == (0, True)
    assert Execution.objects.get(lease_until=1).id == second.execution_id


def test_ten_thousand_leases_are_renewed_and_then_rescued(clock):
    some = held(10_000)
    with captured_queries() as queries:
        leases.renew(some)
    assert len(queries) <= 125
    assert Execution.objects.filter(lease_until__gt=database.Now()).count() == 10_000
    Execution.objects.update(lease_until=1)
    sweep_past_the_grace(clock)
    assert (still_held(), StepRecord.objects.count()) == (set(), 10_000)


def test_a_sweep_that_runs_out_of_time_leaves_the_rest_to_the_next_without_a_new_wait(clock):
    def slowly(execute, *arguments):
        clock.sleep(0.02)
        return execute(*arguments)

    held(450)
    rescuer, progress = Rescuer(), []
    rescuer.sweep()
    clock.sleep(1)
    with connection.execute_wrapper(slowly):
        while rescuer.sweep():
            progress.append((len(still_held()), rescuer.is_behind))
    assert progress == [(250, True), (50, True), (0, False)]


@needs_row_locks
def test_locked_rows_hold_up_no_other_renewal_or_rescue(clock):
    busy, free, lanes = held(210), held(5), held(2, lanes=True)
    their_run = Lease(rows(lanes)[0].parent_id, None)
    with locked([*busy, their_run]):
        leases.renew(busy + free)
        assert Execution.objects.filter(lease_until__gt=1).count() == 5
        dead = [Orphan(x) for x in (busy[0], free[0], lanes[0])]
        assert set(rescue.after_death(dead)) == {dead[0], dead[2]}
        for lease in free[1:]:
            rows([lease]).update(lease_until=2)
        sweep_past_the_grace(clock)
        assert still_held() == {x.pair for x in busy + lanes}


@needs_row_locks
@pytest.mark.parametrize("seen_free_first", [False, True])
def test_the_grace_counts_from_when_a_lock_was_let_go(clock, seen_free_first):
    [alive, _] = some = held(2)
    rescuer = Rescuer()
    if seen_free_first:
        rescuer.sweep()
    with locked(some):
        rescuer.sweep()
        clock.sleep(5)
    for _ in range(4):
        rescuer.sweep()
        clock.sleep(0.25)
    assert len(still_held()) == 2
    leases.renew([alive])
    rescuer.sweep()
    assert still_held() == {alive.pair}


@pytest.mark.skipif(connection.vendor != "sqlite", reason="the others do not wait")
def test_the_grace_begins_again_after_a_wait_for_sqlites_lock(clock):
    some, rescuer = held(1), Rescuer()
    rescuer.sweep()
    with locked(some) as let_go:

        def waiting(execute, sql, *rest):
            if not sql.startswith("SELECT") and not let_go.is_set():
                clock.sleep(3)
                let_go.set()
            return execute(sql, *rest)

        with connection.execute_wrapper(waiting):
            rescuer.sweep()
    assert still_held()
    sweep_past_the_grace(clock, rescuer)
    assert not still_held()


@needs_row_locks
def test_a_look_from_within_a_transaction_keeps_nobody_from_renewing():
    some = held(1)
    with transaction.atomic(), ThreadPoolExecutor(1) as pool:
        assert Rescuer().sweep()
        pool.submit(lambda: (leases.renew(some), connection.close())).result()
    assert rows(some).get().lease_until > 1


def test_runs_that_keep_dying_together_are_never_aborted(clock):
    held(201)
    for expected in (1, 2, 3, 4, 4, 4):
        Execution.objects.update(token=uuid4(), lease_until=1, due_at=None)
        sweep_past_the_grace(clock)
        assert crashes() == {expected: 201}


def test_the_last_of_a_process_is_spared_by_a_rescuer_that_never_saw_the_others(clock):
    held(1)
    late = held(1, crashes=4, lease_until=database.now() + 15)
    sweep_past_the_grace(clock)
    Execution.objects.filter(token=None).update(owner="its heir")
    rows(late).update(lease_until=1)
    sweep_past_the_grace(clock)
    assert (still_held(), crashes()) == (set(), {1: 1, 4: 1})


@needs_row_locks
def test_one_that_was_locked_while_the_others_were_rescued_is_spared_too(clock):
    some, rescuer = held(2, crashes=4), Rescuer()
    with locked(some[:1]):
        sweep_past_the_grace(clock, rescuer)
    sweep_past_the_grace(clock, rescuer)
    assert (still_held(), crashes()) == (set(), {4: 2})


def test_racing_rescuers_rescue_each_once_and_abort_none(monkeypatch):
    def race(_):
        rescuer = Rescuer()
        while rescuer.sweep():
            pass
        connection.close()

    monkeypatch.setattr(rescue, "beat_interval", lambda: 0)
    held(601, crashes=4)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(race, range(3)))
    assert (crashes(), StepRecord.objects.count()) == ({4: 601}, 601)


def test_a_lone_culprit_is_aborted_whatever_else_has_its_name_or_lapses_with_it(clock):
    culprit = held(1, crashes=4)
    held(1, in_caller=True)
    held(2, owner="a host, process 8")
    held(1, lease_until=database.now() + 60)
    sweep_past_the_grace(clock)
    assert rows(culprit).values_list("crashes", "requests").get() == (5, Request.ABORT)
