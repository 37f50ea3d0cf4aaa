"""Hold an order's goods until its bank transfer arrives, which `webhooks.py` reports."""

from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel
from rest_framework.permissions import IsAuthenticated

from django_reactor import Failure, Reactor, interrupt, ref, step
from testproject.shop import gateway, stock
from testproject.shop.models import Order
from testproject.shop.permissions import OwnsOrder
from testproject.shop.reactors.checkout import SendReceipt


class Transfer(BaseModel):
    #: The gateway's reference.
    payment: str
    amount: Decimal


def transfer_memo(order: Order) -> str:
    """What the customer writes on the transfer."""
    return f"ORDER-{order.pk}"


class PayByTransfer(Reactor[str]):
    """Its value is the payment's reference."""

    order: Order

    @step(atomic=True)
    def reserve(self) -> list[int]:
        return stock.reserve(self.order)

    @reserve.undo
    def release(self, result: list[int]) -> None:
        stock.release(result)

    # Starting the run does not let the customer resume it, and so claim to have paid.
    transfer = interrupt(Transfer, correlation_id=transfer_memo, timeout=timedelta(days=5))

    @step
    def accept(self, transfer: Transfer) -> str:
        if transfer.amount != self.order.total:
            raise Failure(f"The transfer was for {transfer.amount}, not {self.order.total}.")
        return transfer.payment

    @accept.compensate
    @accept.undo
    def send_back(self, transfer: Transfer) -> None:
        gateway.refund(transfer.payment)

    receipt = step(SendReceipt, args={"payment": ref("accept")})

    class Meta:
        returns = "accept"
        api = True
        api_permissions = [IsAuthenticated, OwnsOrder]
