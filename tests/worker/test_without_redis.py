"""With no `RQ_QUEUES`, workers need only the database."""

import os

import pytest

from django_reactor import Lock, Reactor, interrupt, map_each, ref, step
from django_reactor.models import Execution
from django_reactor.storage.queueing import claims
from tests.testapp.models import Effect
from tests.testapp.reactors.worker_sagas import (
    WorkerDispatcher,
    WorkerMeeting,
    WorkerNap,
    WorkerOrder,
    WorkerOrderOnOtherQueue,
    do,
)

SETTINGS = {"DJANGO_SETTINGS_MODULE": "tests.worker.settings_without_redis"}
START_WORKER = f"""
import sys, {__name__}
from django.core.management import execute_from_command_line
execute_from_command_line(["manage.py", "reactor_worker", *sys.argv[1:]])
"""


class PolledApproval(Reactor):
    approval = interrupt()

    @step
    def where(self):
        return os.getpid()


class PolledLock(Reactor):
    @step(limits=[Lock("polled")])
    def inside(self):
        do(self, "enter")
        do(self, "leave")


class PolledMeetings(Reactor):
    sizes: list[int]

    places = map_each(WorkerMeeting, over=ref("sizes"), item="size", fan_out=True, collect=list)


@pytest.fixture(autouse=True)
def _nothing_connects_to_redis(settings, redis):
    del settings.RQ_QUEUES
    before = redis.info()["total_connections_received"]
    yield
    assert redis.info()["total_connections_received"] == before


@pytest.fixture
def worker(spawn):
    """The command, in a process that knows this module's reactors."""

    def worker(*arguments, env=None):
        return spawn.python(START_WORKER, *map(str, arguments), env=SETTINGS | (env or {}))

    return worker


def test_a_burst_does_what_its_work_makes_due_without_a_complaint(worker, caplog):
    WorkerDispatcher().start()
    later = WorkerOrder().start(delay=3600)
    burst = worker("--burst", "--processes", 2, "--threads", 2)
    assert burst.wait() == 0
    assert Effect.objects.names() == ["reserve", "charge", "ship"]
    assert later.refresh().status == "queued"
    assert [line for line in burst.output.splitlines() if " INFO " not in line] == []
    assert [record for record in caplog.records if record.levelname != "INFO"] == []


def test_any_name_is_a_queue_and_only_those_named_are_served(worker, settings):
    settings.DJANGO_REACTOR = {"QUEUE": "any name"}
    here, there = WorkerOrder().start(), WorkerOrderOnOtherQueue().start()
    assert worker("any name", "--burst").wait() == 0
    assert (here.refresh().status, there.refresh().status) == ("completed", "queued")


def test_an_idle_worker_takes_starts_timers_retries_and_resumes(worker, ready):
    process = ready(worker())
    nap, approval = WorkerNap(seconds=0.2).start(delay=0.2), PolledApproval().start()
    assert approval.wait(30).status == "paused"
    assert approval.resume("approval", True, background=True).wait(30).value != os.getpid()
    assert approval.succeeded
    assert nap.wait(30).succeeded
    assert Effect.objects.names(nap.id) == ["before", "flaky", "flaky"]
    assert process.terminate() == 0


def test_a_lock_goes_to_the_runs_that_wait_for_it(worker, reached, open_gate, eventually):
    runs = [PolledLock().start() for _ in range(3)]
    worker("--threads", 3, env={"HOLD": "enter"})
    reached("enter")
    eventually(lambda: Execution.objects.filter(status="waiting").count() == 2)
    open_gate()
    assert all(run.wait(30).succeeded for run in runs)
    assert [name for name in Effect.objects.names() if name != "gate"] == ["enter", "leave"] * 3


def test_a_fan_out_spreads_over_every_thread_of_every_process(worker, ready):
    ready(worker("--processes", 2, "--threads", 3), 2)
    places = set(PolledMeetings(sizes=[6] * 6).start().wait(30).value)
    assert len(places) == 6
    assert len({pid for pid, _ in places}) == 2


@pytest.mark.usefixtures("short_lease")
def test_a_killed_workers_run_goes_on_from_the_step_in_flight(worker, reached):
    run = WorkerOrder().start()
    doomed = worker(env={"HOLD": "charge"})
    reached("charge")
    doomed.kill()
    worker()
    assert run.wait(30).succeeded
    assert Effect.objects.names(run.id) == ["reserve", "charge", "charge", "ship"]


def test_one_query_looks_at_every_queue(transactional_db, django_assert_num_queries):
    WorkerOrderOnOtherQueue().start()
    WorkerOrder().start(delay=60)
    with django_assert_num_queries(1):
        assert claims.busy_queues(["default", "other", "unused"]) == ["other"]
