"""Reactors that are about something, and that say how far they have come."""

import asyncio
import time

from pydantic import SecretStr

from django_reactor import (
    Failure,
    Reactor,
    Retry,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    step,
)
from tests.testapp.models import Account, Effect


class Statement(Reactor):
    account: Account
    fault: str = ""

    @step
    def draw(self):
        return "drawn"

    @draw.undo
    def tear_up(self):
        if self.fault == "hook":
            raise PermissionError("It has been filed.")

    @step
    def post(self, fault):
        if fault == "exit":
            raise SystemExit
        if fault:
            raise {"timeout": TimeoutError}.get(fault, KeyError)(fault)

    class Meta:
        api = True
        about = ref("account", "name")


class Mailing(Reactor):
    account: Account

    statement = async_reactor(Statement)

    @async_step
    def note(self):
        self.context.report(1, 1)


def held(context, note):
    """Reports in a tight loop, and then waits for the test."""
    for done in range(2001):
        context.report(done, 5000, note)
    while not Effect.objects.filter(name="go on").exists():
        time.sleep(0.02)


class Row(Reactor):
    number: int

    @step
    def load(self, number):
        if number == 0:
            raise Failure("Row 0 is empty.", retry=False)
        if number == 1:
            held(self.context, "row 1")


class Busy(Reactor):
    """All three are in flight at once."""

    token: SecretStr = SecretStr("hunter2")

    rows = map_each(Row, over=[0, 1, 2], item="number", fail_fast=False)

    @step
    def plain(self, token):
        held(self.context, f"using {token.get_secret_value()}")

    @step
    async def awaiting(self):
        self.context.report(total=9)
        self.context.report(3)
        while not await Effect.objects.filter(name="go on").aexists():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self.context.report(9, note="all there")

    class Meta:
        api = parallel = True


class Bulky(Reactor):
    @step(atomic=True)
    def load(self):
        held(self.context, "in a transaction")


class Approval(Reactor):
    @step
    def ask(self):
        return "asked"

    sign = interrupt()


class Staged(Reactor):
    @step(retries=Retry(max_attempts=2, base_delay=0))
    def count(self):
        if self.context.attempt == 1:
            self.context.report(7, 10, "first try")
            raise ConnectionError
        self.context.report(2)

    @count.undo
    def forget(self):
        self.context.report(note="forgetting")

    approval = compose(Approval)
    rows = map_each(Row, over=[0, 2, 3], item="number", fail_fast=False)
