"""Each `version` defines a reactor again under its stored name, as a deploy would."""

from uuid import UUID, uuid4

import pytest
from pydantic import Field

from django_reactor import (
    InvalidState,
    Lock,
    Reactor,
    Retry,
    interrupt,
    map_each,
    ref,
    step,
    switch,
)
from tests.engine.limits.places import drained, held, holding, log, logged, until_parked

pytestmark = pytest.mark.django_db


def test_a_step_renamed_in_one_case_of_a_switch_is_not_repeated():
    def version(renamed):
        class Wallet(Reactor):
            charge = step(lambda self: log("charge the wallet"))
            confirmed = interrupt()

        class Card(Reactor):
            if renamed:
                authorize = step(lambda self: log("charge the card"))
            else:
                charge = step(lambda self: log("charge the card"))
            confirmed = interrupt()

        class Pay(Reactor):
            method: str
            pay = switch(on=ref("method"), cases={"card": Card, "wallet": Wallet})

        return Pay

    run, other = (version(renamed=False)(method=method).run() for method in ("card", "wallet"))
    version(renamed=True)
    assert run.resume("pay.confirmed", None).status == "blocked"
    with pytest.raises(InvalidState, match="would repeat the step"):
        run.recover()
    assert other.resume("pay.confirmed", None).recover().status == "completed"
    assert logged() == ["charge the card", "charge the wallet"]


def transfers(place, name="send"):
    """Its second step fails once, so a worker parks it with the lock."""
    lock = (Lock("account"),)

    def send(self):
        log(f"send {self.context.attempt}")
        if self.context.attempt == 1:
            raise ConnectionError

    on_steps = lock * (place == "steps")

    class Transfer(Reactor):
        debit = step(lambda self: log("debit"), limits=on_steps)
        debit.undo(lambda self: log("undo debit"))
        locals()[name] = step(send, limits=on_steps, retries=Retry(base_delay=60))

        class Meta:
            limits = lock * (place == "reactor")

    return Transfer


@pytest.mark.parametrize(("before", "after"), [("steps", "reactor"), ("reactor", "steps")])
def test_a_run_does_not_wait_for_its_own_lock_after_a_deploy_moves_it(before, after):
    run = until_parked(transfers(before)().start())
    assert (run.status, held()) == ("waiting", ["account"])
    transfers(after)
    run = drained(run, advance=86400)
    assert (run.status, held()) == ("completed", []), run.waiting_for


def test_no_other_run_gets_in_while_a_lock_moves():
    class Rival(Reactor):
        work = step(lambda self: log("rival"), limits=(Lock("account"),))

    run = until_parked(transfers("steps")().start())
    until_parked(Rival().start())
    transfers("reactor")
    drained(run, advance=86400)
    assert logged() == ["debit", "send 1", "send 2", "rival"]


def test_an_undo_does_not_wait_for_the_lock_of_a_step_that_is_gone():
    run = until_parked(transfers("steps")().start())
    transfers("steps", name="transmit")
    run = drained(run.undo(background=True), advance=86400)
    assert (run.status, held()) == ("undone", []), run.waiting_for


def test_a_lock_that_a_deploy_keeps_is_taken_though_its_neighbour_is_gone():
    def version(*locks):
        class PayOut(Reactor):
            approval = interrupt()
            pay = step(lambda self: log("pay"))

            class Meta:
                limits = locks

        return PayOut

    run = version(Lock("ledger"), Lock("account"))().run()
    version(Lock("account"))
    with holding(Lock("account")):
        until_parked(run.resume("approval", None, background=True))
        assert (held(), logged()) == (["account"], [])


@pytest.mark.parametrize("fan_out", [False, True])
@pytest.mark.parametrize("change", ["removed", "added"])
def test_a_change_to_a_childs_inputs_fails_no_element(change, fan_out):
    def version(has_currency):
        class Charge(Reactor):
            n: int
            if has_currency:
                currency: str

            @step
            def charge(self, n):
                log(f"charge {n}")
                if n == 0 and self.context.attempt == 1:
                    version(not has_currency)
                    raise SystemExit

        class Billing(Reactor):
            currency: str = "EUR"
            charges = map_each(Charge, over=[0, 1, 2], item="n", fail_fast=False, fan_out=fan_out)

        return Billing

    run = version(has_currency=change == "removed")().start()
    with pytest.raises(SystemExit):
        until_parked(run)
    run = drained(run)
    failed = run.execution.elements.filter(status="failed").count()
    assert failed == 0, (run.status, [x.failure.reason for x in run.value.failures])


def test_an_undo_gets_the_default_that_its_body_got_for_an_input_added_since():
    def version(new):
        class Order(Reactor):
            approval = interrupt()
            if new:
                reference: UUID = Field(default_factory=uuid4)
                book = step(lambda self, reference: log(str(reference)))
                book.undo(lambda self, reference: log(str(reference)))

        return Order

    run = version(new=False)().run()
    version(new=True)
    run.resume("approval", None).undo()
    booked, cancelled = logged()
    assert booked == cancelled
