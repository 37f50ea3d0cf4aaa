from datetime import date, datetime, timedelta
from unittest.mock import patch

import pytest

from django_reactor import Run, start_all
from django_reactor.definition.timetable import entries
from django_reactor.models import Execution
from django_reactor.testing import drain
from testproject.shop import gateway
from testproject.shop.models import Product, Subscription
from testproject.shop.reactors.billing import Dunning, MonthlyBilling, RenewSubscription, unpaid

MARCH, END_OF_MARCH = date(2030, 3, 1), date(2030, 3, 31)


@pytest.fixture(autouse=True)
def _subscriptions(django_user_model):
    """At 10.00 a month: two good cards, a declined one, an unanswered one and one cancelled."""
    customer = django_user_model.objects.create_user("customer", "customer@example.com")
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


def dunnings():
    return [Run(run.id) for run in Execution.objects.filter(reactor="shop.Dunning").order_by("id")]


def test_the_schedule_bills_each_month_on_its_first_day():
    [entry] = [entry for entry in entries() if entry.plan.reactor is MonthlyBilling]
    tick = entry.schedule.tick_after(datetime.fromisoformat("2030-02-10T00:00Z").timestamp())
    run = Run(entry.prepare(tick)())
    drain()
    assert run.refresh().value == "2030-03: 2 charged, 2 failed"


def test_dunning_ends_at_once_on_payment_and_otherwise_suspends_after_a_week(mailoutbox):
    bill()
    bill(date(2030, 3, 2))
    assert [mail.to for mail in mailoutbox].count(["customer@example.com"]) == 2
    drain(until=timedelta(days=2))

    paying = Subscription.objects.get(card_token=gateway.DECLINED_CARD)
    paying.card_token = gateway.GOOD_CARD
    paying.save()
    assert RenewSubscription(subscription=paying, month=MARCH).run().succeeded
    drain(until=0)
    settled, unanswered = dunnings()
    assert (settled.value, unanswered.status) == ("settled", "paused")

    drain(until=timedelta(days=6))
    assert unanswered.refresh().value == "suspended"
    active = Subscription.objects.order_by("pk").values_list("active", flat=True)
    assert list(active) == [True, True, False, True, False]


def test_each_customer_s_dunning_takes_its_own_turns(django_user_model, mailoutbox):
    small = django_user_model.objects.create_user("small", "small@example.com")
    Subscription.objects.create(customer=small, product=Product.objects.get())
    start_all(Dunning(subscription=owing, month=MARCH) for owing in unpaid(MARCH))
    drain()
    assert len(mailoutbox) == 5
    assert ["small@example.com"] in [mail.to for mail in mailoutbox[:2]]
