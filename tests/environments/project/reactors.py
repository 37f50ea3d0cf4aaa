import asyncio
import time
from datetime import datetime, timedelta
from typing import Annotated

from django.utils import timezone
from pydantic import SecretStr

from django_reactor import (
    Failure,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Reactor,
    RequestUser,
    Retry,
    Semaphore,
    async_step,
    compose,
    interrupt,
    map_each,
    sleep,
    step,
)
from tests.environments.project.models import Basket, Line, Member

CARD = "4242-4242"


class Reservation(Reactor):
    """Stays in its caller."""

    basket: Basket
    fail: bool = False
    hang: bool = False

    @step(atomic=True, limits=[Lock("stock")])
    def reserve(self):
        self.basket.effects.create(name="reserved")

    @reserve.undo
    def release(self):
        self.basket.effects.filter(name="reserved").delete()

    @step(timeout=600)
    async def look_up(self, basket):
        await asyncio.sleep(0)
        return await basket.lines.acount()

    @step
    def confirm(self):
        if self.hang:
            time.sleep(600)
        if self.fail:
            raise Failure("Out of stock.")


class Pack(Reactor):
    line: Line

    @step(atomic=True)
    def pack(self):
        return self.line.basket.effects.create(name="packed")

    @pack.undo
    def unpack(self, result):
        result.delete()


class Purchase(Reactor):
    """Uses most of the engine, and so most of its queries."""

    basket: Basket
    buyer: Annotated[Member, RequestUser]
    card: SecretStr
    decline: bool = False

    reservation = compose(Reservation)

    @step(
        retries=Retry(max_attempts=2, base_delay=0.01),
        limits=[Semaphore("gateway", 2), RateLimit("gateway", "1000/second")],
    )
    def charge(self):
        if self.context.attempt == 1:
            raise ConnectionError
        self.basket.effects.create(name="charged")
        return timezone.now()

    @charge.undo
    def refund(self):
        self.basket.effects.filter(name="charged").delete()

    @step(limits=[Period(lambda buyer: f"greeting {buyer.pk}", every="year")])
    def greet(self):
        return "Welcome."

    boxes = map_each(Pack, over=lambda basket: basket.lines.all(), item="line")

    @async_step
    def score(self, charge: datetime):
        return timezone.now() >= charge

    approval = interrupt(bool, correlation_id=lambda basket: f"basket {basket.pk}", timeout=600)
    pause = sleep(lambda: timezone.now() + timedelta(seconds=0.05))
    crates = map_each(Pack, over=lambda basket: basket.lines.all(), item="line", fan_out=True)

    @step(atomic=True)
    def close(self, score, boxes, crates):
        self.basket.effects.create(name="closed")
        if self.decline:
            raise Failure("Declined.")
        card_is_intact = self.card.get_secret_value() == CARD
        return [self.buyer.username, card_is_intact, score.value, len(boxes), len(crates)]

    @close.undo
    def reopen(self):
        self.basket.effects.filter(name="closed").delete()

    class Meta:
        api = True
        limits = [OrderedLock(lambda basket: f"basket {basket.pk}")]
