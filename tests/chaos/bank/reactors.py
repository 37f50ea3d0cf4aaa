"""Transfers of every shape. Each debits a payer, then charges and credits one share or several."""

import time

from django.db.models import F

from django_reactor import (
    Failure,
    Lock,
    Reactor,
    Retry,
    Semaphore,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    sleep,
    step,
)
from tests.chaos.bank.models import Account, GatewayEntry, Posting
from tests.chaos.terms import Terms

# Longer than any chaos run, so that a saga fails only where its terms say so.
PATIENCE = 24 * 3600
# Widens the moment between doing work and recording it, where a fault does the most harm.
LATENCY = 0.005


def post(terms, leg, account=None, amount=0, *, reversal=False):
    Posting.objects.create(
        number=terms.number, leg=leg, account=account, amount=amount, reversal=reversal
    )


def move_unguarded(terms, amount, *, reversal):
    """Reads and then writes, so that an update is lost if the `Lock` ever has two holders."""
    account = Account.objects.get(id=terms.payer)
    time.sleep(LATENCY)
    account.balance += amount
    account.save()
    post(terms, "debit", terms.payer, amount, reversal=reversal)


class Payout(Reactor):
    terms: Terms
    share: int = 0

    @step(retries=Retry(max_attempts=3, backoff="fixed", base_delay=0.05))
    def charge(self):
        GatewayEntry.objects.bulk_create([self._entry()], ignore_conflicts=True)
        time.sleep(LATENCY)
        self._fail_if_planned("charge")
        if self.terms.flaky and self.context.attempt == 1:
            raise ConnectionError("The gateway's answer was lost.")

    @charge.compensate
    def void(self):
        entry = self._entry(voided=True)
        entry.key = self.context.step_key
        GatewayEntry.objects.bulk_create(
            [entry], update_conflicts=True, unique_fields=["key"], update_fields=["voided"]
        )

    @charge.undo
    def refund(self):
        GatewayEntry.objects.bulk_create([self._entry(reversal=True)], ignore_conflicts=True)
        time.sleep(LATENCY)

    @step(atomic=True)
    def credit(self):
        self._move(self.terms.amount, reversal=False)
        self._fail_if_planned("credit")

    @credit.undo
    def take_back(self):
        self._move(-self.terms.amount, reversal=True)

    def _entry(self, *, reversal=False, voided=False):
        return GatewayEntry(
            key=self.context.idempotency_key,
            number=self.terms.number,
            leg=f"charge {self.share}",
            reversal=reversal,
            voided=voided,
        )

    def _move(self, amount, *, reversal):
        Account.objects.filter(id=self.terms.payee).update(balance=F("balance") + amount)
        post(self.terms, f"credit {self.share}", self.terms.payee, amount, reversal=reversal)

    def _fail_if_planned(self, name):
        if self.terms.fails_at == f"{name} {self.share}":
            raise Failure("Declined.", retry=False)


class Receipt(Reactor):
    terms: Terms

    @step(atomic=True)
    def send(self):
        post(self.terms, "receipt")


class Debit(Reactor):
    terms: Terms

    @step(
        atomic=True,
        limits=[Lock(lambda terms: f"payer {terms.payer}", wait=PATIENCE, rollback_wait=PATIENCE)],
    )
    def debit(self):
        move_unguarded(self.terms, -self.terms.amount * self.terms.shares, reversal=False)

    @debit.undo
    def give_back(self):
        move_unguarded(self.terms, self.terms.amount * self.terms.shares, reversal=True)

    class Meta:
        on_abort = "resume"


class Transfer(Debit):
    payout = compose(Payout)


class ManualTransfer(Transfer):
    class Meta:
        on_abort = "manual"


class AbandonedTransfer(Transfer):
    class Meta:
        on_abort = "undo"


class SplitTransfer(Debit):
    payouts = map_each(Payout, over=lambda terms: range(terms.shares), item="share")

    class Meta:
        limits = [Semaphore("splits", 4, wait=PATIENCE, rollback_wait=PATIENCE)]


class FannedTransfer(Debit):
    payouts = map_each(Payout, over=lambda terms: range(terms.shares), item="share", fan_out=True)


class DelayedTransfer(Debit):
    @async_step(atomic=True)
    def notice(self):
        post(self.terms, "notice")

    receipt = async_reactor(Receipt)

    @step
    def confirm(self, notice):
        return notice.value

    cooling_off = sleep(0.2)
    payout = compose(Payout)


class ApprovedTransfer(Debit):
    approval = interrupt(correlation_id=lambda terms: f"order {terms.number}")
    payout = compose(Payout)
