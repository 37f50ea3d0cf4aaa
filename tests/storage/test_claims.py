"""Who is claimed next: by priority, the keys in turn, at a cost that no backlog changes."""

import threading
from collections import Counter

import pytest
from django.db import connection, connections, transaction

from django_reactor import start_all
from django_reactor.engine.execute import execute_on_worker
from django_reactor.models import Execution
from django_reactor.notifiers.base import TrackTurns
from django_reactor.storage.db.database import Now
from django_reactor.storage.queueing import claims, tracks
from django_reactor.testing import fast_forward
from tests.support.costs import counting
from tests.testapp.reactors.queueing import QueuedBill, QueuedNight, QueuedPing, QueuedReminder

pytestmark = pytest.mark.django_db


def bills(tenants, **options):
    """One for each letter. A dash has no key."""
    return start_all([QueuedBill(tenant=None if x == "-" else x) for x in tenants], **options)


def tenants_of(executions):
    runs = Execution.objects.in_bulk([x.id for x in executions])
    return "".join(runs[x.id].inputs.split('"')[3][:1] if x.fair_key else "-" for x in executions)


@pytest.fixture
def take():
    """Claims as one worker does, and gives the tenants in order."""
    turns = TrackTurns()

    def take(limit=1, times=1, suspects=False):
        claimed = (
            claims.claim_next("default", limit, suspects=suspects, turns=turns)
            for _ in range(times)
        )
        return "".join(map(tenants_of, claimed))

    return take


def rows_of(runs):
    return Execution.objects.filter(id__in=[run.id for run in runs])


@pytest.mark.parametrize("limit", [1, 2, 7, 50])
def test_higher_priorities_go_first_and_each_in_order(limit):
    started = [(x, QueuedBill().start(priority=x).id) for x in (0, -100, 5, 0, 100, -1, 5) * 2]
    bills("-", priority=100, delay=60)
    bills("-", priority=100, queue="other")
    claimed = []
    while more := claims.claim_next("default", limit, suspects=False):
        claimed += [(x.priority, x.id) for x in more]
    assert claimed == sorted(started, key=lambda x: -x[0])


@pytest.mark.parametrize("limit", [1, 2, 4, 12])
def test_keys_take_turns_and_those_without_one_share_a_turn(take, limit):
    bills("a" * 30 + "-" * 30 + "b" * 4)
    first = take(limit, 12 // limit)
    assert first == first[:3] * 4
    assert set(first) == set("ab-")
    assert Counter(take(limit, 12 // limit)) == {"a": 6, "-": 6}


def test_a_tenant_alone_gets_all_the_room_and_a_late_one_is_next(take):
    bills("a" * 60)
    assert take(20) == "a" * 20
    bills("b" * 20)
    assert take(1, 6) == "bababa"


def test_work_of_a_higher_priority_does_not_restart_the_round(take):
    bills("abc" * 4)
    seen = ""
    for _ in range(6):
        bills("z", priority=1)
        seen += take(1, 2)
    assert Counter(seen) == {"z": 6, "a": 2, "b": 2, "c": 2}


@pytest.mark.parametrize("limit", [1, 5, 16, 40])
def test_more_keys_than_one_claim_reads_get_equal_shares(take, limit):
    bills("abcdefghijklmnopqrst" * 45)
    shares = Counter(take(limit, 160 // limit if limit > 1 else 40))
    assert len(shares) == 20
    assert max(shares.values()) - min(shares.values()) <= limit // 8


def test_runs_that_have_slept_take_turns_too(take):
    start_all([QueuedReminder(tenant=x) for x in "a" * 10 + "bb"])
    for execution in claims.claim_next("default", 12, suspects=False):
        execute_on_worker(execution, threading.Event())
    assert take() == ""
    fast_forward.by(3601, interrupts_by=0)
    assert take(1, 4) in ("abab", "baba")


def test_one_that_comes_due_behind_a_crowd_is_seen_at_once(take, monkeypatch):
    monkeypatch.setattr(tracks, "_AT_ONCE", 5)
    bills("a" * 50, delay=10)
    bills("b", delay=20, priority=1)
    fast_forward.by(21, interrupts_by=0)
    assert take() == "b"
    assert take(4, 13) == "a" * 50


def test_what_a_process_that_knows_no_tracks_has_rescheduled_is_neither_early_nor_lost(take):
    asleep, ended = bills("abcdefghijkl", priority=9), bills("m" * 20, priority=9)
    rows_of(asleep).update(due_at=Now() + 60)
    rows_of(ended).update(due_at=None)
    rows_of(bills("z", priority=1, delay=60)).update(due_at=Now())
    bills("-m")
    assert take(1, 4)[0] == "z"
    assert not Execution.objects.filter(due_at__lte=Now()).exists()
    assert not rows_of(asleep).exclude(token=None).exists()
    rows_of(asleep).update(due_at=Now())
    assert sorted(take(20)) == [*"abcdefghijkl"]


@pytest.mark.parametrize("delay", [0, 60], ids=["on its track", "aside"])
def test_a_suspect_is_left_to_the_quarantine_and_found_there(take, delay):
    bills("a" * 5, priority=-1)
    suspects = [*bills("s", priority=1, delay=delay), *bills("-")]
    rows_of(suspects).update(crashes=1, due_at=Now())
    assert take(1, 2) == "aa"
    assert {x[0] for x in claims.suspects("default", 2)} == {run.id for run in suspects}
    assert take(1, 2, suspects=True) == "s-"


def test_a_suspect_that_was_cleared_where_it_stood_is_claimed(take):
    rows = rows_of(bills("s"))
    rows.update(crashes=1)
    assert take(1, 2) == ""
    rows.update(crashes=0)
    assert take() == "s"


def test_a_look_for_certain_reactors_keeps_to_priorities_and_turns():
    bills("a" * 5)
    start_all([QueuedPing(tenant=x) for x in "aaaabbbb"])
    QueuedPing(tenant="z").start(priority=1)
    turns, name = TrackTurns(), Execution.objects.get(priority=1).reactor
    claimed = [
        claims.claim_first_of("default", [name], 1, within=100, turns=turns) for _ in range(10)
    ]
    order = "".join(map(tenants_of, claimed))
    assert (order[0], sorted(order[1:])) == ("z", [*"aaaabbbb"])
    assert order[1:3] in ("ab", "ba")


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite locks no row")
@pytest.mark.django_db(transaction=True)
def test_locked_rows_hold_up_nobody_and_change_no_order(take, redis):
    bills("-" * 3)
    locked = [*bills("a" * 12, priority=2), *bills("b" * 12, priority=1)]
    bills("b", priority=1)
    has_locked, done = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            for run in locked:
                rows_of([run]).select_for_update().get()
            has_locked.set()
            done.wait(60)
        connections.close_all()

    (thread := threading.Thread(target=hold)).start()
    try:
        assert has_locked.wait(60)
        assert take(1, 5) == "b---"
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    ("other", "options", "yields"),
    [
        ("a", {}, False),
        ("b", {}, True),
        ("a", {"priority": 1}, True),
        ("b", {"priority": -1}, False),
    ],
)
def test_a_lane_makes_way_for_another_lane_whose_turn_it_is(other, options, yields):
    def lane_of(tenant, **options):
        run = QueuedNight(tenant=tenant, lengths=[0]).start(**options)
        execute_on_worker(claims.claim(run.id), threading.Event())
        return Execution.objects.get(parent_id=run.id)

    lane = claims.claim(lane_of("a").id)
    lane_of(other, **options)
    assert claims.others_wait(lane) is yields


def test_a_claim_with_neither_feature_costs_what_it_did():
    bills("---")
    with counting() as cost:
        assert len(claims.claim_next("default", 2, suspects=False)) == 2
    # Elsewhere: a look, a savepoint and its release, SQLite's lock, the ids, the lease, the rows.
    assert cost["statements"] == {"postgresql": 1, "mysql": 6, "sqlite": 7}[connection.vendor]


def test_a_claim_costs_the_same_with_ten_times_the_runs_keys_and_priorities():
    def cost_with(size):
        Execution.objects.all().delete()
        tenants = [str(n) for n in range(size)]
        bills(tenants * 5)
        bills(tenants, delay=60, priority=100)
        for n in range(size):
            bills("a", priority=-1 - n)
        with counting() as cost:
            assert len(claims.claim_next("default", 4, suspects=False)) == 4
        return cost["statements"], cost["rows"]

    assert cost_with(10) == cost_with(100)
