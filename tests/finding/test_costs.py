"""A list does the same work among ten times the runs. SQLite counts that work exactly."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from django_reactor import Run, start_all
from django_reactor.admin import changelist
from django_reactor.inspection import outages
from django_reactor.models import Execution
from django_reactor.storage.finding import listing
from tests.admin.visiting import url
from tests.testapp.reactors.followed import Staged, Statement

pytestmark = pytest.mark.matrix_skip


def work_of(read):
    ticks = []
    connection.connection.set_progress_handler(lambda: ticks.append(1), 100)
    read()
    connection.connection.set_progress_handler(None, 0)
    return 100 * len(ticks)


def test_no_filter_reads_more_as_runs_are_added(account, admin_client, caller, monkeypatch):
    for module, name in ((changelist, "MAX_COUNT"), (listing, "_FEW"), (outages, "MAX_RUNS")):
        monkeypatch.setattr(module, name, 20)
    viewer, never = caller("viewer", "view"), {"reactor": "testapp.Statement", "status": "queued"}

    def costs(count):
        start_all([Statement(account=account) for _ in range(count)], delay=3600)
        Execution.objects.filter(reactor="testapp.Statement").update(status="failed")
        start_all([Staged() for _ in range(count)], delay=3600)
        now = timezone.now() + timedelta(seconds=1)
        filters = [never, {"reactor": "testapp.Statement"}, {"q": "1006"}, {"exception": "X"}]
        filters += [{"q": "1006", "status": "aborted"}]
        reads = [lambda x=x: admin_client.get(url("changelist"), x) for x in filters]
        filters = [never, {"created_after": now}, {"created_after": now, "status": "failed"}]
        reads += [lambda x=x: viewer.get("/api/runs/", x) for x in filters]
        reads += [Run.find(about=account).first, Run.find(**never).count]
        return [work_of(read) for read in reads]

    growth = [large - small for small, large in zip(costs(100), costs(900), strict=True)]
    # Reading a row takes several instructions, so a scan would add thousands.
    assert max(growth) < 900, growth
