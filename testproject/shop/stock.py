"""Take an order's goods off the shelf, and put them back."""

from django.db import transaction
from django.db.models import F

from testproject.shop.models import Order, OrderLine, Product


class StockError(Exception):
    """The order cannot be reserved."""


@transaction.atomic
def reserve(order: Order) -> list[int]:
    """Reserve every line or none, and return the lines' ids."""
    # Everyone locks products in the same order, so that two orders cannot deadlock.
    lines = list(order.lines.order_by("product_id", "pk"))
    if not lines:
        raise StockError(f"{order} is empty.")
    for line in lines:
        if not OrderLine.objects.filter(pk=line.pk, reserved=False).update(reserved=True):
            raise StockError(f"{order} is already reserved.")
        enough = Product.objects.filter(pk=line.product_id, stock__gte=line.quantity)
        if not enough.update(stock=F("stock") - line.quantity):
            raise StockError(f"Not enough in stock for {line}.")
    return sorted(line.pk for line in lines)


@transaction.atomic
def release(line_ids: list[int]) -> None:
    """Put reserved lines back. Repeating it changes nothing."""
    for line in OrderLine.objects.filter(pk__in=line_ids).order_by("product_id", "pk"):
        if OrderLine.objects.filter(pk=line.pk, reserved=True).update(reserved=False):
            Product.objects.filter(pk=line.product_id).update(stock=F("stock") + line.quantity)
