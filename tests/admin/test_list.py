from datetime import timedelta

import pytest
from django.contrib import admin

from django_reactor.admin import changelist
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.admin.visiting import listed, text_of, url
from tests.inspection.runs import aborted, with_failed_hook
from tests.testapp.reactors.admin_sagas import Clearance, Courier, Dispatcher, Echo, Settlement


def test_runs_that_need_a_person_are_counted_and_one_click_away(admin_client):
    Echo().run()
    stuck = [aborted(), Settlement(faults={"run:post": "fail"}).run(), with_failed_hook()]
    stuck.append(Echo().start())
    response = admin_client.get(url("changelist"))
    text = text_of(response)
    assert all(
        count in text for count in ("1 aborted", "1 blocked", "1 rollback failed", "1 stalled")
    )
    assert "send[1].label" in text
    assert "SystemExit: The server is going down." in text
    for card, run in zip(response.context["attention"](), stuck, strict=True):
        found = admin_client.get(url("changelist") + card["query"]).context["cl"].result_list
        assert [row.id for row in found] == [run.id]


def test_units_are_listed_on_request_and_lanes_never(admin_client):
    run = Dispatcher().run()
    drain()
    lane = Execution.objects.create(kind="lane", parent_id=run.id, status="running")
    assert listed(admin_client) == [run.id]
    assert len(listed(admin_client, units="yes")) == 3
    assert listed(admin_client, q=str(lane.id)) == []
    assert admin_client.get(url("change", lane.id)).status_code == 404


def test_search_finds_ids_keys_and_correlation_ids(admin_client):
    keyed, paused = Echo().run(key="order-7"), Clearance(reference="inv-9").run()
    over_http = Echo()._launch("order-7", started_by="12").start(0)
    assert listed(admin_client, q=f" {str(keyed.id).upper()} ") == [keyed.id]
    assert listed(admin_client, q=str(paused.id)[:18]) == [paused.id]
    assert listed(admin_client, q="order-7") == [over_http.id, keyed.id]
    assert listed(admin_client, q="inv-9") == [paused.id]
    assert listed(admin_client, q="order") == listed(admin_client, q="ffffffff-ffff-f") == []


def test_filters_narrow_the_list(admin_client):
    echo, failed = Echo().run(), Courier(faults={"run:book": "fail"}).run()
    unclean = with_failed_hook()
    old = Execution.objects.create(id="01000000-0000-7000-8000-000000000000", reactor="old.Gone")
    assert listed(admin_client, status="failed") == [unclean.id, failed.id]
    assert listed(admin_client, reactor="testapp.Echo") == [echo.id]
    assert [str(x) for x in listed(admin_client, reactor="old.Gone")] == [old.id]
    assert listed(admin_client, hours="1") == [unclean.id, failed.id, echo.id]


@pytest.mark.parametrize("query", [{"before": "x"}, {"status": "x"}, {"reactor": "\0"}])
def test_a_bad_filter_leads_back_to_the_list(admin_client, query):
    assert admin_client.get(url("changelist"), query).url.endswith("?e=1")


def test_paging_meets_every_run_once_and_counting_stops(admin_client, monkeypatch):
    monkeypatch.setattr(admin.site.get_model_admin(Execution), "list_per_page", 2)
    monkeypatch.setattr(changelist, "MAX_COUNT", 3)
    runs = [Execution.objects.create(status="failed", rollback_failed=n % 2 == 0) for n in range(5)]
    seen, link = [], "?status=failed"
    while link:
        response = admin_client.get(url("changelist") + link)
        seen += response.context["cl"].result_list
        link = response.context["cl"].older_link
    assert seen == runs[::-1]
    assert "3+ runs" in text_of(response)


def test_a_killed_caller_shows_as_aborted_with_no_worker(admin_client, spawn, eventually, settings):
    settings.DJANGO_REACTOR = {"LEASE": timedelta(seconds=0.5)}
    code = """
        from tests.testapp.reactors.admin_sagas import Courier
        Courier(faults={"run:book": "kill"}).run()
    """
    caller = spawn.python(code)
    assert caller.wait() == -9
    [run_id] = eventually(lambda: listed(admin_client, status="aborted"))
    text = text_of(admin_client.get(url("backtrace", run_id)))
    assert f"process {caller.pid}, in step book" in text
