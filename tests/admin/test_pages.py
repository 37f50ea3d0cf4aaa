import re

import pytest

from django_reactor.admin import actions, pages
from django_reactor.definition.queues import declared_queues
from django_reactor.models import ElementOutcome, Execution, Map, StepRecord
from django_reactor.testing import drain
from tests.admin.visiting import select, text_of, url
from tests.inspection.runs import aborted, with_failed_hook
from tests.support.costs import captured_queries
from tests.testapp.models import Account
from tests.testapp.reactors.admin_sagas import Clearance, Consignment, Courier, Dispatcher, Echo

SCRIPT = '"><script>alert(1)</script>'


def every_page(run):
    element = ElementOutcome.objects.filter(execution_id=run.id).latest("index")
    return {
        **{page: url(page, run.id) for page in ("change", "backtrace", "undo", "delete")},
        "list": url("changelist"),
        "map": url("map", element.map_id),
        "element": url("element", element.id),
        "reactors": url("reactors"),
    }


def test_a_run_says_why_it_failed_and_what_is_outstanding(admin_client):
    run = with_failed_hook()
    text = text_of(admin_client.get(url("change", run.id)))
    assert "Failed at bill The carrier refused. code7" in text
    assert "undo pack.label: The carrier refused." in text
    record = StepRecord.objects.get(action="undo", status="failed")
    text = text_of(admin_client.get(url("backtrace", run.id), {"record": record.id}))
    assert "Failure at pack.label" in text
    other = url("backtrace", Echo().run().id)
    assert admin_client.get(other, {"record": record.id}).status_code == 404


def test_a_run_says_why_it_waits_and_only_a_live_one_refreshes(admin_client):
    run = Echo().start()
    response = admin_client.get(url("change", run.id))
    assert "Waiting for: a worker on the queue 'default'" in text_of(response)
    assert b"live.js" in response.content
    drain()
    assert b"live.js" not in admin_client.get(url("change", run.id)).content


def test_rows_are_linked_secrets_masked_and_large_values_abridged(admin_client, admin_user):
    account = Account.objects.create(name="Savings")
    lookalike = {"model": "auth.User", "pk": 99999}
    anything = ({"who": admin_user}, lookalike)
    run = Echo(account=account, card="4242-secret", numbers=range(900), anything=anything).run()
    pk, _ = account.pk, account.delete()
    response = admin_client.get(url("change", run.id))
    html, text = response.content.decode(), text_of(response)
    assert f'<a href="/admin/auth/user/{admin_user.pk}/change/">User {admin_user.pk}</a>' in html
    assert "/admin/auth/user/99999/" not in html
    assert f"Missing(testapp.Account, {pk})" in text
    assert "4242-secret" not in html
    assert "**********" in text
    assert "880 more" in text


def test_parents_and_async_units_link_to_each_other(admin_client):
    run = Dispatcher().run()
    drain()
    parent_page = admin_client.get(url("change", run.id)).content.decode()
    units = Execution.objects.filter(parent_id=run.id)
    assert len(units) == 2
    for unit in units:
        assert url("change", unit.id) in parent_page
        assert url("change", run.id) in admin_client.get(url("change", unit.id)).content.decode()


def test_a_maps_elements_are_paged_and_filtered(admin_client, monkeypatch):
    monkeypatch.setattr(pages, "ELEMENTS_PER_PAGE", 2)
    Consignment(parcels=6, faults={"run:send[4].wrap": "fail"}).run()
    address = url("map", Map.objects.get().id)

    def page(query):
        context = admin_client.get(f"{address}?{query}").context
        return context["previous"], [x["element"].index for x in context["rows"]], context["next"]

    assert "All 6 elements 4 undone 1 failed 1 never started" in text_of(admin_client.get(address))
    assert page("") == (None, [0, 1], 2)
    assert page("from=2") == (0, [2, 3], 4)
    assert page("status=undone&from=2") == (0, [2, 3], None)
    assert page("status=failed") == (None, [4], None)
    assert admin_client.get(address, {"from": "-1"}).status_code == 404


def test_the_backtrace_is_capped_and_says_how_much_is_missing(admin_client):
    run = Courier(faults={"run:book": "deep"}).run()
    response = admin_client.get(url("backtrace", run.id))
    assert len(re.findall(r'class="reactor-frame[ "]', response.content.decode())) == 100
    assert f"{run.failure.frames_omitted} more were left out" in text_of(response)
    assert "your code" in text_of(response)


def test_reactors_are_listed_with_their_steps_and_inputs(admin_client):
    text = text_of(admin_client.get(url("reactors")))
    assert "testapp.Consignment 5 steps · Packs an order" in text
    assert "parcelsHow many to send. int 2" in text


def test_stored_text_is_escaped_and_nothing_is_inline_or_remote(admin_client):
    faults = {"run:send[1].label": SCRIPT, "undo:reserve": SCRIPT, SCRIPT: SCRIPT}
    run = Consignment(faults=faults).run(key=SCRIPT)
    paused, halted = Clearance(reference=SCRIPT).run(), Clearance().run().halt(SCRIPT)
    Execution.objects.filter(id=halted.id).update(reactor=SCRIPT)
    addresses = [*every_page(run).values(), url("change", paused.id), url("change", halted.id)]
    responses = [admin_client.get(address) for address in addresses]
    for response in [*responses, select(admin_client, "undo", halted, post="yes")]:
        html = response.content.decode()
        assert response.status_code == 200
        assert not re.search(r"<script(?! src=)|<style|<[^>]* (style|on\w+)=", html)
        assert not re.search(r'(src|href)="(https?:)?//', html)
    assert SCRIPT in text_of(responses[0])


def test_no_page_is_shown_without_the_view_permission(client, staff):
    client.force_login(staff("undo", "delete"))
    assert {client.get(address).status_code for address in every_page(aborted()).values()} == {403}


@pytest.mark.parametrize("address", ["nonsense", "01000000-0000-7000-8000-000000000000"])
def test_an_unknown_run_is_not_found(admin_client, address):
    assert admin_client.get(url("change", address)).status_code == 404


def test_the_number_of_queries_does_not_grow_with_runs_or_elements(admin_client, monkeypatch):
    monkeypatch.setattr(actions, "MAX_WORK_IN_REQUEST", 0)

    def queries(parcels):
        faults = {f"run:send[{parcels - 1}].label": "exit"}
        counts = {}
        for page, address in every_page(
            aborted(Consignment(parcels=parcels, faults=faults))
        ).items():
            with captured_queries() as captured:
                assert admin_client.get(address).status_code == 200
            counts[page] = len(captured)
        return counts

    few = queries(parcels=11)
    for _ in range(5):
        Courier(faults={"run:book": "fail"}).run()
    assert queries(parcels=60) == few
    # The list also looks at the workers, and at each queue that the code names.
    assert few.pop("list") <= 14 + 2 * len(declared_queues())
    assert max(few.values()) <= 12


def test_the_rows_on_a_page_are_fetched_together(admin_client, django_assert_max_num_queries):
    run = Echo(anything=[Account.objects.create() for _ in range(20)]).run()
    with django_assert_max_num_queries(10):
        assert "Account" in text_of(admin_client.get(url("change", run.id)))
