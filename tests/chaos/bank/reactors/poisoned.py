"""Transfers with a step that harms its process. Only a fault orders one."""

import asyncio
import ctypes
import math
import os
import time

from django.conf import settings

from django_reactor import compose, step
from tests.chaos.bank.reactors.legs import PATIENCE, Debit, Payout, post
from tests.chaos.terms import CRASH_CODE

_TIMEOUT = 0.5


class _Poisoned(Debit):
    payout = compose(Payout, parallel=True)

    class Meta:
        # The veteran does not serve it. The other workers do, beside every innocent run.
        queue = "poisoned"


class HungTransfer(_Poisoned):
    @step(timeout=_TIMEOUT)
    def hang(self):
        time.sleep(PATIENCE)


class HungBranchTransfer(_Poisoned):
    @step(timeout=_TIMEOUT, parallel=True)
    def hang(self):
        time.sleep(PATIENCE)


class HungAsyncTransfer(_Poisoned):
    @step(timeout=_TIMEOUT)
    async def hang(self):
        await asyncio.sleep(PATIENCE)


class LoopBlockingTransfer(_Poisoned):
    @step(timeout=_TIMEOUT)
    async def hang(self):
        time.sleep(PATIENCE)  # noqa: ASYNC251


class HungAtomicTransfer(_Poisoned):
    @step(timeout=_TIMEOUT, atomic=True)
    def hang(self):
        post(self.terms, "never committed")
        time.sleep(PATIENCE)


class SpinningTransfer(_Poisoned):
    @step(timeout=_TIMEOUT)
    def spin(self):
        sum(range(10**15))  # One call into C, which never lets go of the global lock.


class LockKeepingTransfer(_Poisoned):
    """If it were taken over for this, that would happen again and again until it was aborted."""

    @step
    def keep_the_global_lock(self):
        # Unlike `CDLL`, this keeps the lock during a call.
        ctypes.PyDLL(None).sleep(math.ceil(settings.DJANGO_REACTOR["LEASE"] * 2))


class StumblingTransfer(_Poisoned):
    @step(parallel=True)
    def crash(self):
        if self.context.attempt == 1:
            os._exit(CRASH_CODE)


class LethalTransfer(_Poisoned):
    @step
    def crash(self):
        os._exit(CRASH_CODE)
