"""Each member of a group commit has a fence of its own."""

from uuid import uuid4

import pytest
from django.db import connection, transaction

from django_reactor import Reactor, step
from django_reactor.models import ElementOutcome, Execution
from django_reactor.statuses import Request
from django_reactor.storage.journal import group_commits
from django_reactor.storage.journal.commits import Commit, Writer
from django_reactor.storage.queueing import claims

pytestmark = pytest.mark.django_db(transaction=True)

MEANWHILE = {
    "taken over": {"token": uuid4()},
    "committed already": {"version": 99},
    "asked to halt": {"requests": int(Request.HALT)},
}


class Member(Reactor):
    only = step(lambda self: None)


@pytest.mark.parametrize("what", MEANWHILE)
def test_a_member_that_is_fenced_off_writes_nothing_and_stops_no_other(what):
    executions = [claims.claim(Member().start().id) for _ in range(3)]
    Execution.objects.filter(id=executions[1].id).update(**MEANWHILE[what])

    answers = group_commits.write(
        [
            (Writer(x), Commit({"reason": "written"}, unless_asked=int(Request.HALT)))
            for x in executions
        ]
    )

    assert answers == [0, None, 0]
    reasons = [Execution.objects.get(id=x.id).reason for x in executions]
    assert reasons == ["written", "", "written"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL keeps plans.")
def test_a_plan_that_is_prepared_before_any_fan_out_does_not_scan_the_elements():
    executions = [claims.claim(Member().start().id) for _ in range(2)]
    members = [
        (Writer(x), Commit({"reason": ""}, elements={n: {"status": "completed"}}))
        for n, x in enumerate(executions)
    ]
    table, plan = ElementOutcome._meta.db_table, []

    def explain(execute, statement, values, many, context):
        if statement.startswith("WITH given"):
            driver = context["cursor"].cursor
            numbered = statement % {name: f"${n}" for n, name in enumerate(values, 1)}
            driver.execute(f"PREPARE for_any_values AS {numbered}")
            driver.execute(f"EXPLAIN EXECUTE for_any_values({', '.join(['NULL'] * len(values))})")
            plan.extend(line for (line,) in driver.fetchall() if f" on {table}" in line)
            driver.execute("DEALLOCATE for_any_values")
        return execute(statement, values, many, context)

    with transaction.atomic(), connection.cursor() as cursor:
        # It hides the real table, whose statistics depend on the tests before this one.
        cursor.execute(f"CREATE TEMP TABLE {table} (LIKE {table} INCLUDING ALL) ON COMMIT DROP")
        cursor.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        with connection.execute_wrapper(explain):
            group_commits.write(members)

    assert len([line for line in plan if "Index Scan" in line]) == 2, plan
