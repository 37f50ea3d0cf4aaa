"""Where limits meet async units, nested maps, halts and a second undo."""

import pytest
from pydantic import BaseModel

from django_reactor import (
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Reactor,
    Retry,
    Run,
    Semaphore,
    async_reactor,
    async_step,
    compose,
    map_each,
    step,
)
from django_reactor.testing import drain
from tests.engine.limits.places import drained, held, holding, log, logged, until_parked

pytestmark = pytest.mark.django_db


def test_a_rate_limit_shared_with_a_unit_is_no_deadlock(redis):
    bank = (RateLimit("bank", "100/second"),)

    class PayOut(Reactor):
        quote = async_step(lambda self: 5, limits=bank)
        pay = step(lambda self, quote: quote.value)

        class Meta:
            limits = bank

    run = drained(PayOut().start())
    assert run.status == "completed", run.failure


@pytest.mark.parametrize("limit", [Lock("k"), OrderedLock("k"), Period("k")], ids=lambda x: x.kind)
def test_a_unit_that_asks_later_for_its_readers_limit_fails_the_reader(limit):
    class Child(Reactor):
        class Inner(Reactor):
            post = step(lambda self: 1, limits=(limit,))

        inner = compose(Inner)

    class Parent(Reactor):
        unit = async_reactor(Child)
        read = step(lambda self, unit: unit.value)

        class Meta:
            limits = (limit,)

    run = drained(Parent().start(), advance=86400)
    assert run.status == "failed", run.waiting_for


def test_a_run_that_blocks_keeps_its_lock_until_its_nested_elements_have_settled():
    class Rival(Reactor):
        work = step(lambda self: log("rival"), limits=(Lock("account"),))

    class Line(Reactor):
        n: int

        @step
        def post(self):
            log("post begins")
            Rival().start()
            drain()  # Other workers, while this body runs.
            log("post ends")

    class Order(Reactor):
        order: int
        check = step(lambda self, order: 1 / (1 - order))
        lines = map_each(Line, over=[0], item="n", fan_out=True)

    class Batch(Reactor):
        commit = step(lambda self: None, pivot=True)
        orders = map_each(Order, over=[0, 1], item="order", fan_out=True)

        class Meta:
            limits = (Lock("account"),)

    assert drained(Batch().start()).status == "blocked"
    assert logged() == ["post begins", "post ends", "rival"]


def test_a_halt_spends_no_period_of_an_element_that_never_started():
    class Charge(Reactor):
        customer: int
        charge = step(lambda self, customer: log(f"charge {customer}"))

        class Meta:
            limits = (Period(lambda customer: f"bill {customer}", "month"), Semaphore("gateway", 1))

    class Billing(Reactor):
        charges = map_each(Charge, over=[1, 2, 3], item="customer", fan_out=True)

    with holding(Semaphore("gateway", 1)):
        assert drained(Billing().start()).halt().status == "halted"
    assert drained(Billing().start()).status == "completed"
    assert sorted(logged()) == ["charge 1", "charge 2", "charge 3"]


class Document(BaseModel):
    text: str


@pytest.mark.parametrize("text", ["<terms>", "<limits>"])
def test_an_elements_rate_limit_holds_whatever_its_item_says(redis, text):
    class Send(Reactor):
        document: Document
        send = step(lambda self: log("send"))

        class Meta:
            limits = (RateLimit("bank", "1/hour", wait=0),)

    class Batch(Reactor):
        sent = map_each(Send, over=[{"text": text}] * 3, item="document", fail_fast=False)

    Batch().run()
    assert logged() == ["send"]


def test_a_recovered_child_waits_for_its_lock_afresh():
    class Child(Reactor):
        work = step(lambda self: log("work"))

        class Meta:
            limits = (Lock("k", wait=60),)

    class Parent(Reactor):
        commit = step(lambda self: None, pivot=True)
        child = compose(Child)

    with holding(Lock("k")):
        run = drained(Parent().start(), advance=61)
        assert run.status == "blocked"
        assert drained(run.recover(background=True)).status == "waiting"


def test_a_second_undo_does_not_wait_for_the_lock_of_a_hook_between_attempts():
    account, outage = (Lock("account"),), [True]

    def take_back(self):
        if outage:
            raise ConnectionError
        log(f"undo {self.context.step}")

    class Transfer(Reactor):
        debit = step(lambda self: None, limits=account, undo_retries=Retry(base_delay=60))
        debit.undo(take_back)
        credit = step(lambda self: None, limits=account)
        credit.undo(take_back)

    run = until_parked(Transfer().run().undo(background=True))
    assert (run.status, held()) == ("rolling_back", ["account"])
    outage.clear()
    run = drained(run.undo(background=True), advance=86400)
    assert (run.status, held()) == ("undone", []), run.waiting_for
    assert logged() == ["undo credit", "undo debit"]


def test_a_second_undo_does_not_wait_for_the_lock_of_a_lower_element():
    class Line(Reactor):
        n: int
        charge = step(lambda self, n: None)

        @charge.undo
        def refund(self, n):
            if n == 1 and self.context.attempt == 1:
                Run.get(self.context.run_id).undo(background=True)
                raise ConnectionError
            log(f"refund {n}")

        class Meta:
            limits = (Lock("account"),)

    class Order(Reactor):
        lines = map_each(Line, over=[0, 1], item="n")

    run = drained(Order().run().undo(background=True), advance=86400)
    assert (run.status, held()) == ("undone", []), run.waiting_for
    assert logged() == ["refund 1", "refund 0"]
