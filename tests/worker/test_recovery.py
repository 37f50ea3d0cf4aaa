"""No crash loses a run, and only the step in flight repeats."""

import time
from collections import Counter

import django_rq
import pytest
from django.db import transaction

from django_reactor import Run
from django_reactor.models import Execution
from tests.testapp.models import Effect
from tests.testapp.reactors.worker_sagas import WorkerKiller, WorkerLabels, WorkerOrder

pytestmark = pytest.mark.usefixtures("short_lease")


def effects(run):
    return " ".join(Effect.objects.names(run.id))


def labels_printed():
    return Counter(Effect.objects.filter(name__startswith="label").values_list("name", flat=True))


@pytest.mark.parametrize(
    ("held", "status", "expected"),
    [
        ("charge", "completed", "reserve charge charge ship"),
        ("refund", "failed", "reserve charge ship refund refund release"),
    ],
)
def test_a_killed_workers_run_goes_on_from_the_step_in_flight(
    worker, reached, held, status, expected
):
    run = WorkerOrder(fail=status == "failed").start()
    doomed = worker(env={"HOLD": held})
    reached(held)
    doomed.kill()
    worker()
    assert run.wait(30).status == status
    assert effects(run) == expected


def test_a_worker_killed_in_a_fan_out_repeats_only_the_element_in_flight(worker, reached):
    run = WorkerLabels(numbers=list(range(60))).start()
    doomed = worker(env={"HOLD": "label 30"})
    reached("label 30")
    doomed.kill()
    worker("--threads", 2)
    assert run.wait(30).value == list(range(0, 120, 2))
    assert labels_printed() == {f"label {n}": 2 if n == 30 else 1 for n in range(60)}


def test_a_worker_thawed_after_its_lease_starts_nothing_more(worker, reached, open_gate, freeze):
    run = WorkerOrder().start()
    frozen = worker(env={"HOLD": "charge"})
    reached("charge")
    freeze(frozen)
    heir = worker()
    assert run.wait(30).value == "shipped"
    trace = [(entry.path, entry.attempt, entry.status) for entry in run.trace]
    heir.kill()
    open_gate()
    frozen.thaw()
    assert WorkerOrder().start().wait(30).succeeded
    assert effects(run) == "reserve charge charge ship"
    assert [(entry.path, entry.attempt, entry.status) for entry in run.refresh().trace] == trace


def test_a_step_five_leases_long_runs_once(worker, reached, open_gate):
    run = WorkerOrder().start()
    worker("--processes", 2, env={"HOLD": "charge"})
    reached("charge")
    time.sleep(5)
    open_gate()
    assert run.wait(30).succeeded
    assert effects(run) == "reserve charge ship"


def test_flushing_redis_in_a_map_loses_and_repeats_nothing(worker, reached, open_gate, redis):
    run = WorkerLabels(numbers=list(range(60))).start()
    worker(env={"HOLD": "label 30"})
    reached("label 30")
    behind = WorkerOrder().start()
    redis.flushall()
    open_gate()
    assert run.wait(30).value == list(range(0, 120, 2))
    assert labels_printed() == {f"label {n}": 1 for n in range(60)}
    assert behind.wait(30).succeeded


def test_a_run_started_while_redis_is_down_runs_once_it_is_back(worker, redis_server):
    redis_server.stop()
    run = WorkerOrder().start()
    assert run.status == "queued"
    redis_server.start()
    assert worker("--burst").wait() == 0
    assert run.refresh().value == "shipped"


def test_a_start_that_is_rolled_back_leaves_no_run_and_no_job(transactional_db, redis):
    with transaction.atomic():
        WorkerOrder().start()
        transaction.set_rollback(True)
    assert not Execution.objects.exists()
    assert django_rq.get_queue().count == 0


def test_duplicated_jobs_run_each_step_once(worker):
    run = WorkerOrder().start()
    queue = django_rq.get_queue()
    [job] = queue.jobs
    for _ in range(4):
        queue.push_job_id(job.id)
        queue.enqueue(job.func_name, *job.args)
    assert worker("--burst", "--threads", 4).wait() == 0
    assert run.refresh().succeeded
    assert effects(run) == "reserve charge ship"
    assert (queue.count, queue.failed_job_registry.count) == (0, 0)


def test_a_killed_callers_run_is_treated_as_on_abort_says(spawn, worker, eventually):
    script = """
        import sys, threading
        from tests.testapp.reactors import worker_sagas
        for name in sys.argv[1:]:
            threading.Thread(target=getattr(worker_sagas, name)().run).start()
    """
    names = ["WorkerOrder", "WorkerOrderUndoneOnAbort", "WorkerOrderResumedOnAbort"]
    caller = spawn.python(script, *names, env={"HOLD": "charge"})
    eventually(lambda: Effect.objects.filter(name="charge").count() == 3)
    caller.kill()
    worker()
    runs = {
        run.reactor: run for run in map(Run.get, Execution.objects.values_list("id", flat=True))
    }
    manual, undone, resumed = (runs[f"testapp.{name}"] for name in names)
    eventually(lambda: manual.refresh().status == "aborted")
    eventually(lambda: undone.refresh().status == "undone")
    eventually(lambda: resumed.refresh().status == "completed")
    assert effects(manual) == "reserve charge"
    assert effects(undone) == "reserve charge void release"
    assert effects(resumed) == "reserve charge charge ship"
    assert manual.recover(background=True).wait(30).value == "shipped"


@pytest.mark.slow
def test_a_run_that_ends_its_worker_five_times_is_aborted(worker):
    runs = [WorkerKiller(how=how).start() for how in ("signal", "exit")]
    worker("--processes", 2, reactor={"LEASE": 0.5})
    for run in runs:
        assert run.wait(60).status == "aborted"
    assert WorkerOrder().start().wait(30).succeeded
    assert [effects(run) for run in runs] == ["kill kill kill kill kill"] * 2
