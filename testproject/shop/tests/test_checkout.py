from pydantic import SecretStr

from django_reactor.testing import drain
from testproject.shop import gateway
from testproject.shop.models import Label, LedgerEntry, Product, Receipt
from testproject.shop.reactors import Checkout


def checkout(order, card=gateway.GOOD_CARD):
    return Checkout(order=order, card=SecretStr(card))


def ledger():
    return list(LedgerEntry.objects.values_list("kind", "amount"))


def test_a_checkout_reserves_charges_labels_and_sends_a_receipt(order, shelf):
    run = checkout(order).run()
    assert run.value == Receipt.objects.get(order=order).payment
    assert shelf() == {"Teapot": 3, "Mug": 2}
    assert ledger() == [("charged", 64)]
    assert Label.objects.count() == 2


def test_a_declined_card_puts_the_stock_back(order, shelf):
    run = checkout(order, gateway.DECLINED_CARD).run()
    assert run.failure.step == "charge"
    assert shelf() == {"Teapot": 5, "Mug": 5}
    assert ledger() == []


def test_a_refused_label_cancels_the_others_and_refunds(order, shelf):
    Product.objects.filter(name="Mug").update(hazardous=True)
    run = checkout(order).run()
    assert run.failure.path == "labels[1].print_label"
    assert shelf() == {"Teapot": 5, "Mug": 5}
    assert ledger() == [("charged", 64), ("refunded", -64)]
    assert not Label.objects.exists()


def test_an_unanswered_charge_is_taken_once_and_voided(order):
    run = checkout(order, gateway.UNANSWERED_CARD).start()
    drain()
    assert run.refresh().failed
    assert ledger() == [("charged", 64), ("voided", -64)]
