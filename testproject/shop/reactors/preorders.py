"""On release day, charge every pre-order on the workers; if one fails, refund them all."""

from pydantic import SecretStr

from django_reactor import Reactor, map_each, ref, step
from testproject.shop import gateway
from testproject.shop.models import Order


class ChargePreorder(Reactor[str]):
    preorder: tuple[Order, SecretStr]

    @step
    def charge(self) -> str:
        order, card = self.preorder
        return gateway.charge(order.total, card, key=self.context.idempotency_key)

    @charge.compensate
    def void(self) -> None:
        gateway.void(key=self.context.step_key)

    @charge.undo
    def refund(self, result: str) -> None:
        gateway.refund(result)


class ChargePreorders(Reactor[int]):
    """Its value is how many were charged."""

    #: Each order, with its customer's card.
    preorders: list[tuple[Order, SecretStr]]

    charges = map_each(
        ChargePreorder, over=ref("preorders"), item="preorder", fan_out=True, collect=len
    )
