"""Transfers of every shape. Each debits a payer, then charges and credits one share or several."""

from django_reactor import (
    Reactor,
    Semaphore,
    Snooze,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    repeat,
    sleep,
    step,
)
from tests.chaos.bank.models import Posting
from tests.chaos.bank.reactors.legs import (
    PATIENCE,
    PAYER_LOCK,
    AsyncPayout,
    Debit,
    Payout,
    Share,
    move_unguarded,
    post,
)
from tests.chaos.terms import FEE, POLLS, Terms

#: So short that it passes at any point of a transfer.
_SHORT_DEADLINE = 0.4


def _shares(terms):
    return range(terms.shares)


def _order(terms):
    return f"order {terms.number}"


def _branch_office(terms):
    return terms.payer % 3


class InternalTransfer(Share):
    """The smallest: two atomic steps, with no lock and no gateway."""

    @step(atomic=True)
    def debit(self):
        post(self.terms, "debit", self.terms.payer, -self.terms.amount)

    @debit.undo
    def give_back(self):
        post(self.terms, "debit", self.terms.payer, self.terms.amount, reversal=True)

    @step(atomic=True)
    def credit(self):
        self._credit()

    @credit.undo
    def take_back(self):
        self._move(-self.terms.amount, reversal=True)


class Transfer(Debit):
    payout = compose(Payout)


class ManualTransfer(Transfer):
    class Meta:
        on_abort = "manual"


class AbandonedTransfer(Transfer):
    class Meta:
        on_abort = "undo"


class AsyncTransfer(Debit):
    payout = compose(AsyncPayout)

    class Meta:
        fair_by = _branch_office
        deadline = PATIENCE


class SplitTransfer(Debit):
    payouts = map_each(Payout, over=_shares, item="share")

    class Meta:
        limits = [Semaphore("splits", 4, wait=PATIENCE, rollback_wait=PATIENCE)]


class FannedTransfer(Debit):
    payouts = map_each(Payout, over=_shares, item="share", fan_out=True)

    class Meta:
        fair_by = _branch_office
        priority = 5


class RepeatedTransfer(Debit):
    payouts = repeat(Payout, feed="share", until=lambda share: share is None, every=0.05)


class ParallelTransfer(Debit):
    """Three shares or more. Two of its branches want the same lock."""

    first = compose(Payout, parallel=True)
    second = compose(AsyncPayout, args={"share": lambda: 1}, parallel=True)
    payouts = map_each(
        Payout, over=lambda terms: _shares(terms)[2:], item="share", fan_out=True, parallel=True
    )

    @step(atomic=True, parallel=True, limits=[PAYER_LOCK])
    def fee(self):
        move_unguarded(self.terms, "fee", -FEE)

    @fee.undo
    def waive_fee(self):
        move_unguarded(self.terms, "fee", FEE, reversal=True)

    @step(atomic=True, parallel=True, limits=[PAYER_LOCK])
    def bonus(self):
        move_unguarded(self.terms, "bonus", FEE)

    @bonus.undo
    def withdraw_bonus(self):
        move_unguarded(self.terms, "bonus", -FEE, reversal=True)


class Receipt(Reactor):
    terms: Terms

    @step(atomic=True)
    def send(self):
        post(self.terms, "receipt")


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


class PolledTransfer(Debit):
    @step(atomic=True, limits=[PAYER_LOCK])
    def clearance(self):
        polls = Posting.objects.filter(number=self.terms.number, leg__startswith="poll").count()
        move_unguarded(self.terms, f"poll {polls}", 0)
        return polls + 1 >= POLLS or Snooze(0.05)

    payout = compose(Payout)


class _Signed(Reactor):
    terms: Terms
    approval: str

    @step(atomic=True)
    def sign(self):
        post(self.terms, f"approved by {self.approval}")


class ApprovedTransfer(Debit):
    approval = interrupt(str, correlation_id=_order)
    signature = compose(_Signed)
    payout = compose(Payout)


class PreapprovedTransfer(Debit):
    """Its payload is sent at once, and so races the run to the interrupt."""

    cooling_off = sleep(0.1)
    approval = interrupt(str, correlation_id=_order, early=True)
    signature = compose(_Signed)
    payout = compose(Payout)


class UnansweredTransfer(Debit):
    approval = interrupt(str, timeout=0.2, default="default")
    signature = compose(_Signed)
    payout = compose(Payout)


class _NeverCleared(Reactor):
    terms: Terms

    payouts = map_each(AsyncPayout, over=_shares, item="share", fan_out=True, parallel=True)

    @step(parallel=True)
    def clearance(self):
        return Snooze(0.15)


class OverdueTransfer(Debit):
    clearing = compose(_NeverCleared, deadline=_SHORT_DEADLINE)


class ExpiredTransfer(Transfer):
    approval = interrupt()

    class Meta:
        deadline = _SHORT_DEADLINE
