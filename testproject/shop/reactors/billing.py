"""Charge each active subscription once a month, and chase those that could not be charged."""

from calendar import monthrange
from contextlib import suppress
from datetime import date, timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.db.models import Q, QuerySet
from pydantic import SecretStr

from django_reactor import (
    Cron,
    InvalidState,
    MapResults,
    Period,
    RateLimit,
    Reactor,
    Retry,
    Run,
    RunNotFound,
    Semaphore,
    Skipped,
    interrupt,
    map_each,
    ref,
    start_all,
    step,
)
from testproject.shop import gateway
from testproject.shop.models import Subscription

# A rate limit counts in Redis. Without one, the shop limits the calls in flight instead.
GATEWAY_LIMIT = (
    RateLimit("payment gateway", "25/second")
    if settings.CACHES["default"]["BACKEND"] == "django_redis.cache.RedisCache"
    else Semaphore("payment gateway", 5)
)
GRACE = timedelta(days=7)


def last_day_of(month: date) -> date:
    return month.replace(day=monthrange(month.year, month.month)[1])


def unpaid(month: date) -> QuerySet[Subscription]:
    behind = Q(paid_until=None) | Q(paid_until__lt=last_day_of(month))
    return Subscription.objects.filter(behind, active=True).order_by("pk")


def renewal_key(subscription: Subscription) -> str:
    return f"renewal of subscription {subscription.pk}"


def customer_of(subscription: Subscription) -> int:
    return subscription.customer_id


def debt(subscription: Subscription, month: date) -> str:
    return f"subscription {subscription.pk} for {month:%Y-%m}"


class Dunning(Reactor[str]):
    """Reminds a customer, and suspends the subscription unless it is paid for within a week."""

    subscription: Subscription
    month: date

    @step(retries=Retry(max_attempts=3))
    def remind(self, subscription: Subscription, month: date) -> Skipped | None:
        if not unpaid(month).filter(pk=subscription.pk).exists():
            return Skipped()
        text = f"We could not charge your card for {subscription.product}. Please pay in a week."
        send_mail("Your payment failed", text, None, [subscription.customer.email])
        return None

    # Early, since the customer may pay while the reminder is still on its way.
    payment = interrupt(str, correlation_id=debt, timeout=GRACE, default=None, early=True)

    @step(atomic=True)
    def conclude(self, subscription: Subscription, month: date) -> str:
        # The table decides, since a payment may also have come before this run began.
        suspended = unpaid(month).filter(pk=subscription.pk).update(active=False)
        return "suspended" if suspended else "settled"

    @conclude.undo
    def reinstate(self, subscription: Subscription, result: str) -> None:
        if result == "suspended":
            Subscription.objects.filter(pk=subscription.pk).update(active=True)

    class Meta:
        # A reseller with thousands of subscriptions holds up no other customer.
        fair_by = customer_of


class RenewSubscription(Reactor[str | None]):
    """Its value is the payment's reference, or None if another run has taken this month's."""

    subscription: Subscription
    month: date

    @step(retries=Retry(max_attempts=3, on=TimeoutError), limits=(GATEWAY_LIMIT,))
    def charge(self, subscription: Subscription) -> str:
        price, card = subscription.product.price, SecretStr(subscription.card_token)
        return gateway.charge(price, card, key=self.context.idempotency_key)

    @charge.compensate
    def void(self) -> None:
        gateway.void(key=self.context.step_key)

    @charge.undo
    def refund(self, result: str) -> None:
        gateway.refund(result)

    @step(atomic=True)
    def extend(self, subscription: Subscription, month: date, charge: str) -> date | None:
        before, subscription.paid_until = subscription.paid_until, last_day_of(month)
        subscription.save(update_fields=["paid_until"])
        with suppress(RunNotFound, InvalidState):  # Most payments are not being chased.
            Run.deliver(debt(subscription, month), charge, background=True)
        return before

    @extend.undo
    def shorten(self, subscription: Subscription, month: date, result: date | None) -> None:
        # A later month may have been paid for since.
        unchanged = Subscription.objects.filter(pk=subscription.pk, paid_until=last_day_of(month))
        unchanged.update(paid_until=result)

    class Meta:
        returns = "charge"
        # Two billing runs that overlap both see a subscription as unpaid. Only one may charge it.
        limits = (Period(renewal_key, every="month", at=ref("month")),)


class MonthlyBilling(Reactor[str]):
    """Its value is the report. Start it again to retry the cards that failed."""

    month: date

    # One declined card must not stop the rest, and a failed report must not refund anyone.
    renewals = map_each(
        RenewSubscription,
        over=unpaid,
        item="subscription",
        fan_out=True,
        fail_fast=False,
        pivot=True,
    )

    @step(retries=Retry(max_attempts=3))
    def report(self, month: date, renewals: MapResults[str | None]) -> str:
        charged = sum(payment is not None for payment in renewals)
        summary = f"{month:%Y-%m}: {charged} charged, {len(renewals.failures)} failed"
        send_mail("Monthly billing", summary, None, ["accounts@example.com"])
        return summary

    @step(retries=Retry(max_attempts=3))
    def chase(self, month: date) -> int:
        first = month.replace(day=1)
        dunnings = (Dunning(subscription=owing, month=first) for owing in unpaid(month))
        # With the key, billing a month again chases nobody twice.
        return len(start_all(dunnings, key=lambda dunning: debt(dunning.subscription, first)))

    class Meta:
        returns = "report"
        schedules = (Cron("0 6 1 * *", inputs=lambda at: {"month": at.date()}),)
        # Under a key of its own, a month's charges take turns with checkouts.
        fair_by = "billing"
