"""Reactors for the tests of observability and of secrets, some of which use real workers."""

from typing import Annotated

from pydantic import BaseModel, Field, SecretStr

from django_reactor import (
    Failure,
    Reactor,
    Retry,
    async_reactor,
    async_step,
    interrupt,
    map_each,
    ref,
    step,
)


class KitParcel(Reactor):
    number: int

    @step
    def pack(self, number):
        if number < 0:
            raise ValueError(f"no parcel {number}")

    @pack.undo
    def unpack(self):
        pass


class KitAudit(Reactor):
    @step
    def audit(self):
        pass


class KitShipment(Reactor):
    """Begins in the caller, dispatches two units, and fans out. A negative number fails it."""

    numbers: list[int]

    @step
    def book(self):
        pass

    @book.undo
    def cancel(self):
        pass

    @async_step
    def notify(self):
        pass

    audited = async_reactor(KitAudit)
    parcels = map_each(KitParcel, over=ref("numbers"), item="number", fan_out=True)


class KitSignature(BaseModel):
    pin: Annotated[SecretStr, Field(max_length=40)]


class KitLeakyElement(Reactor):
    card: SecretStr

    @step
    def use(self, card):
        return card

    @use.undo
    def blurt_in_a_hook(self, result):
        raise RuntimeError(f"Cannot give back {result.get_secret_value()}.")


class KitLeaky(Reactor):
    """Passes its secret through every construct, and quotes it in every way of failing."""

    card: Annotated[SecretStr, Field(max_length=40)]
    amount: int = 1

    @step
    def cards(self, card):
        return [card, card]

    @async_step
    def blurt_in_a_unit(self, card):
        raise Failure(f"Refused {card.get_secret_value()}.", data={"sent": card.get_secret_value()})

    elements = map_each(KitLeakyElement, over=ref("cards"), item="card", fan_out=True)
    signature = interrupt(KitSignature)

    @step(retries=Retry(max_attempts=2, base_delay=0))
    def blurt(self, card, signature):
        try:
            raise KeyError(signature.pin.get_secret_value())
        except KeyError as error:
            raise ValueError(f"{card.get_secret_value()!r} does not match {error}") from error

    class Meta:
        api = True
