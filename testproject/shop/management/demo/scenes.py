"""What the demo shows."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from django.contrib.auth.models import User
from pydantic import SecretStr

from django_reactor import Run
from django_reactor.models import Execution
from testproject.shop import gateway
from testproject.shop.management.demo.narrator import Narrator
from testproject.shop.models import Order, OrderLine, Product
from testproject.shop.reactors.checkout import Checkout
from testproject.shop.reactors.mishaps import UnluckyCheckout
from testproject.shop.reactors.preorders import ChargePreorders
from testproject.shop.reactors.review import ReviewedCheckout
from testproject.shop.reactors.trip import Trip

CARD = SecretStr(gateway.GOOD_CARD)
PREORDERS = 1000
#: Only a worker that has failed to start takes this many seconds.
PATIENCE = 240


class Scenes:
    def __init__(self, narrator: Narrator) -> None:
        self.tell = narrator
        self.customer, _ = User.objects.get_or_create(username="customer")
        self.teapot = _stocked("Teapot", price=20, stock=20)
        self.mug = _stocked("Mug", price=8, stock=20)
        self.gas = _stocked("Gas", price=5, stock=20, hazardous=True)
        self.book = _stocked("Tea atlas", price=30, stock=0)

    def success(self) -> None:
        with self.tell.scene("A checkout succeeds"):
            self.tell.outcome(Checkout(order=self._order(), card=CARD).run())

    def failure_in_a_map(self) -> None:
        with self.tell.scene("The third label is refused, so everything before it is undone"):
            self.tell.outcome(Checkout(order=self._order(self.gas), card=CARD).run())

    def failure_side_by_side(self) -> None:
        with self.tell.scene("Flights, a hotel and a car are booked at once; Venice has no car"):
            self.tell.outcome(Trip(city="Venice", card=CARD).run())

    def ctrl_c(self) -> None:
        with self.tell.scene("Ctrl-C comes just after the card is charged"):
            run = self.aborted_run()
            self.tell.outcome(run)
            self.tell.books("now")
            self.tell.line("call", "run.undo()")
            told = len(run.trace)
            self.tell.outcome(run.undo(), since=told)

    def fan_out(self) -> None:
        with self.tell.scene(f"Workers charge {PREORDERS:,} pre-orders; the last card is declined"):
            orders = Order.objects.bulk_create(
                Order(customer=self.customer) for _ in range(PREORDERS)
            )
            OrderLine.objects.bulk_create(
                OrderLine(order=order, product=self.book, quantity=1, unit_price=self.book.price)
                for order in orders
            )
            cards = [CARD] * (PREORDERS - 1) + [SecretStr(gateway.DECLINED_CARD)]
            run = ChargePreorders(preorders=list(zip(orders, cards, strict=True))).start()
            self.tell.outcome(run.wait(PATIENCE))

    def killed_worker(self) -> None:
        with self.tell.scene("A worker is killed just after it charges; another finishes the run"):
            run = UnluckyCheckout(order=self._order(), card=CARD, mishap="kill").start()
            self.tell.outcome(run.wait(PATIENCE))

    def approval(self) -> None:
        with self.tell.scene("An order waits for an approval, holding no worker"):
            run = ReviewedCheckout(order=self._order(), card=CARD).start()
            self.tell.outcome(run.wait(PATIENCE))
            self.tell.line("call", 'run.resume("approval", {"approved": True})')
            self.tell.outcome(run.resume("approval", {"approved": True}))

    def aborted_run(self) -> Run[Any]:
        order = self._order()
        key = f"order {order.pk}"
        with suppress(KeyboardInterrupt):
            UnluckyCheckout(order=order, card=CARD, mishap="ctrl-c").run(key)
        return Run.get(Execution.objects.get(key=key).id)

    def _order(self, *extras: Product) -> Order:
        order = Order.objects.create(customer=self.customer)
        order.add(self.teapot)
        order.add(self.mug, 2)
        for product in extras:
            order.add(product)
        return order


def _stocked(name: str, *, price: int, stock: int, hazardous: bool = False) -> Product:
    details = {"price": Decimal(price), "stock": stock, "hazardous": hazardous}
    return Product.objects.update_or_create(name=name, defaults=details)[0]
