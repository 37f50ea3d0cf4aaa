"""Only for `manage.py demo`: a checkout whose process ends at the worst moment."""

import signal
from typing import Literal

from django_reactor import step
from testproject.shop import gateway
from testproject.shop.models import Order
from testproject.shop.reactors.checkout import Checkout


class UnluckyCheckout(Checkout):
    """The gateway has taken the money, and the run has not yet recorded that."""

    mishap: Literal["ctrl-c", "kill"]

    @step
    def charge(self, order: Order) -> str:
        payment = gateway.charge(order.total, self.card, key=self.context.idempotency_key)
        if self.context.attempt == 1:
            if self.mishap == "ctrl-c":
                raise KeyboardInterrupt
            signal.raise_signal(signal.SIGKILL)
        return payment

    charge.compensate(Checkout.void)
    charge.undo(Checkout.refund)
