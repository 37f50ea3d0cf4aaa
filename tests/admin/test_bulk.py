"""One confirmation for all the runs that match, carried out by workers."""

from django.contrib.admin.models import LogEntry

from django_reactor import Run
from django_reactor.admin import ExecutionAdmin, bulk_page, bulk_question
from django_reactor.client import bulk
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.admin.visiting import confirm, say_yes, text_of, url
from tests.inspection.runs import aborted, hooks_called, mend
from tests.support.costs import captured_queries
from tests.testapp.reactors.admin_sagas import Courier, Settlement

ABORTED = "?status=aborted"


def crashed(**faults):
    return aborted(Courier(faults={"run:book": "exit", **faults}))


def again(client, response, **query):
    return client.get(response.wsgi_request.path, query)


def test_all_that_match_are_undone_and_each_is_accounted_for(admin_client, admin_user):
    good, bad, moved, pruned = crashed(), crashed(**{"compensate:book": "No"}), crashed(), crashed()
    other = Courier().run()
    link = url("undo_all") + ABORTED
    assert f'"{link}"' in admin_client.get(url("changelist") + ABORTED).text
    question = admin_client.get(link)
    for words in (
        "Undo 4 runs?",
        "4 testapp.Courier aborted",
        "compensate book calls",
        "No worker",
    ):
        assert words in text_of(question)
    late = crashed()
    page = say_yes(admin_client, question, reason="Outage")
    assert "0 of 4 settled All 4 4 still to be asked" in text_of(page)
    assert "No worker serves" in text_of(page)
    assert say_yes(admin_client, question, reason="Outage").redirect_chain == page.redirect_chain

    moved.halt()
    Execution.objects.filter(id=pruned.id).delete()
    drain()
    statuses = [run.refresh().status for run in (good, bad, moved, late, other)]
    assert statuses == ["undone", "undone", "halted", "aborted", "completed"]
    done = again(admin_client, page)
    for words in ("1 undone", "1 rollback failed", "1 changed, so left alone", "1 gone"):
        assert words in text_of(done)
    assert "data-live" not in done.text
    assert len(again(admin_client, page, outcome="rollback_failed").context["rows"]) == 1
    assert (good.reason, hooks_called(good)) == ("Outage", ["compensate:book"])
    history = text_of(admin_client.get(url("history", good.id)))
    assert "Undo in bulk requested. Reason: “Outage”. Since then: Now undone." in history
    assert [entry.user for entry in LogEntry.objects.all()] == [admin_user] * 2


def test_recovery_says_which_roll_back_and_which_were_refused(admin_client):
    forward, gone = crashed(), crashed()
    back = aborted(Courier(faults={"run:book": "fail", "compensate:book": "exit"}))
    Courier().run()
    question = admin_client.get(url("recover_all") + "?reactor=testapp.Courier")
    assert "1 testapp.Courier aborted These finish their rollback." in text_of(question)
    assert "Neither aborted nor blocked: 1." in text_of(question)
    page = say_yes(admin_client, question)
    Execution.objects.filter(id=gone.id).update(reactor="gone.Reactor")
    mend()
    drain()
    assert [x.refresh().status for x in (forward, gone, back)] == ["completed", "aborted", "failed"]
    assert "No reactor is called" in text_of(again(admin_client, page, outcome="refused"))


def test_it_can_be_stopped_and_needs_a_filter(admin_client):
    run = crashed()
    for query in ("", "?units=yes", "?q=+", "?status="):
        answer = admin_client.get(url("undo_all") + query, follow=True)
        assert "Filter the list first" in text_of(answer)
    page = confirm(admin_client, url("undo_all") + ABORTED)
    confirm(admin_client, url("halt", page.context["order"].id))
    drain()
    assert "1 never asked" in text_of(again(admin_client, page))
    assert run.refresh().status == "aborted"


def test_permissions_hold_for_each_run_when_asked_and_when_confirmed(
    client, staff, admin_user, monkeypatch
):
    allowed, guarded, hidden = crashed(), crashed(), crashed()
    client.force_login(user := staff("view", "undo"))
    assert client.get(url("recover_all") + ABORTED).status_code == 403
    question = client.get(url("undo_all") + ABORTED)
    visible = Execution.objects.filter(id__in=[allowed.id, guarded.id])
    monkeypatch.setattr(ExecutionAdmin, "get_queryset", lambda self, request: visible.all())
    monkeypatch.setattr(
        ExecutionAdmin, "has_undo_permission", lambda self, _, obj=None: obj != guarded.execution
    )
    assert "You lack the permission: 1." in text_of(client.get(url("undo_all") + ABORTED))
    page = say_yes(client, question)
    assert "2 runs are left out" in text_of(page)
    drain()
    assert [x.refresh().status for x in (allowed, guarded, hidden)] == ["undone", *["aborted"] * 2]
    assert page.context["order"].started_by == str(user.pk)
    client.force_login(admin_user)
    assert again(client, page).status_code == 404


def test_its_requests_cost_the_same_for_more_runs(admin_client, monkeypatch):
    monkeypatch.setattr(bulk_page, "RUNS_PER_PAGE", 2)

    def queries(runs):
        for _ in range(runs):
            Settlement(faults={"run:post": "fail"}).run()
        with captured_queries() as captured:
            page = confirm(admin_client, url("undo_all") + "?status=blocked")
        return sum("django_reactor_" in x["sql"] for x in captured), page

    few, _ = queries(3)
    many, page = queries(27)
    assert abs(many - few) <= 1
    assert (page.context["next"], again(admin_client, page, **{"from": 28}).context["next"]) == (
        2,
        None,
    )
    monkeypatch.setattr(bulk_question, "MAX_RUNS", 5)
    text = text_of(admin_client.get(url("undo_all") + "?status=blocked"))
    assert ("Undo 5 runs?" in text, "Older runs match too" in text) == (True, True)


def test_a_worker_that_is_killed_half_way_is_followed_by_another(admin_client, worker, eventually):
    runs = [crashed() for _ in range(30)]
    page = confirm(admin_client, url("undo_all") + ABORTED)
    first = worker(reactor={"LEASE": 1})
    eventually(lambda: bulk.answers(page.context["order"].id))
    first.kill()
    worker(reactor={"LEASE": 1})
    eventually(
        lambda: "Nothing more is under way" in text_of(again(admin_client, page)), timeout=90
    )
    assert "All 30 30 undone" in text_of(again(admin_client, page))
    assert {Run.get(run.id).execution.round for run in runs} == {1}
