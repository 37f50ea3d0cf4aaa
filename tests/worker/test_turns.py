"""Priorities and keys under each kind of worker."""

import pytest
from django.db.models import F

from django_reactor import start_all
from django_reactor.models import Execution
from django_reactor.storage.queueing import claims
from django_reactor.testing import drain
from django_reactor.worker import jobs
from tests.testapp.models import Effect
from tests.testapp.reactors.queueing import QueuedBill, QueuedNight
from tests.worker.test_without_redis import SETTINGS as WITHOUT_REDIS


def start_a_backlog():
    start_all([QueuedBill(tenant="last")], priority=-1)
    start_all([QueuedBill(tenant=x) for x in ["large"] * 40 + ["small"] * 3])
    QueuedBill(tenant="first").start(priority=1)


def assert_in_turn():
    names = Effect.objects.names()
    assert (len(names), names[0], names[-1]) == (45, "first", "last")
    assert names[1:7] == names[1:3] * 3
    assert set(names[1:3]) == {"large", "small"}


@pytest.mark.parametrize("env", [{}, WITHOUT_REDIS], ids=["with Redis", "without"])
def test_reactor_worker(worker, env):
    start_a_backlog()
    assert worker("--burst", "--concurrency", 1, env=env).wait() == 0
    assert_in_turn()


def test_a_stock_rqworker(spawn, eventually):
    start_a_backlog()
    spawn("rqworker", "--burst")
    eventually(lambda: Effect.objects.filter(name="last").exists())
    assert_in_turn()


def test_stock_jobs_that_each_carry_one_run_go_on_with_the_round(
    transactional_db, redis, monkeypatch
):
    monkeypatch.setattr(jobs, "_TURN", 0.05)
    for run in start_all([QueuedBill(tenant=x, seconds=0.05) for x in "aaaabbcc"])[:6]:
        jobs.carry(str(run.id), "default")
    assert sorted(Effect.objects.names()) == [*"aabbcc"]


def test_drain(db):
    start_a_backlog()
    drain()
    assert_in_turn()


def test_a_fan_out_makes_way_for_other_tenants_and_higher_priorities(worker, reached):
    large = QueuedNight(tenant="large", lengths=[0.02] * 3000).start()
    worker()
    reached("large")
    others = [
        QueuedBill(tenant="run").start(),
        QueuedNight(tenant="small", lengths=[0.02] * 5).start(),
        QueuedNight(tenant="large", lengths=[0.02] * 5).start(priority=1),
    ]
    assert [run.wait(30).status for run in others] == ["completed"] * 3
    assert not large.refresh().finished


def test_a_run_whose_worker_died_keeps_its_priority(worker, short_lease):
    run = QueuedBill(tenant="urgent").start(priority=1)
    claims.claim(run.id)
    Execution.objects.update(lease_until=F("lease_until") - 60)
    start_all([QueuedBill(tenant="large", seconds=0.1)] * 1500)
    worker(reactor={"LEASE": 1})
    assert run.wait(30).succeeded
