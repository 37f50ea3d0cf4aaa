import json
import time
from datetime import timedelta

import pytest
from django.test import Client

from django_reactor import Run
from django_reactor.testing import drain
from testproject.shop import gateway, webhooks
from testproject.shop.models import Payment, Receipt
from testproject.shop.reactors.transfer import transfer_memo

pytestmark = pytest.mark.urls("testproject.urls")

FULL_SHELF = {"Teapot": 5, "Mug": 5}


@pytest.fixture
def customer(client, order):
    client.force_login(order.customer)
    return client


@pytest.fixture
def waiting(customer, order):
    """A run that waits for the order's transfer."""
    answer = start(customer, "PayByTransfer", order=order.pk)
    drain()
    return Run.get(answer.json()["id"])


def start(client, reactor, **inputs):
    return client.post(f"/api/reactors/shop.{reactor}/runs/", inputs, "application/json")


def event(order, amount):
    """The gateway receives a transfer, and this is what it says."""
    Payment.objects.create(reference="pay_1", key="transfer", amount=amount, status="charged")
    transfer = {"payment": "pay_1", "amount": amount}
    return json.dumps({"memo": transfer_memo(order), "transfer": transfer}).encode()


def call(body, signature=None):
    if signature is None:
        signature = webhooks.signature(body, int(time.time()))
    headers = {"Gateway-Signature": signature}
    gateway_client = Client(enforce_csrf_checks=True, headers=headers)
    return gateway_client.post("/webhooks/transfers/", body, "application/json").status_code


def test_a_customer_checks_out_their_own_order(customer, order):
    answer = start(customer, "Checkout", order=order.pk, card=gateway.GOOD_CARD)
    drain()
    run = customer.get(answer["Location"]).json()
    assert (run["status"], run["value"]) == ("completed", Receipt.objects.get().payment)


def test_a_customer_is_told_that_the_card_was_declined(customer, order):
    answer = start(customer, "Checkout", order=order.pk, card=gateway.DECLINED_CARD)
    drain()
    assert customer.get(answer["Location"]).json()["failure"]["reason"] == "The card was declined."


def test_anothers_order_is_refused_like_one_that_does_not_exist(
    client, order, shelf, django_user_model
):
    client.force_login(django_user_model.objects.create_user("stranger"))
    for pk in (order.pk, order.pk + 1):
        answer = start(client, "Checkout", order=pk, card=gateway.GOOD_CARD)
        assert answer.status_code == 403
        assert answer.json() == {"detail": "That is not one of your orders."}
    drain()
    assert shelf() == FULL_SHELF


def test_a_signed_transfer_completes_the_order_once(waiting, order):
    body = event(order, "64.00")
    assert [call(body), call(body)] == [202, 200]
    drain()
    assert waiting.refresh().value == Receipt.objects.get().payment == "pay_1"


def test_a_call_without_a_fresh_signature_of_its_body_changes_nothing(waiting, order):
    body, now = event(order, "64.00"), int(time.time())
    stale = webhooks.signature(body, now - 3600)
    redated = f"{now}.{stale.partition('.')[2]}"
    for signature in ("", "é", webhooks.signature(b"{}", now), stale, redated):
        assert call(body, signature) == 403
    assert waiting.refresh().interrupts == ["transfer"]


def test_a_signed_call_that_is_no_transfer_is_a_bad_request(db):
    assert call(b'{"memo": 1}') == 400


def test_a_customer_cannot_claim_to_have_paid(customer, waiting):
    claim = {"step": "transfer", "payload": {"payment": "pay_1", "amount": "64.00"}}
    answer = customer.post(f"/api/runs/{waiting.id}/resume/", claim, "application/json")
    assert answer.status_code == 403
    assert waiting.refresh().interrupts == ["transfer"]


def test_a_short_transfer_is_sent_back(waiting, order, shelf):
    call(event(order, "60.00"))
    drain()
    assert waiting.refresh().failure.reason == "The transfer was for 60.00, not 64.00."
    assert Payment.objects.get().status == "refunded"
    assert shelf() == FULL_SHELF


def test_a_transfer_that_comes_early_is_left_for_the_gateway_to_repeat(order):
    assert call(event(order, "64.00")) == 404


def test_a_transfer_that_comes_too_late_is_refused(waiting, order, shelf):
    drain(advance=timedelta(days=6))
    assert call(event(order, "64.00")) == 409
    assert shelf() == FULL_SHELF
