from decimal import Decimal

import pytest
from pydantic import SecretStr

from testproject.shop import gateway
from testproject.shop.models import LedgerEntry

pytestmark = pytest.mark.django_db


def charge(card=gateway.GOOD_CARD, amount=10):
    return gateway.charge(Decimal(amount), SecretStr(card), key="key")


def ledger():
    return list(LedgerEntry.objects.values_list("kind", "amount"))


def test_a_key_is_charged_once():
    assert charge() == charge()
    assert gateway.balance() == 10


def test_a_key_is_refused_for_another_amount():
    charge()
    with pytest.raises(gateway.Declined, match="another amount"):
        charge(amount=11)


def test_a_payment_is_paid_back_once():
    reference = charge()
    gateway.refund(reference)
    gateway.refund(reference)
    gateway.void(key="key")
    assert ledger() == [("charged", 10), ("refunded", -10)]


def test_a_declined_card_moves_no_money():
    with pytest.raises(gateway.Declined):
        charge(gateway.DECLINED_CARD)
    assert ledger() == []


def test_an_unanswered_charge_is_voided_by_its_key():
    with pytest.raises(TimeoutError):
        charge(gateway.UNANSWERED_CARD)
    gateway.void(key="key")
    assert ledger() == [("charged", 10), ("voided", -10)]


def test_a_charge_that_arrives_after_its_void_is_refused():
    gateway.void(key="key")
    with pytest.raises(gateway.Declined, match="voided"):
        charge()
    assert gateway.balance() == 0
