"""Reactors for the tests of real worker processes. Every body and hook logs an `Effect`."""

import os
import signal
import sys
import threading
import time

from asgiref.sync import sync_to_async
from django.db import connection, transaction

from django_reactor import Failure, Reactor, Retry, async_reactor, map_each, ref, sleep, step
from tests.testapp.models import Effect

GATE = "gate"


def do(reactor, name):
    """Log `name`. A process started with HOLD=<name> then stays here until the gate opens."""
    Effect.objects.record(name, run=reactor.context.run_id)
    while os.environ.get("HOLD") == name and not Effect.objects.filter(name=GATE).exists():
        time.sleep(0.02)


class WorkerOrder(Reactor):
    fail: bool = False

    @step
    def reserve(self):
        do(self, "reserve")

    @reserve.undo
    def release(self):
        do(self, "release")

    @step
    def charge(self):
        do(self, "charge")

    @charge.compensate
    def void(self):
        do(self, "void")

    @charge.undo
    def refund(self):
        do(self, "refund")

    @step
    def ship(self, fail):
        do(self, "ship")
        return Failure("no courier") if fail else "shipped"


class WorkerOrderUndoneOnAbort(WorkerOrder):
    class Meta:
        on_abort = "undo"


class WorkerOrderResumedOnAbort(WorkerOrder):
    class Meta:
        on_abort = "resume"


class WorkerOrderOnOtherQueue(WorkerOrder):
    class Meta:
        queue = "other"


class WorkerLabel(Reactor):
    number: int

    @step
    def label(self, number):
        do(self, f"label {number}")
        return number * 2


class WorkerLabels(Reactor):
    numbers: list[int]

    labels = map_each(WorkerLabel, over=ref("numbers"), item="number", fan_out=True, collect=list)


class WorkerDispatcher(Reactor):
    @step
    def dawdle(self):
        time.sleep(0.5)

    order = async_reactor(WorkerOrderOnOtherQueue)


class WorkerMeeting(Reactor):
    """Ends only once `size` of them are running at the same time."""

    size: int

    @step
    def meet(self, size):
        do(self, "arrive")
        while Effect.objects.filter(name="arrive").count() < size:
            time.sleep(0.05)
        return os.getpid(), threading.get_ident()


class WorkerNap(Reactor):
    seconds: float

    @step
    def before(self):
        do(self, "before")

    nap = sleep(ref("seconds"))

    @step(retries=Retry(max_attempts=2, backoff="fixed", base_delay=0.3))
    def flaky(self):
        do(self, "flaky")
        return Failure("not yet") if self.context.attempt == 1 else None


class WorkerOverrun(Reactor):
    @step(timeout=0.2)
    def hang(self):
        time.sleep(600)


class WorkerKiller(Reactor):
    how: str

    @step
    def kill(self, how):
        do(self, "kill")
        if how == "exit":
            sys.exit(1)
        os.kill(os.getpid(), signal.SIGKILL)


class WorkerProbe(Reactor):
    """Tells which database connection it ran on, and how many queries that has logged."""

    @step
    def probe(self):
        connection.ensure_connection()
        connection.force_debug_cursor = True
        logged = len(connection.queries_log)
        for _ in range(100):
            Effect.objects.exists()
        connection.connects = getattr(connection, "connects", [])
        if connection.connection not in connection.connects:
            connection.connects.append(connection.connection)
        return {"connects": len(connection.connects), "logged": logged}


def never_end():
    """A plain RQ job."""
    while True:
        time.sleep(0.02)


class WorkerDisconnected(Reactor):
    """Each body and hook loses its connection twice, in a block that then connects anew."""

    def _lose_it_twice(self, name):
        with transaction.atomic(), connection.cursor() as cursor:
            if self.context.attempt <= 2:
                cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
            Effect.objects.record(name, self.context.run_id)

    @step
    def reserve(self):
        self._lose_it_twice("reserve")

    @reserve.undo
    def release(self):
        self._lose_it_twice("release")

    @step
    async def charge(self):
        await sync_to_async(self._lose_it_twice)("charge")
        raise Failure("Declined.")

    @charge.compensate
    async def void(self):
        await sync_to_async(self._lose_it_twice)("void")
