"""Reactors for the tests of the admin, the command line and the views that they share."""

import os
import signal
from decimal import Decimal
from typing import Annotated, Any

from django.contrib.auth.models import User
from pydantic import BaseModel, Field, SecretStr

from django_reactor import (
    Failure,
    Reactor,
    RequestUser,
    Retry,
    Step,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    step,
    switch,
)
from tests.testapp.models import Account, Effect


def recurse(depth):
    return recurse(depth - 1) if depth else 1 // depth


class Traced(Step):
    """Logs each call, as `undo:pack.wrap`, and goes wrong where the input `faults` says.

    That maps a call to `fail`, `exit`, `kill` or `deep`. An Effect called `mended` ends all faults.
    """

    def run(self, faults):
        return self._perform(faults)

    def undo(self, faults):
        self._perform(faults)

    def compensate(self, faults):
        self._perform(faults)

    def _perform(self, faults):
        call = f"{self.context.action}:{self.context.path}"
        Effect.objects.record(call, self.context.run_id)
        fault = faults.get(call)
        if fault is None or Effect.objects.filter(name="mended").exists():
            return self.context.path
        if fault == "exit":
            raise SystemExit("The server is going down.")
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "deep":
            recurse(300)
        raise Failure("The carrier refused." if fault == "fail" else fault, data={"code": 7})


class Faulty(Reactor):
    faults: dict[str, str] = {}


class Parcel(Faulty):
    number: int = 0

    wrap = step(Traced)
    label = step(Traced, after="wrap")


class Courier(Faulty):
    book = step(Traced)


class Consignment(Faulty):
    """Packs an order, and sends its parcels."""

    parcels: int = Field(2, description="How many to send.")
    by: str = "courier"

    reserve = step(Traced)
    pack = compose(Parcel, after="reserve")
    route = switch(on=ref("by"), cases={"courier": Courier, 'a "van"': Parcel})
    send = map_each(Parcel, over=lambda parcels: range(parcels), item="number", after="reserve")
    bill = step(Traced, after=("pack", "send"), retries=Retry(max_attempts=2, base_delay=0))


class Mailshot(Faulty):
    parcels: int

    send = map_each(
        Parcel, over=lambda parcels: range(parcels), item="number", fail_fast=False, fan_out=True
    )


class Pallet(Parcel):
    class Meta:
        queue = "other"


class Freight(Faulty):
    send = map_each(Pallet, over=[1], item="number", fan_out=True)


class Convoy(Faulty):
    ships = map_each(Consignment, over=[1, 2], item="parcels")


class Settlement(Faulty):
    capture = step(Traced, pivot=True)
    post = step(Traced)


class Verdict(BaseModel, arbitrary_types_allowed=True):
    approved: bool
    note: str = ""
    by: Annotated[User | None, RequestUser] = None


class Clearance(Faulty):
    reference: str | None = None

    hold = step(Traced)
    approval = interrupt(Verdict, correlation_id=lambda reference: reference or os.urandom(8).hex())

    @step
    def decide(self, approval):
        return [approval.approved, approval.note, approval.by and approval.by.username]


class Gate(Reactor):
    opened = interrupt(bool)


class Dispatcher(Faulty):
    ship = async_reactor(Courier)

    @async_step
    def notify(self):
        return "sent"


class Echo(Reactor):
    text: str = ""
    count: int = 0
    amount: Decimal = Decimal(0)
    numbers: list[int] = []
    anything: Any = None
    account: Account | None = None
    card: SecretStr | None = None

    @step
    def echo(self, text, count, amount, numbers, anything):
        given = {"text": text, "count": count, "amount": amount, "numbers": numbers}
        return {name: value for name, value in {**given, "anything": anything}.items() if value}
