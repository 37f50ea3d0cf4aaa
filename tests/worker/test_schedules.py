"""Schedules on real workers, which race and are killed."""

import json
import os
import random
import signal
from contextlib import suppress

import pytest

from django_reactor.models import Execution
from tests.support.spawning import worker_pids


def code(**variables):
    return {"DJANGO_SETTINGS_MODULE": "tests.worker.scheduled.settings", **variables}


def ticks(reactor="Ticking", **which):
    runs = Execution.objects.filter(reactor=f"scheduled.{reactor}", **which)
    return sorted(json.loads(inputs)["at"] for inputs in runs.values_list("inputs", flat=True))


def test_five_workers_of_two_versions_killed_at_random_start_one_run_for_each_tick(
    worker, ready, eventually
):
    old = ready(worker("--processes", 2, env=code(EVERY=1.5)), 2)
    new = ready(worker("--processes", 3, env=code(EVERY=1)), 3)
    # A schedule counts only the ticks after it was enrolled, so wait for one of the new code's own.
    first = max(eventually(lambda: [tick for tick in ticks() if tick % 1.5]))
    # One of each is spared, since a tick that nobody sees is an outage, and may be left out.
    spared = {min(worker_pids(old)), min(worker_pids(new))}
    killed = set()

    def kill_one_and_look():
        for pid in (worker_pids(old) | worker_pids(new)) - spared - killed:
            if random.random() < 0.1:
                killed.add(pid)
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        return len(killed) >= 5 and ticks()[-1] >= first + 5

    eventually(kill_one_and_look)
    halves = range(int(first * 2) + 1, int(first * 2) + 8)
    expected = [half / 2 for half in halves if half % 2 == 0 or half % 3 == 0]
    eventually(lambda: set(expected) <= set(ticks()))
    assert (old.terminate(), new.terminate()) == (0, 0)
    started = ticks()
    assert len(started) == len(set(started))
    assert all(tick % 1 == 0 or tick % 1.5 == 0 for tick in started)


@pytest.mark.matrix_skip
def test_inputs_that_hang_or_raise_stop_no_other_schedule_and_no_run(worker, eventually):
    command = worker(env=code(EVERY=0.25, TROUBLED=1))
    eventually(lambda: "Schedule scheduled.Troubled#1 cannot start" in command.output)
    since = max(eventually(ticks))
    for reactor in ("Ticking", "Troubled"):
        eventually(lambda x=reactor: max(ticks(x, status="completed"), default=0) > since)
    assert "Schedule scheduled.Troubled#2 could not start" in command.output
    assert "ZeroDivisionError" in command.output
    assert command.terminate() == 0


@pytest.mark.matrix_skip
def test_a_burst_runs_the_newest_missed_tick_and_ends(worker):
    assert worker("--burst", env=code(EVERY=0.01)).wait() == 0
    before = len(ticks())
    assert worker("--burst", env=code(EVERY=0.01)).wait() == 0
    assert len(ticks()) == len(ticks(status="completed")) == before + 1
