"""PostgreSQL keeps one plan of a prepared statement for all values, so that one must be good."""

import pytest
from django.db import connection

from django_reactor import Reactor, start_all, step
from django_reactor.models import ElementOutcome, Execution
from django_reactor.storage.finding import backfill
from django_reactor.storage.journal import group_commits
from django_reactor.storage.journal.commits import Commit, Writer
from django_reactor.storage.queueing import claims

pytestmark = [
    pytest.mark.django_db,
    pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL keeps plans."),
]


class Planned(Reactor):
    only = step(lambda self: None)


def scans(model, work):
    """How the statements of `work` would read the model's table, once they are prepared."""
    found = []

    def explain(execute, statement, values, many, context):
        driver = context["cursor"].cursor
        numbers = [f"${n + 1}" for n in range(len(values))]
        names = dict(zip(values, numbers, strict=True)) if isinstance(values, dict) else None
        driver.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        driver.execute(f"PREPARE kept AS {statement % (names or tuple(numbers))}")
        arguments = f"({', '.join(['NULL'] * len(values))})" if values else ""
        plan = [line for (line,) in driver.execute(f"EXPLAIN EXECUTE kept{arguments}")]
        driver.execute("DEALLOCATE kept")
        found.extend(x for x in plan if "Scan" in x and f" on {model._meta.db_table} " in x)
        return execute(statement, values, many, context)

    with connection.execute_wrapper(explain):
        work()
    return found


def test_a_group_commit_that_is_prepared_before_any_fan_out_does_not_scan_the_elements():
    members = [
        (Writer(claims.claim(Planned().start().id)), Commit({"reason": ""}, elements={n: change}))
        for n, change in enumerate([{"status": "completed"}] * 2)
    ]
    table = ElementOutcome._meta.db_table
    with connection.cursor() as cursor:
        # It hides the real table, whose statistics depend on the tests before this one.
        cursor.execute(f"CREATE TEMP TABLE {table} (LIKE {table} INCLUDING ALL)")

    found = scans(ElementOutcome, lambda: group_commits._all_at_once(members))

    assert ["Index Scan" in line for line in found] == [True, True], found


def test_the_look_for_unindexed_runs_reads_none_of_the_others():
    start_all([Planned() for _ in range(1000)], delay=3600)
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {Execution._meta.db_table} (unindexed)")

    [scan] = scans(Execution, backfill.is_behind)

    assert "reactor_execution_unindexed" in scan
