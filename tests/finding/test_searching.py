"""The same runs in the admin, on the command line and over HTTP."""

from html import unescape

import pytest
from django.contrib.auth.models import Permission
from django.urls import reverse
from django.utils import timezone

from django_reactor import Run, start_all
from django_reactor.admin import ExecutionAdmin
from django_reactor.inspection import outages, search
from django_reactor.storage.finding import listing
from django_reactor.testing import drain
from testproject.shop import gateway
from testproject.shop.models import Order
from testproject.shop.reactors import Checkout
from tests.admin.visiting import confirm, listed, text_of, url
from tests.inspection.runs import aborted
from tests.testapp.models import Account
from tests.testapp.reactors.followed import Statement


@pytest.mark.parametrize("few", [500, 0])
def test_a_run_is_found_as_support_would_ask(account, admin_client, cli, caller, few, monkeypatch):
    monkeypatch.setattr(listing, "_FEW", few)
    run = Statement(account=account).run("Inv-7b")
    upper = Statement(account=Account.objects.create(id=7, name="#A-55")).run("INV-8")
    viewer = caller("viewer", "view")

    def found(text):
        ids = [str(x) for x in listed(admin_client, q=text)]
        assert [x["id"] for x in cli("list", "--search", text, "--json").json] == ids
        assert [
            x["id"] for x in viewer.get("/api/runs/", {"search": text}).json()["results"]
        ] == ids
        return ids

    for text in ("1006", "#1006", "Account 1006", " account  #1006", "ADA@example.com", "inv-7B"):
        assert found(text) == [str(run.id)]
    for text in ("a-55", "#a-55", "Account A-55", "Inv-8"):
        assert found(text) == [str(upper.id)]
    assert found("Widget 1006") == found("100") == []
    assert "Account 1006, Ada@Example.com" in text_of(admin_client.get(url("changelist")))
    assert "Account 1006, Ada@Example.com" in cli("list").text
    assert viewer.read(run.id)["about"] == ["Account 1006", "Ada@Example.com"]


def test_a_starter_finds_only_their_own_runs(account, caller):
    Statement(account=account).start()
    starter = caller("starter", "add")
    own = starter.start("Statement", {"account": account.pk}).json()["id"]
    (found,) = starter.get("/api/runs/", {"search": "1006"}).json()["results"]
    assert found["id"] == own
    assert "about" not in found | starter.read(own)


def test_pages_of_several_statuses_go_both_ways(account, caller):
    runs = [Statement(account=account, fault="x" * (n % 2)).run() for n in range(5)]
    viewer, query = caller("viewer", "view"), {"reactor": "testapp.Statement", "page_size": 2}
    pages = [viewer.get("/api/runs/", query).json()]
    while pages[-1]["next"]:
        pages.append(viewer.get(pages[-1]["next"]).json())
    assert [x["id"] for page in pages for x in page["results"]] == [str(x.id) for x in runs[::-1]]
    assert viewer.get(pages[-1]["previous"]).json()["results"] == pages[1]["results"]


def test_a_row_lists_its_runs_for_those_who_may_see_them(client, staff, monkeypatch):
    user = staff()
    user.user_permissions.add(Permission.objects.get(codename="view_order"))
    order, other = (Order.objects.create(customer=user) for _ in range(2))
    hidden, shown, _ = start_all(
        [Checkout(order=x, card=gateway.GOOD_CARD) for x in (order, order, other)]
    )
    client.force_login(user)
    address = reverse("admin:shop_order_change", args=[order.pk])
    assert "shop.Checkout" not in text_of(client.get(address))
    user.user_permissions.add(Permission.objects.get(codename="view_execution"))
    everything = ExecutionAdmin.get_queryset
    monkeypatch.setattr(
        ExecutionAdmin, "get_queryset", lambda *x: everything(*x).exclude(id=hidden.id)
    )
    page = client.get(address)
    assert text_of(page).count("shop.Checkout") == 1
    assert url("change", shown.id) in page.text
    assert "Customer" in text_of(page)


@pytest.fixture
def outage(account):
    """By fault, oldest first."""
    runs = {fault: Statement(account=account, fault=fault).run() for fault in ("", "key", "hook")}
    runs["began"] = timezone.now()
    runs["timeout"] = Statement(account=account, fault="timeout").run()
    runs["exits"] = [aborted(Statement(account=account, fault="exit")) for _ in range(2)]
    return runs


def test_an_outage_is_isolated_by_time_step_and_class(outage, admin_client, cli):
    def found(**filters):
        ids = listed(admin_client, **filters)
        options = [x for name, value in filters.items() for x in (f"--{name}", value)]
        assert [x["id"] for x in cli("list", "--json", *options).json] == [str(x) for x in ids]
        return [Run(x) for x in reversed(ids)]

    began = outage["began"].isoformat()
    assert found(exception="timeouterror") == [outage["timeout"]]
    assert found(step="post", since=began) == [outage["timeout"], *outage["exits"]]
    assert found(exception="KeyError", until=began) == [outage["key"], outage["hook"]]
    assert found(step="draw", exception="PermissionError") == [outage["hook"]]
    assert found(step="draw", exception="KeyError") == found(step="pos") == []
    refusal = admin_client.get(url("changelist"), {"since": "noon"})
    assert "Enter a valid date/time" in text_of(refusal)
    assert refusal.context["cl"].result_list == []


def test_a_cause_leads_to_its_runs_and_one_confirmation_undoes_them(outage, admin_client, cli):
    front = admin_client.get(url("changelist"))
    assert (
        "2 \xd7 SystemExit at post testapp.Statement aborted 1 \xd7 PermissionError at draw"
        in text_of(front)
    )
    assert [(x["count"], x["step"]) for x in cli("list", "--causes", "--json").json] == [
        (2, "post"),
        (1, "draw"),
    ]
    exits, hook = (unescape(x["query"]) for x in front.context["causes"]()["groups"])
    assert admin_client.get(url("changelist") + hook).context["cl"].matching == 1
    confirm(admin_client, url("undo_all") + exits)
    drain()
    assert [*Run.find(status="undone")] == outage["exits"][::-1]


def test_a_search_by_cause_says_where_it_stopped(outage, admin_client, monkeypatch):
    monkeypatch.setattr(outages, "MAX_RUNS", 2)
    for page in ("changelist", "undo_all"):
        assert "looked at for this cause" in text_of(admin_client.get(url(page), {"step": "post"}))


def test_a_key_that_many_starters_share_finds_all_their_runs(account, monkeypatch):
    monkeypatch.setattr(search, "_MAX_MATCHES", 2)
    runs = [Statement(account=account)._launch("daily", started_by=x).start(0) for x in "abcd"]
    assert [*search.matching(search.Listing(search.runs()), "Daily").first(9)] == runs[::-1]
    for run in runs:
        own = search.Listing(search.runs().filter(started_by=run.started_by))
        assert [*search.matching(own, "daily").first(9)] == [run]
