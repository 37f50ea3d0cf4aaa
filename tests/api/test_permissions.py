"""DRF's default here is AllowAny, so whatever is refused is refused by our own rules."""

from typing import Any
from uuid import uuid4

import pytest
from django.db import transaction
from rest_framework.permissions import IsAuthenticatedOrReadOnly

from django_reactor import Reactor, Run, interrupt, map_each
from django_reactor.models import Execution, Interrupt
from django_reactor.testing import drain
from tests.testapp.models import Account
from tests.testapp.reactors.api_sagas import OVERDRAFT, ApiPayout, ApiPrivate, ApiReview

APPROVAL = {"step": "approval", "payload": {"approved": True}}
ROLES = ("anonymous", "signed in", "starter", "another user", "approver", "operator")
# A payout has permissions of its own; a review has Django's. The starter began one of each.
MATRIX = {
    "GET reactors/": (200, 200, 200, 200, 200, 200),
    "POST reactors/testapp.ApiPayout/runs/": (403, 403, 202, 403, 403, 403),
    "POST reactors/testapp.ApiReview/runs/": (403, 403, 202, 202, 403, 202),
    "POST reactors/testapp.ApiPrivate/runs/": (404, 404, 404, 404, 404, 404),
    "GET runs/": (403, 200, 200, 200, 200, 200),
    "GET runs/{payout}/": (403, 404, 200, 404, 404, 200),
    "GET runs/{payout}/steps/": (403, 403, 403, 403, 403, 200),
    "GET runs/{payout}/elements/": (403, 403, 403, 403, 403, 200),
    "POST runs/{payout}/resume/": (403, 403, 403, 403, 202, 403),
    "POST runs/{review}/resume/": (403, 403, 403, 403, 403, 202),
    "POST runs/{payout}/undo/": (403, 403, 403, 403, 403, 202),
    "POST runs/{payout}/halt/": (403, 403, 403, 403, 403, 202),
    **{
        request.replace("*", run): statuses
        for run in ("{private}", "{unknown}", "{lane}")
        for request, statuses in {
            "GET runs/*/": (403, 404, 404, 404, 404, 404),
            "GET runs/*/steps/": (403, 403, 403, 403, 403, 404),
            "GET runs/*/elements/": (403, 403, 403, 403, 403, 404),
            "POST runs/*/resume/": (403, 403, 403, 403, 403, 404),
            "POST runs/*/undo/": (403, 403, 403, 403, 403, 404),
            "POST runs/*/halt/": (403, 403, 403, 403, 403, 404),
        }.items()
    },
}


@pytest.fixture
def starter(caller):
    return caller("starter", "add")


@pytest.fixture
def payout(starter, account):
    run_id = starter.start("ApiPayout", {"account": account.pk, "amount": 5}).json()["id"]
    drain()
    return run_id


def state():
    return list(Execution.objects.order_by("id").values()), list(Interrupt.objects.values())


@pytest.mark.parametrize("role", ROLES)
def test_the_permission_matrix(role, caller, starter, approver, operator, account, payout):
    others = (caller(), caller("nobody"), starter, caller("another", "add"), approver, operator)
    client = dict(zip(ROLES, others, strict=True))[role]
    runs = {"payout": payout, "review": starter.start("ApiReview").json()["id"]}
    runs |= {"private": ApiPrivate().run().id, "unknown": uuid4()}
    drain()
    runs["lane"] = Execution.objects.create(
        kind="lane", reactor="testapp.ApiReview", status="queued", parent_id=runs["review"]
    ).id

    answers, before = {}, state()
    for request in MATRIX:
        method, url = request.format(**runs).split()
        body = {"account": account.pk, "amount": 5} if "ApiPayout" in url else {}
        if "resume" in url:
            body = APPROVAL if "payout" in request else {"step": "verdict"}
        with transaction.atomic():
            send = client.post if method == "POST" else client.get
            answers[request] = send(f"/api/{url}", body).status_code
            assert (state() != before) == (answers[request] == 202), request
            transaction.set_rollback(True)
    assert answers == {request: row[ROLES.index(role)] for request, row in MATRIX.items()}


@pytest.mark.parametrize("verb", ["add", "view", "resume", "undo", "halt"])
def test_a_django_permission_allows_its_own_action_only(caller, verb):
    client, run = caller("clerk", verb), ApiReview().run()
    answers = {
        "add": client.start("ApiReview"),
        "view": client.get(f"/api/runs/{run.id}/"),
        "resume": client.act(run.id, "resume", step="verdict"),
        "undo": client.act(run.id, "undo"),
        "halt": client.act(run.id, "halt"),
    }
    assert [name for name, answer in answers.items() if answer.status_code < 300] == [verb]


def test_the_list_of_reactors_has_those_that_the_user_may_start(caller):
    def names(client):
        return {reactor["name"] for reactor in client.get("/api/reactors/").json()}

    asked = {f"testapp.Api{name}" for name in ("Echo", "Payout", "Review", "Private")}
    assert names(caller()) & asked == {"testapp.ApiEcho"}
    assert names(caller("nobody")) & asked == {"testapp.ApiEcho", "testapp.ApiPayout"}
    assert names(caller("clerk", "add")) & asked == asked - {"testapp.ApiPrivate"}


def test_with_no_public_reactor_the_list_is_closed_to_the_anonymous(caller, monkeypatch):
    class Guarded(Reactor):
        class Meta:
            api = True
            api_permissions = [IsAuthenticatedOrReadOnly]

    class Unguarded(Reactor):
        class Meta:
            api = True
            api_permissions = []

    plans = {reactor._plan.name: reactor._plan for reactor in (Guarded, Unguarded)}
    monkeypatch.setattr("django_reactor.definition.registry._plans", plans)
    assert caller().get("/api/reactors/").status_code == 403


def test_the_list_of_runs_has_ones_own_or_all_that_are_exposed(caller, starter, operator, payout):
    def ids(client):
        return {run["id"] for run in client.get("/api/runs/").json()["results"]}

    from_code, _ = ApiReview().run(), ApiPrivate().run()
    assert ids(starter) == {payout}
    assert ids(caller("another", "add")) == set()
    assert ids(operator) == {payout, str(from_code.id)}


def test_a_starter_sees_less_of_a_run_than_a_viewer(starter, operator, payout):
    outcome = {"id", "url", "reactor", "status", "value", "failure", "created_at", "finished_at"}
    assert starter.read(payout).keys() == outcome
    assert operator.read(payout).keys() > outcome | {"inputs", "interrupts"}


def test_acting_on_a_run_does_not_show_its_value(approver, payout):
    answer = approver.act(payout, "resume", **APPROVAL)
    assert answer.json().keys() == {"id", "url", "reactor", "status"}


def test_an_anonymous_starter_cannot_read_the_run_or_use_a_key(caller):
    visitor = caller()
    answer = visitor.start("ApiEcho")
    assert answer.status_code == 202
    assert visitor.get(answer["Location"]).status_code == 403
    refused = visitor.start("ApiEcho", headers={"Idempotency-Key": "k"})
    assert (refused.status_code, list(refused.json())) == (400, ["Idempotency-Key"])


def test_a_stranger_learns_nothing_about_a_row_from_validation(caller, account):
    stranger = caller("stranger")

    def answers(**inputs):
        pks = (account.pk, account.pk + 1)
        sent = [stranger.start("ApiPayout", {"account": pk, **inputs}) for pk in pks]
        return [(answer.status_code, answer.json()) for answer in sent]

    refusal = (403, {"detail": "That is not your account."})
    assert answers(amount=5) == answers(amount=500) == [refusal, refusal]
    assert answers() == [(400, {"amount": ["Field required."]})] * 2
    assert not Execution.objects.exists()


def test_the_owner_of_a_row_hears_what_a_validator_says_of_it(starter, account):
    answer = starter.start("ApiPayout", {"account": account.pk, "amount": 500})
    assert answer.status_code == 400
    assert answer.json() == {"non_field_errors": [f"Value error, {OVERDRAFT}: it holds 100."]}


def test_a_stranger_learns_nothing_about_a_run_from_resuming_it(caller, approver, payout):
    stranger = caller("stranger")
    approver.act(payout, "resume", **APPROVAL)
    attempts = ((payout, "approval"), (payout, "aproval"), (uuid4(), "approval"))
    answers = [stranger.act(run_id, "resume", step=step, payload=1) for run_id, step in attempts]
    assert len({answer.content for answer in answers}) == 1
    assert answers[0].status_code == 403
    assert approver.act(payout, "resume", **APPROVAL).status_code == 409


def test_the_object_check_of_a_nested_interrupt_gets_its_own_reactor(approver, account):
    class Payroll(Reactor):
        rows: list[Account]
        amount: int
        asked_by: Any
        payouts = map_each(ApiPayout, over=lambda rows: rows, item="account", fan_out=True)

        class Meta:
            name, api = "testapp.ApiPayroll", True

    rows = [Account.objects.create(name="other", balance=9), account]
    run = Payroll(rows=rows, amount=1, asked_by=approver.user).start()
    drain()
    assert len(run.refresh().interrupts) == 2
    statuses = [
        approver.act(run.id, "resume", **APPROVAL | {"step": f"payouts[{n}].approval"}).status_code
        for n in (0, 1)
    ]
    assert statuses == [403, 202]


def test_the_object_check_does_not_validate_again(approver, account, payout):
    Account.objects.update(balance=0)
    assert approver.act(payout, "resume", **APPROVAL).status_code == 202


def test_the_object_check_refuses_when_its_row_is_gone(approver, account, payout):
    account.delete()
    assert approver.act(payout, "resume", **APPROVAL).status_code == 403
    assert Run.get(payout).interrupts == ["approval"]


def test_an_interrupt_that_a_deploy_removed_is_a_conflict(operator):
    def define(**steps):
        meta = type("Meta", (), {"name": "testapp.ApiDeployed", "api": True})
        return type("Deployed", (Reactor,), {"__module__": __name__, "Meta": meta, **steps})

    run = define(old=interrupt())().run()
    define(new=interrupt())
    assert operator.act(run.id, "resume", step="old").status_code == 409
