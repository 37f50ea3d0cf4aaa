"""`run.steps` and `context.report()`."""

import re
import time

import pytest
from django.db import connection

from django_reactor import Context, Reactor, Run, StepProgress, step
from django_reactor.client import upkeep
from django_reactor.engine.context import reporter
from django_reactor.models import Execution, ProgressReport
from django_reactor.storage.reports import reports, spilled_reports
from django_reactor.testing import drain
from tests.admin.visiting import text_of, url
from tests.support.costs import captured_queries
from tests.testapp.models import Effect
from tests.testapp.reactors.followed import Bulky, Mailing, Staged


def standing(run):
    return {x.path: x for x in run.refresh().steps}


def test_steps_follow_a_run_from_its_queue_to_its_undo(db):
    run = Staged().start()
    assert {x.status for x in run.steps} == {"pending"}
    drain()
    inside = [StepProgress("approval.ask", "completed"), StepProgress("approval.sign", "waiting")]
    assert run.refresh().steps == [
        StepProgress("count", "completed", done=2),
        StepProgress("approval", "waiting", steps=inside),
        StepProgress("rows", "pending"),
    ]
    run.resume("approval.sign")
    assert run.steps[2] == StepProgress("rows", "completed", done=3, total=3, failed=1)
    assert run.undo().steps[0] == StepProgress("count", "undone", done=2)


def test_a_child_that_was_rolled_back_half_way_is_not_completed(db):
    run = Staged().run().undo()
    assert [x.status for x in run.steps] == ["undone", "undone", "pending"]


def test_reports_outlast_their_process_and_not_their_run(transactional_db, account, eventually):
    Mailing(account=account).run()
    drain()
    reporter.finish()
    unit = Run.get(Execution.objects.get(parent_path="note").id)
    assert ProgressReport.objects.get().execution_id == unit.id
    assert unit.steps == [StepProgress("note", "completed", done=1, total=1)]
    upkeep.prune(0, dry_run=False)
    assert not ProgressReport.objects.exists()


def test_siblings_and_elements_are_followed_from_another_process(
    worker, caller, cli, admin_client, eventually
):
    worker("--threads", 3)
    starter = caller("starter", "add")
    run = Run.get(starter.start("Busy").json()["id"])
    expected = [
        StepProgress("rows", "running", 1, 3, "row 1", failed=1),
        StepProgress("plain", "running", 2000, 5000, "using **********"),
        StepProgress("awaiting", "running", 3, 9),
    ]
    eventually(lambda: run.refresh().steps == expected)
    served = starter.read(run.id, "progress")
    assert caller("another").get(f"/api/runs/{run.id}/progress/").status_code == 404
    assert [(x["done"], x["note"]) for x in served["steps"]] == [(x.done, x.note) for x in expected]
    (element,) = served["failed_elements"]
    assert (element["path"], element["failure"]["reason"]) == ("rows[0]", "Row 0 is empty.")
    for shown in (cli("show", run.id).text, text_of(admin_client.get(url("change", run.id)))):
        assert "rows[1].load 2,000 / 5,000: row 1" in shown
        assert "Row 0 is empty." in shown.partition("Elements that failed")[2]
    Effect.objects.record("go on")
    last = StepProgress("awaiting", "completed", 9, 9, "all there")
    eventually(lambda: standing(run)["awaiting"] == last)


def test_an_atomic_step_is_followed_before_it_commits(worker, eventually):
    worker()
    run = Bulky().start()
    eventually(lambda: standing(run)["load"].done == 2000)
    assert standing(run)["load"].status == "running"


class Locking(Reactor):
    @step(atomic=True)
    def load(self):
        for done in (1, 2):
            self.context.report(done)
            while [x[0] for x in spilled_reports.read([*reports.local]).values()] != [done]:
                time.sleep(0.02)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="the others take the rows at once")
def test_what_was_kept_beside_sqlite_goes_once_it_has_its_row(transactional_db, eventually):
    Locking().run()
    eventually(ProgressReport.objects.exists)
    row = ProgressReport.objects.get()
    assert row.done == 2
    eventually(lambda: not spilled_reports.read([row.id]))


@pytest.mark.parametrize("wrong", ["3", -1, float("nan"), float("inf")])
def test_only_a_count_can_be_reported(wrong):
    with pytest.raises((TypeError, ValueError), match="for total"):
        Context().report(1, wrong)


class Hoard(Reactor):
    small = step(lambda self: "s" * 5000)
    huge = step(lambda self: "h" * 300_000)


def test_a_page_leaves_huge_results_unread_until_it_is_asked(admin_client):
    address = url("change", Hoard().run().id)
    with captured_queries() as queries:
        page = text_of(admin_client.get(address))
    assert "sss … 3,000 more characters" in page
    assert "huge … a large value" in page
    assert not any(re.search(r'(?<!\()[`"]\w+record[`"].[`"]value', x["sql"]) for x in queries)
    assert "h" * 300_000 in text_of(admin_client.get(address, {"full": 1})).partition("Results")[2]
