"""The shop's sagas, tested with nothing but `django_reactor.testing`."""

from datetime import timedelta

import pytest
from pydantic import SecretStr

from django_reactor.testing import assert_rolls_back, assert_trace, drain, mock_step
from testproject.shop import gateway
from testproject.shop.models import Label, LedgerEntry, Product, Receipt
from testproject.shop.reactors import Checkout
from testproject.shop.reactors.preorders import ChargePreorders
from testproject.shop.reactors.review import ReviewedCheckout

CARD = SecretStr(gateway.GOOD_CARD)


def ledger():
    return list(LedgerEntry.objects.values_list("kind", "amount"))


@pytest.fixture
def books(shelf):
    """Call it for everything that a rollback must put back."""
    return lambda: {
        "stock": shelf(),
        "money": gateway.balance(),
        "labels": Label.objects.count(),
        "receipts": Receipt.objects.count(),
    }


def test_a_checkout_reserves_charges_labels_and_sends_a_receipt(order, books):
    run = Checkout(order=order, card=CARD).run()
    assert run.value == Receipt.objects.get(order=order).payment
    assert books() == {"stock": {"Teapot": 3, "Mug": 2}, "money": 64, "labels": 2, "receipts": 1}


def test_a_checkout_cleans_up_wherever_it_fails(order, books):
    assert_rolls_back(lambda: Checkout(order=order, card=CARD), books)


def test_a_declined_card_is_not_tried_again(order, shelf):
    run = Checkout(order=order, card=SecretStr(gateway.DECLINED_CARD)).run()
    assert_trace(run, "run:reserve run:charge compensate:charge undo:reserve")
    assert shelf() == {"Teapot": 5, "Mug": 5}
    assert ledger() == []


def test_a_refused_label_cancels_the_others_and_refunds(order, shelf):
    Product.objects.filter(name="Mug").update(hazardous=True)
    run = Checkout(order=order, card=CARD).run()
    assert_trace(
        run,
        """
        run:reserve run:charge run:labels[0].print_label run:labels[1].print_label
        undo:labels[0].print_label undo:charge undo:reserve
        """,
    )
    assert shelf() == {"Teapot": 5, "Mug": 5}
    assert ledger() == [("charged", 64), ("refunded", -64)]
    assert not Label.objects.exists()


def test_an_unanswered_charge_is_taken_once_and_voided(order):
    run = Checkout(order=order, card=SecretStr(gateway.UNANSWERED_CARD)).start()
    drain()
    assert_trace(run, "run:reserve run:charge run:charge run:charge compensate:charge undo:reserve")
    assert ledger() == [("charged", 64), ("voided", -64)]


def test_the_receipt_names_the_gateways_payment(order):
    with mock_step(Checkout, "charge", returns="pay_123") as charge:
        Checkout(order=order, card=CARD).run()
    assert charge.calls == [{"order": order}]
    assert Receipt.objects.get().payment == "pay_123"


def test_a_reviewed_checkout_cleans_up_wherever_it_fails(order, books):
    approved = {"approval": {"approved": True}}
    assert_rolls_back(lambda: ReviewedCheckout(order=order, card=CARD), books, payloads=approved)


def test_an_order_that_is_turned_down_is_not_charged(order):
    run = ReviewedCheckout(order=order, card=CARD).run().resume("approval", {"approved": False})
    assert run.failure.reason == "The order was not approved."
    assert ledger() == []


def test_a_review_lapses_after_two_days(order):
    run = ReviewedCheckout(order=order, card=CARD).run()
    drain(advance=timedelta(days=1))
    assert run.refresh().status == "paused"
    drain(advance=timedelta(days=1))
    assert run.refresh().failed


def test_preorders_are_all_refunded_wherever_one_fails(order, books):
    assert_rolls_back(lambda: ChargePreorders(preorders=[(order, CARD)] * 2), books)
