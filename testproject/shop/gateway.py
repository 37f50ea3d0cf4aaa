"""A stand-in for a payment gateway, with a ledger of its own. Every call is safe to repeat."""

import secrets
from contextlib import suppress
from decimal import Decimal

from django.db import IntegrityError, transaction
from django.db.models import Sum
from pydantic import SecretStr

from testproject.shop.models import LedgerEntry, Payment

# Test cards. Any other token is accepted, like the first.
GOOD_CARD = "tok_good"
DECLINED_CARD = "tok_declined"
UNANSWERED_CARD = "tok_unanswered"  # The money is taken, but the answer never arrives.


class Declined(Exception):
    """The gateway refused, and asking again will not help."""


def charge(amount: Decimal, card: SecretStr, *, key: str) -> str:
    """Take `amount`, once for each `key`, and return the payment's reference."""
    if card.get_secret_value() == DECLINED_CARD:
        raise Declined("The card was declined.")
    if amount <= 0:
        raise Declined(f"The amount must be positive, not {amount}.")
    payment = _record(key, amount, Payment.Status.CHARGED)
    if payment.status != Payment.Status.CHARGED:
        raise Declined(f"The payment with this key was {payment.status}.")
    if payment.amount != amount:
        raise Declined(f"This key was used for another amount, {payment.amount}.")
    if card.get_secret_value() == UNANSWERED_CARD:
        raise TimeoutError("The gateway did not answer.")
    return payment.reference


def void(*, key: str) -> None:
    """Cancel whatever was charged under `key`, and refuse a charge that arrives late."""
    _pay_back(_record(key, Decimal(0), Payment.Status.VOIDED), Payment.Status.VOIDED)


def refund(reference: str) -> None:
    _pay_back(Payment.objects.get(reference=reference), Payment.Status.REFUNDED)


def balance() -> Decimal:
    """What the shop has taken and not paid back."""
    total: Decimal = LedgerEntry.objects.aggregate(total=Sum("amount", default=0))["total"]
    return round(total, 2)


def _record(key: str, amount: Decimal, status: Payment.Status) -> Payment:
    """Record a payment unless `key` has one already, and return the one it has."""
    # Inserting first lets the unique key settle a race, on every database.
    with suppress(IntegrityError), transaction.atomic():
        payment = Payment.objects.create(
            reference=f"pay_{secrets.token_hex(8)}", key=key, amount=amount, status=status
        )
        if status == Payment.Status.CHARGED:
            payment.entries.create(kind=status, amount=amount)
    return Payment.objects.get(key=key)


@transaction.atomic
def _pay_back(payment: Payment, status: Payment.Status) -> None:
    if Payment.objects.filter(pk=payment.pk, status=Payment.Status.CHARGED).update(status=status):
        payment.entries.create(kind=status, amount=-payment.amount)
