"""A step that hangs, crashes or misuses its process harms no other run."""

import os
import signal
from collections import Counter

import pytest
from django.db import connection

from django_reactor.models import Execution
from django_reactor.storage.queueing import claims
from django_reactor.storage.queueing.leases import Lease
from django_reactor.storage.rescue import rescue
from django_reactor.storage.rescue.orphans import Orphan
from django_reactor.storage.rescue.revocation import MAX_CRASHES
from tests.support.spawning import has_ended, worker_pids
from tests.testapp.models import Account, Effect
from tests.testapp.reactors import bad_neighbours as bad
from tests.testapp.reactors.worker_sagas import WorkerOrder

#: Longer than any test waits, so that nothing here can be put down to a lease that lapsed.
LONG_LEASE = {"LEASE": 3600}


def count(name):
    return Effect.objects.filter(name=name).count()


def test_a_worker_whose_threads_all_hang_is_replaced_and_each_times_out(worker):
    runs = [bad.Hanging().start() for _ in range(8)]
    worker("--threads", 8, reactor=LONG_LEASE)
    for run in runs:
        assert (run.wait(60).status, run.failure.exception_class) == ("failed", "TimeoutError")
        assert run.failure.step == "call"
        names = Effect.objects.names(run.id)
        assert names == ["reserve", "call", "cancel after TimeoutError", "release"]
    assert WorkerOrder().start().wait(60).succeeded


@pytest.mark.matrix_skip
def test_a_process_is_ended_only_once_its_other_steps_have_finished(worker, reached, open_gate):
    healthy = WorkerOrder().start()
    process = worker("--threads", 2, reactor=LONG_LEASE, env={"HOLD": "charge"})
    first = reached("charge").pid
    hanging = bad.Hanging().start()
    reached("call")
    # Only a replacement can take this, since both threads are busy.
    assert bad.Computing(seconds=0).start().wait(60).succeeded
    assert Effect.objects.names(hanging.id) == ["reserve", "call"]
    open_gate()
    assert healthy.wait(60).succeeded
    assert Effect.objects.names(healthy.id) == ["reserve", "charge", "ship"]
    assert hanging.wait(60).failure.exception_class == "TimeoutError"
    assert f"Worker {first} cannot interrupt a step" in process.output


@pytest.mark.matrix_skip
def test_a_body_that_keeps_the_interpreters_lock_times_out_at_no_cost_to_its_neighbour(
    worker, reached, eventually
):
    healthy = WorkerOrder().start()
    worker("--threads", 2, reactor=LONG_LEASE, env={"HOLD": "charge"})
    reached("charge")
    assert bad.Hanging(how="in C").start().wait(60).failure.exception_class == "TimeoutError"
    eventually(lambda: count("charge") == 2)
    assert Execution.objects.get(id=healthy.id).crashes == 0


@pytest.mark.skipif(connection.vendor == "sqlite", reason="it has no row locks")
def test_a_neighbour_that_waits_for_a_hung_bodys_lock_does_not_keep_it_alive(worker, eventually):
    Account.objects.create(name="shared")
    hanging, paying = bad.HangingWithALock().start(), bad.Paying().start(delay=3600)
    process = worker("--threads", 2, reactor=LONG_LEASE)
    eventually(lambda: "locked" in process.output)
    Execution.objects.filter(id=paying.id).update(due_at=1)
    assert hanging.wait(60).failure.exception_class == "TimeoutError"
    assert paying.wait(60).succeeded
    assert Account.objects.get().balance == 1


@pytest.mark.matrix_skip
def test_a_neighbours_timeout_does_not_cut_off_a_body_that_keeps_the_lock(worker, reached):
    bad.Dawdling().start()
    worker("--threads", 2, reactor=LONG_LEASE)
    reached("dawdle")
    assert bad.Computing(seconds=5).start().wait(60).succeeded
    assert count("compute") == 1


@pytest.mark.matrix_skip
def test_replacements_go_on_while_old_processes_finish_long_steps(worker, ready, eventually):
    process = worker("--max-memory", 1, reactor=LONG_LEASE, env={"HOLD": "charge"})
    for number in range(1, 4):
        WorkerOrder().start()
        eventually(lambda number=number: count("charge") == number)
    assert bad.Paying().start().wait(60).succeeded
    assert len(worker_pids(process)) >= 4


@pytest.mark.matrix_skip
def test_a_replaced_process_ends_though_a_step_left_a_thread(worker, ready, eventually):
    process = ready(worker("--max-memory", 1, reactor={"LEASE": 2}))
    [first] = worker_pids(process)
    assert bad.LeavingAThread().start().wait(60).succeeded
    eventually(lambda: has_ended(first))


@pytest.mark.matrix_skip
def test_the_long_steps_of_a_killed_child_go_on_side_by_side(worker, reached, eventually):
    for _ in range(3):
        WorkerOrder().start()
    worker("--threads", 3, reactor=LONG_LEASE, env={"HOLD": "charge"})
    eventually(lambda: count("charge") == 3)
    os.kill(reached("charge").pid, signal.SIGKILL)
    eventually(lambda: count("charge") == 6)


def test_an_atomic_element_that_was_stopped_leaves_nothing_and_is_retried(worker):
    run = bad.HangingElements(numbers=[1]).start()
    worker("--threads", 2, reactor=LONG_LEASE)
    assert run.wait(60).value == ["answered"]
    assert Effect.objects.names() == ["attempt 2"]


@pytest.mark.matrix_skip
def test_a_hook_that_hangs_is_a_rollback_failure_also_in_a_burst(worker):
    run = bad.HangingHook().start()
    assert worker("--threads", 2, "--burst", reactor=LONG_LEASE).wait() == 0
    assert run.refresh().status == "failed"
    assert [(x.path, x.action) for x in run.rollback_failures] == [("reserve", "undo")]
    assert "timeout of 0.3 s" in run.rollback_failures[0].reason
    assert Effect.objects.names() == ["reserve", "release"]


@pytest.mark.parametrize("code", [0, pytest.param(1, marks=pytest.mark.matrix_skip)])
def test_only_the_run_that_ends_its_process_is_aborted(worker, eventually, code):
    slow = [bad.Slow().start() for _ in range(6)]
    worker("--threads", 7, reactor=LONG_LEASE)
    eventually(lambda: count("work") == 6)
    culprit = bad.Exiting(code=code).start()
    assert culprit.wait(60).status == "aborted"
    assert count("leave") == 5
    assert all(run.wait(60).succeeded for run in slow)
    starts = Counter(Effect.objects.filter(name="work").values_list("run", flat=True))
    # A second start may have met the culprit, which follows the one before it by a second.
    assert len(starts) == 6
    assert set(starts.values()) <= {2, 3}


def test_a_crash_in_company_is_never_the_one_that_aborts_a_run(transactional_db, redis):
    run = WorkerOrder().start()

    def crash(*, alone):
        execution = claims.claim(run.id)
        lease = Lease(execution.id, execution.token)
        assert rescue.after_death([Orphan(lease, "sole" if alone else "shared")]) == []
        return Execution.objects.get().crashes

    assert [crash(alone=False) for _ in range(6)] == [1, 2, 3, 4, 4, 4]
    assert claims.claim_next("default", 1, suspects=False) == []
    assert crash(alone=True) == MAX_CRASHES


def test_the_runs_of_a_killed_child_move_on_without_waiting_for_their_leases(
    worker, reached, eventually, open_gate
):
    run = WorkerOrder().start()
    worker(reactor=LONG_LEASE, env={"HOLD": "charge"})
    os.kill(reached("charge").pid, signal.SIGKILL)
    eventually(lambda: count("charge") == 2)
    open_gate()
    assert run.wait(60).succeeded
    assert Effect.objects.names(run.id) == ["reserve", "charge", "charge", "ship"]


def test_a_body_that_keeps_the_interpreters_lock_keeps_its_lease(worker, ready, short_lease):
    for process in [worker(), worker()]:
        ready(process)
    assert bad.Computing(seconds=4).start().wait(60).succeeded
    assert count("compute") == 1


@pytest.mark.skipif(connection.vendor == "sqlite", reason="it may be frozen with the only lock")
def test_a_frozen_child_loses_its_lease(worker, reached, short_lease):
    run = WorkerOrder().start()
    worker(env={"HOLD": "charge"})
    os.kill(reached("charge").pid, signal.SIGSTOP)
    worker()
    assert run.wait(60).succeeded


@pytest.mark.matrix_skip
def test_killing_a_lone_workers_command_ends_its_step(worker, reached, eventually):
    WorkerOrder().start()
    process = worker(reactor=LONG_LEASE, env={"HOLD": "charge"})
    reached("charge")
    process.send_signal(signal.SIGKILL)
    eventually(lambda: all(map(has_ended, worker_pids(process))))


@pytest.mark.matrix_skip
@pytest.mark.parametrize("threads", [1, 2])
def test_a_step_can_leave_a_busy_pool(worker, threads):
    worker("--threads", threads)
    assert bad.LeavingABusyPool().start().wait(60).value == [-signal.SIGTERM] * 2


@pytest.mark.matrix_skip
@pytest.mark.parametrize("processes", [1, 2])
def test_exit_handlers_run(worker, processes):
    process = worker("--processes", processes)
    assert bad.FlushingAtExit().start().wait(60).succeeded
    assert process.terminate() == 0
    assert process.output.count("flushed at exit") == 1


@pytest.mark.matrix_skip
def test_a_very_long_step_is_logged_once_with_its_stack(worker, eventually, open_gate):
    run = WorkerOrder().start()
    process = worker(reactor={"LEASE": 0.2}, env={"HOLD": "charge"})
    warning = f"Run {run.id} has been in run of charge for over 4 s"
    eventually(lambda: "in charge\n" in process.output.partition(warning)[2])
    open_gate()
    assert run.wait(60).succeeded
    assert process.output.count(warning) == 1
