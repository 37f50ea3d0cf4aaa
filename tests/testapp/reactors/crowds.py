"""Reactors for the tests of one process that carries many runs."""

import asyncio
import os
import threading
import time
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from asgiref.sync import async_to_sync, sync_to_async
from django.db import connection, connections, transaction
from django.utils import timezone, translation
from django.utils.functional import SimpleLazyObject

from django_reactor import Failure, Lock, Propagator, RateLimit, Reactor, map_each, ref, step
from django_reactor.models import Execution
from django_reactor.signals import run_status_changed, step_started
from tests.testapp.models import Account, Effect


def note(*words):
    """Append a line to the file that the test reads. It takes no connection."""
    with Path(os.environ["NOTES"]).open("a") as notes:
        notes.write(" ".join(map(str, words)) + "\n")


def is_open():
    return Path(f"{os.environ['NOTES']}.open").exists()


_gate = []


async def gate():
    """One task looks for all."""

    async def look():
        while not is_open():  # noqa: ASYNC110 - another process opens it
            await asyncio.sleep(0.05)

    _gate or _gate.append(asyncio.ensure_future(look()))
    await asyncio.shield(_gate[0])


def plain_gate():
    while not is_open():
        time.sleep(0.02)


class Awaiting(Reactor):
    queries: bool = False

    @step
    async def first(self):
        note("first", self.context.run_id)

    @step
    async def wait(self, queries):
        if queries:
            await Effect.objects.acount()
        note("wait", self.context.run_id, os.getpid(), threading.active_count())
        await gate()

    @step
    async def last(self):
        note("last", self.context.run_id)


class Blocking(Reactor):
    @step
    def wait(self):
        note("wait", self.context.run_id, os.getpid())
        plain_gate()


class Quick(Reactor):
    @step
    def first(self):
        note("first", self.context.run_id)

    @step
    def last(self):
        note("last", self.context.run_id)


class Mixed(Reactor):
    @step
    async def first(self):
        note("first", self.context.run_id)
        while not await Effect.objects.aexists():  # noqa: ASYNC110 - as above
            await asyncio.sleep(0.02)

    @step
    def last(self):
        note("last", self.context.run_id, os.getpid())


class Locking(Reactor):
    name: str

    @step
    async def wait(self):
        note("wait", self.context.run_id)
        await gate()

    @step(limits=[Lock(lambda name: name)])
    async def last(self):
        note("last", self.context.run_id)


class Element(Reactor):
    number: int

    @step
    async def wait(self, number):
        note("wait", number)
        await gate()
        note("done", number)
        return number


class Overlapping(Reactor):
    numbers: list[int]

    elements = map_each(
        Element, over=ref("numbers"), item="number", fan_out=True, concurrency=12, collect=list
    )


class Paced(Reactor):
    @step(limits=[RateLimit("paced", "2/second")])
    def call(self):
        note("call", time.time())
        time.sleep(0.05)


_own = threading.local()
_bound = ContextVar("bound", default=None)


class Borrowing(Reactor):
    """Each step says what it saw of itself after others had run in between."""

    account: Account

    @step
    async def thread(self):
        name = self.account.name
        await sync_to_async(setattr)(_own, "name", name)
        await asyncio.sleep(0.05)
        await Account.objects.acount()
        return await sync_to_async(getattr)(_own, "name")

    @step
    async def cursor(self):
        names = []
        async for account in Account.objects.order_by("id").aiterator(chunk_size=5):
            names.append(account.name)
            await asyncio.sleep(0.002)
        return len(names)

    @step
    async def nested(self, account):
        return await sync_to_async(async_to_sync(Account.objects.aget))(id=account.id)

    @step
    async def surroundings(self):
        seen = await sync_to_async(translation.get_language)()
        return [seen, translation.get_language(), timezone.get_current_timezone_name()]

    @step
    def plainly(self):
        return [translation.get_language(), timezone.get_current_timezone_name()]

    @step
    async def lazily(self):
        own = Account.objects.filter(id=self.context.inputs["account"].id)
        return SimpleLazyObject(lambda: own.get().name)


class LeavingATransaction(Reactor):
    @step
    async def write(self):
        await sync_to_async(transaction.atomic().__enter__)()
        await Effect.objects.acreate(name="uncommitted")
        await asyncio.sleep(0.05)


class Writing(Reactor):
    @step
    async def write(self):
        await Effect.objects.acreate(name="committed")


class SlowCall(Reactor):
    @step(timeout=3)
    async def call(self):
        await sync_to_async(lambda: (Effect.objects.count(), time.sleep(1.5)))()


class StuckInACall(Reactor):
    @step(timeout=0.3)
    async def call(self):
        await sync_to_async(time.sleep)(3600)


class SlowQuery(Reactor):
    @step(timeout=0.5)
    async def call(self):
        def query():
            with connection.cursor() as cursor:
                sleep = "pg_sleep" if connection.vendor == "postgresql" else "SLEEP"
                cursor.execute(f"SELECT {sleep}(3600)")

        await sync_to_async(query)()


class ReadingThenWriting(Reactor):
    account: Account

    @step
    def in_a_transaction(self, account):
        with transaction.atomic():
            account.refresh_from_db()
            time.sleep(0.005)
            account.balance += 1
            account.save()

    @step
    def with_a_cursor_open(self, account):
        for each in Account.objects.order_by("id").iterator(chunk_size=1):
            time.sleep(0.001)
            if each == account:
                each.balance += 1
                each.save()


class Heard(Reactor):
    @step
    async def body(self):
        return _bound.get()


def _bind(execution, reactor, **_):
    if reactor == Heard._plan.name:
        _bound.set(str(execution.id))


def _hang(execution, reactor, status, **_):
    if reactor == Heard._plan.name and status == "completed" and execution.key == "hang":
        note("receiver")
        plain_gate()


if os.environ.get("RECEIVERS"):
    step_started.connect(_bind)
    run_status_changed.connect(_hang)


class Large(Reactor):
    @step
    async def make(self):
        return "é\0'%s\\" * 100_000

    @step
    async def fail(self, make):
        return Failure(f"{len(make)} \0 '%s")


class Slowish(Reactor):
    @step
    def first(self):
        note("first", self.context.run_id)
        time.sleep(0.05)


class AwaitingAChild(Reactor):
    @step
    async def parent(self):
        async for _ in Account.objects.aiterator(chunk_size=1):
            await sync_to_async(_soil)()
            note("wait", self.context.run_id)
            await gate()
            child = await Writing().astart()
            return (await child.await_(60)).status
        return None


def _soil():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


class InASyncCall(Reactor):
    @step
    async def call(self):
        await sync_to_async(lambda: (note("wait"), plain_gate()))()


class BlockingTheLoop(Reactor):
    seconds: float

    @step(timeout=1)
    async def block(self, seconds):
        time.sleep(seconds)  # noqa: ASYNC251 - as a careless step would


class BesideABlock(Reactor):
    @step(timeout=2.5)
    async def wait(self):
        note("wait", self.context.run_id)
        while not await Execution.objects.filter(current__contains="block").aexists():
            if is_open():
                return
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.3)


class UndonePlainly(Reactor):
    @step
    async def first(self):
        pass

    @first.undo
    def take_back(self):
        pass

    @step
    async def fail(self):
        return Failure("as planned")


class BlockingTheLoopForLong(Reactor):
    @step
    async def block(self):
        note("wait")
        plain_gate()


class IteratingAndWriting(Reactor):
    @step
    async def each(self):
        async for account in Account.objects.order_by("id").aiterator(chunk_size=2):
            if account.name == "1":
                note("wait")
                await gate()
            account.balance += 1
            await account.asave()


class Stuttering(Reactor):
    @step
    async def block(self):
        while not is_open():
            time.sleep(0.4)  # noqa: ASYNC251 - as a careless step would
            await asyncio.sleep(0.6)


class Label(Propagator):
    """It keeps the connection that it was made beside."""

    def __init__(self):
        self.connection = connections["default"]

    def capture(self):
        return "acme"

    @contextmanager
    def restore(self, value):
        self.connection.label = value
        try:
            yield
        finally:
            self.connection.label = None


def _label():
    return getattr(connection, "label", None)


class Labelled(Reactor):
    @step(args={"source": _label})
    def plainly(self, source):
        return [source, _label()]

    @step
    async def awaiting(self, plainly):
        return [*plainly, await sync_to_async(_label)()]


def leave_a_transaction():
    """One of the project's own RQ jobs."""
    transaction.atomic().__enter__()
    Effect.objects.record("uncommitted")


class ExitingInASource(Reactor):
    @step(args={"code": lambda: os._exit(1)})
    def never(self, code):
        pass
