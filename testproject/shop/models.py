from decimal import Decimal

from django.conf import settings
from django.db import models


class Product(models.Model):
    name = models.CharField(max_length=100, unique=True)
    price = models.DecimalField(max_digits=10, decimal_places=2)
    stock = models.PositiveIntegerField(default=0)
    hazardous = models.BooleanField(default=False, help_text="The carrier refuses these.")

    def __str__(self) -> str:
        return self.name


class Order(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="orders")
    placed_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Order {self.pk}"

    @property
    def total(self) -> Decimal:
        return sum((line.unit_price * line.quantity for line in self.lines.all()), Decimal(0))

    def add(self, product: Product, quantity: int = 1) -> "OrderLine":
        """Add a line at today's price."""
        return self.lines.create(product=product, quantity=quantity, unit_price=product.price)


class OrderLine(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveIntegerField()
    unit_price = models.DecimalField(max_digits=10, decimal_places=2)
    reserved = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.quantity} x {self.product}"


class Label(models.Model):
    """A shipping label for one line of an order."""

    line = models.OneToOneField(OrderLine, models.CASCADE)
    tracking_number = models.CharField(max_length=20, unique=True)

    def __str__(self) -> str:
        return self.tracking_number


class Receipt(models.Model):
    order = models.OneToOneField(Order, models.CASCADE)
    payment = models.CharField(max_length=40, help_text="The gateway's reference.")

    def __str__(self) -> str:
        return f"Receipt for {self.order}"


class Subscription(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    product = models.ForeignKey(Product, models.PROTECT)
    card_token = models.CharField(max_length=40, help_text="The gateway's name for the card.")
    paid_until = models.DateField(null=True, blank=True)
    active = models.BooleanField(default=True)

    def __str__(self) -> str:
        return f"{self.product} for {self.customer}"


class Server(models.Model):
    """It belongs to `cloud.py`. A real provider keeps this on its own side."""

    key = models.CharField("idempotency key", max_length=255, unique=True)
    hostname = models.CharField(max_length=253)
    boots_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.hostname


# The last two tables belong to `gateway.py`. A real gateway keeps them on its own side.


class Payment(models.Model):
    class Status(models.TextChoices):
        CHARGED = "charged"
        VOIDED = "voided"
        REFUNDED = "refunded"

    reference = models.CharField(max_length=40, unique=True)
    key = models.CharField("idempotency key", max_length=255, unique=True)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    status = models.CharField(max_length=10, choices=Status)

    def __str__(self) -> str:
        return self.reference


class LedgerEntry(models.Model):
    """One movement of money: positive to the shop, negative back to the customer."""

    payment = models.ForeignKey(Payment, models.PROTECT, related_name="entries")
    kind = models.CharField(max_length=10, choices=Payment.Status)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    made_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "ledger entries"

    def __str__(self) -> str:
        return f"{self.payment} {self.kind} {self.amount:+}"
