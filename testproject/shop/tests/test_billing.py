from datetime import date
from unittest.mock import patch

import pytest

from django_reactor.testing import drain
from testproject.shop import gateway
from testproject.shop.models import Product, Subscription
from testproject.shop.reactors.billing import MonthlyBilling

MARCH, END_OF_MARCH = date(2030, 3, 1), date(2030, 3, 31)


@pytest.fixture(autouse=True)
def _subscriptions(django_user_model):
    """At 10.00 a month: two good cards, a declined one, an unanswered one and one cancelled."""
    customer = django_user_model.objects.create_user("customer")
    tea = Product.objects.create(name="Tea club", price=10)
    for card in (gateway.GOOD_CARD, gateway.DECLINED_CARD, gateway.UNANSWERED_CARD, "tok_other"):
        Subscription.objects.create(customer=customer, product=tea, card_token=card)
    Subscription.objects.create(customer=customer, product=tea, card_token="tok_old", active=False)


def bill(month=MARCH):
    run = MonthlyBilling(month=month).start()
    drain()
    return run.refresh()


def paid_until():
    return list(Subscription.objects.order_by("pk").values_list("paid_until", flat=True))


def test_bad_cards_are_reported_and_the_rest_are_charged(mailoutbox):
    assert bill().value == mailoutbox[0].body == "2030-03: 2 charged, 2 failed"
    assert gateway.balance() == 20
    assert paid_until() == [END_OF_MARCH, None, None, END_OF_MARCH, None]


def test_billing_again_charges_only_those_that_failed():
    bill()
    Subscription.objects.update(card_token=gateway.GOOD_CARD)
    assert bill().value == "2030-03: 2 charged, 0 failed"
    assert gateway.balance() == 40
    assert bill(date(2030, 4, 1)).value == "2030-04: 4 charged, 0 failed"


def test_overlapping_runs_charge_nobody_twice():
    first = MonthlyBilling(month=MARCH).start()
    second = bill(date(2030, 3, 15))
    assert (first.refresh().succeeded, len(second.results["renewals"].outcomes)) == (True, 4)
    assert gateway.balance() == 20


def test_a_failed_report_refunds_nobody_and_can_be_sent_later():
    with patch("testproject.shop.reactors.billing.send_mail", side_effect=OSError):
        run = bill()
    assert (run.status, gateway.balance()) == ("blocked", 20)
    assert (run.recover().value, gateway.balance()) == ("2030-03: 2 charged, 2 failed", 20)


def test_an_undone_month_is_refunded_and_can_be_billed_again():
    bill().undo(background=True)
    drain()
    assert (gateway.balance(), paid_until()) == (0, [None] * 5)
    assert bill().value == "2030-03: 2 charged, 2 failed"
