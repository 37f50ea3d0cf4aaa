"""The movements of money that every transfer is made of, each with its way back."""

import asyncio
import time

from asgiref.sync import sync_to_async
from django.db import connection

from django_reactor import Failure, Lock, Reactor, Retry, step
from tests.chaos.bank.models import GatewayEntry
from tests.chaos.terms import Terms

# Longer than any chaos run, so that a saga fails only where its terms say so.
PATIENCE = 24 * 3600
# Widens the moment between doing work and recording it, where a fault does the most harm.
LATENCY = 0.005
PAYER_LOCK = Lock(lambda terms: f"payer {terms.payer}", wait=PATIENCE, rollback_wait=PATIENCE)
_RETRIES = Retry(max_attempts=3, backoff="fixed", base_delay=0.05)
_VOIDING = {"update_conflicts": True, "unique_fields": ["key"], "update_fields": ["voided"]}
_FIVE = "%s, %s, %s, %s, %s"
_INSERT = f"INSERT INTO bank_posting (number, leg, reversal, account, amount) VALUES ({_FIVE})"
_POST = f"WITH _ AS (UPDATE bank_account SET balance = balance + %s WHERE id = %s) {_INSERT}"
_OVERWRITE = f"WITH _ AS (UPDATE bank_account SET balance = %s WHERE id = %s) {_INSERT}"
_READ = "SELECT balance FROM bank_account WHERE id = %s"


def post(terms, leg, account=None, amount=0, *, reversal=False):
    """One statement without the ORM, to leave the processor to what is being tested."""
    with connection.cursor() as cursor:
        cursor.execute(_POST, [amount, account, terms.number, leg, reversal, account, amount])


def move_unguarded(terms, leg, amount, *, reversal=False):
    """Reads and then writes, so that an update is lost if `PAYER_LOCK` ever has two holders."""
    with connection.cursor() as cursor:
        [balance] = cursor.execute(_READ, [terms.payer]).fetchone()
        time.sleep(LATENCY)
        posting = [terms.number, leg, reversal, terms.payer, amount]
        cursor.execute(_OVERWRITE, [balance + amount, terms.payer, *posting])


class Debit(Reactor):
    terms: Terms

    @step(atomic=True, limits=[PAYER_LOCK])
    def debit(self):
        move_unguarded(self.terms, "debit", -self.terms.amount * self.terms.shares)

    @debit.undo
    def give_back(self):
        move_unguarded(self.terms, "debit", self.terms.amount * self.terms.shares, reversal=True)

    class Meta:
        on_abort = "resume"


class Share(Reactor):
    terms: Terms
    share: int = 0

    def _entries(self):
        """What the body or hook that is running tells the gateway."""
        context = self.context
        is_void = context.action == "compensate"
        entry = GatewayEntry(
            key=context.step_key if is_void else context.idempotency_key,
            number=self.terms.number,
            leg=f"charge {self.share}",
            reversal=context.action == "undo",
            voided=is_void,
        )
        return [entry]

    def _hear_from_the_gateway(self):
        self._fail_if_planned("charge")
        if self.terms.flaky and self.context.attempt == 1:
            raise ConnectionError("The gateway's answer was lost.")

    def _credit(self):
        """Gives the next share, if there is one."""
        self._move(self.terms.amount, reversal=False)
        self._fail_if_planned("credit")
        return self.share + 1 if self.share + 1 < self.terms.shares else None

    def _move(self, amount, *, reversal):
        post(self.terms, f"credit {self.share}", self.terms.payee, amount, reversal=reversal)

    def _fail_if_planned(self, name):
        if self.terms.fails_at == f"{name} {self.share}":
            raise Failure("Declined.", retry=False)


class Payout(Share):
    @step(retries=_RETRIES)
    def charge(self):
        GatewayEntry.objects.bulk_create(self._entries(), ignore_conflicts=True)
        time.sleep(LATENCY)
        self._hear_from_the_gateway()

    @charge.compensate
    def void(self):
        GatewayEntry.objects.bulk_create(self._entries(), **_VOIDING)

    @charge.undo
    def refund(self):
        GatewayEntry.objects.bulk_create(self._entries(), ignore_conflicts=True)
        time.sleep(LATENCY)

    @step(atomic=True)
    def credit(self):
        return self._credit()

    @credit.undo
    def take_back(self):
        self._move(-self.terms.amount, reversal=True)


class AsyncPayout(Share):
    # It has a timeout, so that it would fail if it were blamed for a neighbour that hangs.
    @step(retries=_RETRIES, timeout=PATIENCE)
    async def charge(self):
        await GatewayEntry.objects.abulk_create(self._entries(), ignore_conflicts=True)
        await asyncio.sleep(LATENCY)
        self._hear_from_the_gateway()

    @charge.compensate
    async def void(self):
        await GatewayEntry.objects.abulk_create(self._entries(), **_VOIDING)

    @charge.undo
    async def refund(self):
        await GatewayEntry.objects.abulk_create(self._entries(), ignore_conflicts=True)
        await asyncio.sleep(LATENCY)

    @step(atomic=True)
    async def credit(self):
        return await sync_to_async(self._credit)()

    @credit.undo
    async def take_back(self):
        await sync_to_async(self._move)(-self.terms.amount, reversal=True)
