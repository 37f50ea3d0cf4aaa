"""A checkout that waits for a person's approval."""

from datetime import timedelta

from pydantic import BaseModel, SecretStr

from django_reactor import Failure, Reactor, compose, interrupt, step
from testproject.shop.models import Order
from testproject.shop.reactors.checkout import Checkout


class Decision(BaseModel):
    approved: bool


class ReviewedCheckout(Reactor[str]):
    """Its value is the payment's reference."""

    order: Order
    card: SecretStr

    approval = interrupt(Decision, timeout=timedelta(days=2))

    @step
    def decide(self, approval: Decision) -> None:
        if not approval.approved:
            raise Failure("The order was not approved.", retry=False)

    checkout = compose(Checkout)
