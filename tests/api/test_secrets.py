"""No secret, backtrace or unexpected exception's text is in any answer, as JSON or as a page."""

from logging import getLogger

import django
import pytest
from django.core import mail
from django.utils.log import AdminEmailHandler

from django_reactor.testing import drain

SECRET = "s3cr3t-4242"


@pytest.fixture(params=["application/json", "text/html"])
def accept(request):
    return {"Accept": request.param}


def assert_clean(answer, status):
    assert answer.status_code == status
    served = answer.serialize().decode()
    # Fernet's tokens begin with gAAAA.
    for hidden in (SECRET, "default-pin", "gAAAA", "internal detail", "api_sagas.py"):
        assert hidden not in served


@pytest.mark.parametrize("outcome", ["pay", "decline", "crash", "crash in undo"])
def test_nothing_hidden_is_served_about_a_run(operator, accept, outcome):
    inputs, key = {"card": SECRET, "outcome": outcome}, {"Idempotency-Key": "k"}
    started = operator.start("ApiCharge", inputs, headers=accept | key)
    assert_clean(started, 202)
    drain()
    run = started["Location"]
    for url in ("/api/reactors/", "/api/runs/", run, f"{run}steps/", f"{run}elements/"):
        assert_clean(operator.get(url, headers=accept), 200)
    assert_clean(operator.start("ApiCharge", inputs, headers=accept | key), 202)
    other = inputs | {"card": f"{SECRET}!"}
    assert_clean(operator.start("ApiCharge", other, headers=accept | key), 409)
    assert_clean(operator.post(f"{run}undo/", headers=accept), 202)


def test_a_deliberate_failure_is_served_with_its_secrets_masked(caller):
    starter = caller("starter", "add")
    run_id = starter.start("ApiCharge", {"card": SECRET, "outcome": "decline"}).json()["id"]
    drain()
    assert starter.read(run_id)["failure"] == {
        "step": "charge",
        "path": "charge",
        "index": None,
        "deliberate": True,
        "reason": "********** was declined",
        "data": {"card": "**********"},
    }


def test_a_failed_hook_is_served_without_its_exception(operator):
    run_id = operator.start("ApiCharge", {"card": SECRET, "outcome": "crash in undo"}).json()["id"]
    drain()
    hook = {"step": "hold", "path": "hold", "index": None, "action": "undo"}
    assert operator.read(run_id)["rollback_failures"] == [hook]


@pytest.mark.parametrize(
    ("encoding", "inputs"),
    [
        ("json", {"card": f"bad {SECRET}"}),
        ("json", {"card": {"number": ["bad", SECRET]}}),
        ("json", {"card": SECRET, "outcome": "unknown"}),
        ("json", {"crad": SECRET}),
        ("json", [SECRET]),
        ("multipart", {"card": f"bad {SECRET}"}),
        ("multipart", {"card": SECRET, "outcome": "unknown"}),
    ],
)
def test_refused_inputs_are_not_shown_back(operator, accept, encoding, inputs):
    assert_clean(operator.start("ApiCharge", inputs, format=encoding, headers=accept), 400)


def test_a_malformed_body_is_not_shown_back(operator, accept):
    options = {"content_type": "application/json", "headers": accept}
    assert_clean(operator.start("ApiCharge", f'{{"card": "{SECRET}', **options), 400)


@pytest.mark.parametrize("body", [f'{{"data": "{SECRET}"}}', f'{{"data": "{SECRET}=="}}'])
def test_json_that_is_labelled_as_a_form_is_refused_and_not_shown_back(operator, body):
    answer = operator.start("ApiEcho", body, content_type="application/x-www-form-urlencoded")
    assert_clean(answer, 400)


def test_a_refused_payload_is_not_shown_back(caller, approver, account, accept):
    started = caller("starter").start("ApiPayout", {"account": account.pk, "amount": 1})
    drain()
    url, payload = f"{started['Location']}resume/", f'{{"approved": 1, "code": "bad {SECRET}"}}'
    for form in ({"payload": payload}, {"step": "approval", "payload": payload}):
        assert_clean(approver.post(url, form, format="multipart", headers=accept), 400)


def test_the_browsable_api_asks_for_a_secret_as_a_password(operator, caller):
    url, html = "/api/reactors/testapp.ApiCharge/runs/", {"Accept": "text/html"}
    page = " ".join(operator.get(url, headers=html).content.decode().split())
    assert '<input name="card" class="form-control" type="password"' in page
    assert "card" not in caller("nobody").get(url, headers=html).content.decode()


def test_the_report_of_a_server_error_has_no_secret(operator, settings, monkeypatch):
    def crash(*args):
        raise OSError

    settings.ADMINS = ["admin@example.com"] if django.VERSION >= (6,) else [("", "a@example.com")]
    [handler] = [h for h in getLogger("django").handlers if isinstance(h, AdminEmailHandler)]
    monkeypatch.setattr(handler, "include_html", True)
    monkeypatch.setattr("django_reactor.api.views.ReactorViewSet.perform_start", crash)
    operator.raise_request_exception = False
    assert_clean(operator.start("ApiCharge", {"card": SECRET}, format="multipart"), 500)
    [report] = mail.outbox
    assert SECRET not in report.body + report.alternatives[0][0]
