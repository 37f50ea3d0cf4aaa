"""Twenty minutes of steady load with pruning, to see what dead rows cost."""

import os
import sys
import time

os.environ["RETENTION"] = "30"

import psycopg
from django.core.management import call_command
from django.db import connection

from benchmarks.systems.reactor import drained, reactors, worker_command
from benchmarks.workloads import workers

MINUTES, RUNS_A_SECOND, BURST = 20, 100, 1000
#: With "held", another connection keeps a snapshot open throughout, so that nothing is vacuumed.
IS_HELD = sys.argv[1:] == ["held"]


def steady(seconds: int) -> None:
    for _ in range(seconds):
        next_second = time.monotonic() + 1
        for run in [reactors.Five(n=n).start() for n in range(RUNS_A_SECOND)]:
            run.wait()
        time.sleep(max(0, next_second - time.monotonic()))


def pages_and_megabytes() -> tuple[int, float]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT blks_hit + blks_read, pg_database_size(datid) / 1e6 "
            "FROM pg_stat_database WHERE datname = current_database()"
        )
        return cursor.fetchone()


call_command("migrate", run_syncdb=True, verbosity=0)
print(f"\n{RUNS_A_SECOND} runs a second, pruned after 30 s{', with an old snapshot' * IS_HELD}")
with (
    workers(worker_command("drained"), 2, "ready"),
    psycopg.connect(os.environ["DATABASE_URL"].partition("?")[0]) as other,
):
    if IS_HELD:
        other.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        other.execute("SELECT 1")
    for minute in range(2, MINUTES + 1, 2):
        before, _ = pages_and_megabytes()
        steady(120)
        after, size = pages_and_megabytes()
        print(
            f"  minute {minute:2}: {(after - before) / 120 / RUNS_A_SECOND:7,.0f} pages a run, "
            f"{size:5,.0f} MB, {drained(BURST):6,.0f} runs/s in a burst",
            flush=True,
        )
