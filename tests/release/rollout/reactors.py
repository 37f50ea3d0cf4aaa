"""Transfers as a user of 0.1.0 wrote them. Both releases run this one file."""

import time

from django.conf import settings

from django_reactor import (
    Failure,
    Lock,
    Reactor,
    Retry,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    sleep,
    step,
)
from tests.release.rollout.models import Account, Posting
from tests.release.rollout.terms import Terms

#: Long enough that many runs wait through the migration, and from one release to the other.
WAIT = 3
LATENCY = 0.01


def post(terms, leg, *, reversal=False):
    Posting.objects.create(
        number=terms.number, leg=leg, reversal=reversal, release=settings.RELEASE
    )


def move_unguarded(terms, *, reversal):
    """Reads and then writes, so that an update is lost if the `Lock` ever has two holders."""
    account = Account.objects.get(id=terms.payer)
    time.sleep(LATENCY)
    account.balance += 1 if reversal else -1
    account.save()
    post(terms, "debit", reversal=reversal)


class Payout(Reactor):
    terms: Terms
    share: int = 0

    @step(retries=Retry(max_attempts=2, backoff="fixed", base_delay=0.2))
    def charge(self, terms, share):
        time.sleep(LATENCY)
        if terms.flaky and self.context.attempt == 1:
            raise Failure("Try again.")
        post(terms, f"charge {share}")

    @charge.undo
    def refund(self, terms, share):
        post(terms, f"charge {share}", reversal=True)

    @step(atomic=True)
    def credit(self, terms, share):
        post(terms, f"credit {share}")
        if terms.fate == "failed" and share == terms.shares - 1:
            raise Failure("Declined.", retry=False)

    @credit.undo
    def take_back(self, terms, share):
        post(terms, f"credit {share}", reversal=True)


class Receipt(Reactor):
    terms: Terms

    @step
    def send(self, terms):
        post(terms, "receipt")


class Debit(Reactor):
    terms: Terms

    @step(atomic=True, limits=[Lock(lambda terms: f"payer {terms.payer}", wait=600)])
    def debit(self, terms):
        move_unguarded(terms, reversal=False)

    @debit.undo
    def give_back(self, terms):
        move_unguarded(terms, reversal=True)


class Transfer(Debit):
    payout = compose(Payout)


class FannedTransfer(Debit):
    payouts = map_each(Payout, over=lambda terms: range(terms.shares), item="share", fan_out=True)


class DelayedTransfer(Debit):
    @async_step(atomic=True)
    def notice(self, terms):
        post(terms, "notice")

    receipt = async_reactor(Receipt)
    cooling_off = sleep(WAIT)

    @step
    def confirm(self, notice):
        return notice.value

    payout = compose(Payout)


class ApprovedTransfer(Debit):
    approval = interrupt(correlation_id=lambda terms: f"order {terms.number}")
    payout = compose(Payout)
