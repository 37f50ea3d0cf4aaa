"""The list of live workers, and `reactor workers` as a probe."""

import io
import json
import os
import signal
import time

import pytest
from django.core.management import CommandError, call_command

from django_reactor.inspection import fleet
from django_reactor.models import Execution, Worker
from django_reactor.worker.activity import Board
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.presence import Presence
from tests.support.costs import captured_queries
from tests.support.spawning import worker_pids

WITHOUT_REDIS = {"DJANGO_SETTINGS_MODULE": "tests.worker.settings_without_redis"}


@pytest.fixture(autouse=True)
def _one_queue(monkeypatch):
    """Other tests leave reactors with queues of their own in the registry."""
    monkeypatch.setattr(fleet, "declared_queues", lambda: ["default"])


def probe(*options):
    out = io.StringIO()
    try:
        call_command("reactor", "workers", *options, stdout=out)
    except CommandError as error:
        return error.returncode, out.getvalue() + str(error)
    return 0, out.getvalue()


def pids():
    return {worker.pid for worker in fleet.survey().workers}


def stored(queue, *due_times):
    Execution.objects.bulk_create(
        Execution(reactor="gone.Gone", status="queued", queue=queue, due_at=at) for at in due_times
    )


def test_with_the_database_alone_a_worker_is_listed_until_it_is_killed(
    worker, ready, eventually, settings
):
    settings.RQ_QUEUES = {}
    command = worker("default", "--threads", 2, env=WITHOUT_REDIS, reactor={"LEASE": 1})
    ready(command)
    eventually(pids)
    code, text = probe("--json")
    [listed] = json.loads(text)["workers"]
    assert (code, {listed["pid"]}) == (0, worker_pids(command))
    assert (listed["queues"], listed["threads"], listed["concurrency"]) == (["default"], 2, 100)
    assert "0/100" in probe()[1]

    command.kill()
    eventually(lambda: not pids())
    code, text = probe()
    assert (code, "No worker serves default" in text) == (1, True)


def test_a_child_that_dies_or_stops_is_dropped_without_waiting_for_it_to_lapse(
    worker, ready, eventually
):
    command = ready(worker("--threads", 3, reactor={"LEASE": 3000}))
    [first] = worker_pids(command)
    eventually(lambda: [(x.pid, x.rq_only) for x in fleet.survey().workers] == [(first, False)])
    os.kill(first, signal.SIGKILL)
    ready(command, 2)
    eventually(lambda: pids() == worker_pids(command) - {first})
    assert command.terminate() == 0
    assert pids() == set()


@pytest.mark.matrix_skip
def test_a_stock_rq_worker_counts_until_it_is_killed(spawn, eventually, redis):
    stock = spawn("rqworker", "default")
    [listed] = eventually(lambda: fleet.survey().workers)
    assert (listed.pid, listed.queues, listed.rq_only) == (stock.pid, ("default",), True)
    assert probe()[0] == 0
    stock.kill()
    eventually(lambda: probe()[0] == 1)
    assert redis.scard("rq:workers:default") == 1


@pytest.mark.django_db
def test_a_queue_is_in_use_while_a_run_waits_in_it_and_its_backlog_is_bounded(monkeypatch):
    monkeypatch.setattr(fleet, "MAX_BACKLOG", 3)
    now = time.time()
    stored("crowded", now - 600, *[now - 5] * 5)
    stored("finished", None)
    stored("later", now + 600)
    stored("short", now - 5, now - 5, None)
    queues = fleet.survey().queues
    assert [(x.name, x.backlog, x.backlog_is_larger) for x in queues] == [
        ("crowded", 3, True),
        ("default", 0, False),
        ("later", 0, False),
        ("short", 2, False),
    ]
    assert (queues[0].oldest_wait >= 599, queues[2].oldest_wait) == (True, None)
    assert "crowded 0 3+ 10 min" in " ".join(probe()[1].split())


@pytest.mark.django_db
def test_a_worker_reports_its_load_with_one_statement_and_only_now_and_then(monkeypatch):
    board, began = Board(4), time.monotonic()
    presence = Presence(WorkerOptions(["default"]), board)
    monkeypatch.setattr(time, "monotonic", lambda: began)
    presence.report_if_due()
    board.take()
    with captured_queries() as queries:
        for seconds in (0.25, 1, 3, 4, 5):
            monkeypatch.setattr(time, "monotonic", lambda seconds=seconds: began + seconds)
            presence.report_if_due()
    assert len([x for x in queries if "django_reactor_worker" in x["sql"]]) == 1
    assert Worker.objects.get().load == 1
