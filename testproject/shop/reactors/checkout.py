"""Reserve the stock, take the money, label each line and send a receipt; or do none of it."""

from pydantic import SecretStr
from rest_framework.permissions import IsAuthenticated

from django_reactor import Failure, Reactor, Retry, Step, map_each, ref, step
from testproject.shop import gateway, stock
from testproject.shop.models import Label, Order, OrderLine, Receipt
from testproject.shop.permissions import OwnsOrder


class PrintLabel(Reactor[str]):
    line: OrderLine

    @step(atomic=True)
    def print_label(self, line: OrderLine) -> str:
        if line.product.hazardous:
            raise Failure(f"The carrier refuses {line.product}.", retry=False)
        return Label.objects.create(line=line, tracking_number=f"TRK{line.pk:08}").tracking_number

    @print_label.undo
    def cancel_label(self, result: str) -> None:
        Label.objects.filter(tracking_number=result).delete()


class SendReceipt(Step):
    """Puts the receipt in the customer's account."""

    atomic = True

    def run(self, order: Order, payment: str) -> int:
        return Receipt.objects.create(order=order, payment=payment).pk

    def undo(self, result: int) -> None:
        Receipt.objects.filter(pk=result).delete()


class Checkout(Reactor[str]):
    """Its value is the payment's reference."""

    order: Order
    card: SecretStr

    @step(atomic=True)
    def reserve(self) -> list[int]:
        return stock.reserve(self.order)

    @reserve.undo
    def release(self, result: list[int]) -> None:
        stock.release(result)

    @step(retries=Retry(max_attempts=3, on=TimeoutError))
    def charge(self, order: Order) -> str:
        try:
            return gateway.charge(order.total, self.card, key=self.context.idempotency_key)
        except gateway.Declined as refusal:
            # The customer sees a Failure's reason, and never another exception's.
            raise Failure(str(refusal), retry=False) from refusal

    @charge.compensate
    def void(self) -> None:
        # A charge that timed out may have gone through, and then only its key can find it.
        gateway.void(key=self.context.step_key)

    @charge.undo
    def refund(self, result: str) -> None:
        gateway.refund(result)

    labels = map_each(PrintLabel, over=ref("reserve"), item="line")
    receipt = step(SendReceipt, args={"payment": ref("charge")})

    class Meta:
        returns = "charge"
        about = ref("order", "customer", transform=lambda customer: [customer, customer.email])
        api = True
        api_permissions = [IsAuthenticated, OwnsOrder]
