"""One small reactor for each feature that `benchmarks.features` and `benchmarks.scale` time."""

import time
from datetime import timedelta
from typing import Any

from pydantic import SecretStr

from benchmarks.app.models import Item
from benchmarks.app.reactors.side_by_side import Element, FailsAtTheFifth, Five
from benchmarks.workloads import outcome
from django_reactor import (
    Every,
    Failure,
    Lock,
    Period,
    Reactor,
    Snooze,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    repeat,
    step,
)


def long_reactor(name: str, steps: int, *, pauses: bool = False, **options: Any) -> Any:
    members = {f"step{n}": step(lambda self: outcome(0), **options) for n in range(steps)}
    members |= {"approval": interrupt()} if pauses else {}
    return type(Reactor)(name, (Reactor,), {"__module__": __name__, **members})


def nested_reactor(depth: int) -> Any:
    inner = Element
    for level in range(depth):
        members = {"__module__": __name__, "__annotations__": {"n": int}, "inner": compose(inner)}
        inner = type(Reactor)(f"Nested{depth}x{level}", (Reactor,), members)
    return inner


class Large(Reactor):
    size: int

    make = step(lambda self, size: [{"id": n, "name": f"item {n:08}"} for n in range(size // 36)])
    read = step(lambda self, make: len(make))


class WithModels(Reactor):
    items: list[Item]

    read = step(lambda self, items: len(items))


class WithSecret(Five):
    card: SecretStr

    use = step(lambda self, card: len(card.get_secret_value()))


class Atomic(Reactor):
    one, two, three, four, five = (step(lambda self: outcome(0), atomic=True) for _ in range(5))


async def _awaited(self: Reactor) -> object:
    return outcome(0)


class AsyncBodies(Reactor):
    one, two, three, four, five = (step(_awaited) for _ in range(5))


class Locked(Five):
    class Meta:
        limits = (Lock("shared"),)


class OncePerItem(Reactor):
    n: int

    work = step(lambda self: outcome(0), limits=(Period(lambda n: f"item {n}"),))


class MapOfPeriods(Reactor):
    first: int
    size: int

    each = map_each(OncePerItem, over=lambda first, size: range(first, first + size), item="n")


class Approval(Reactor):
    approval = interrupt()
    after = step(lambda self: outcome(0))

    class Meta:
        api = True


class WithUnit(Reactor):
    unit = async_step(lambda self: outcome(0))
    read = step(lambda self, unit: unit.value)


class Slow(Reactor):
    n: int

    work = step(lambda self: time.sleep(0.5))


class SlowFanOut(Reactor):
    each = map_each(Slow, over=range(40), item="n", fan_out=True)


class ForItem(Reactor):
    item: Item

    work = step(lambda self: outcome(0))


class OverItems(Reactor):
    size: int

    each = map_each(
        ForItem, over=lambda size: Item.objects.order_by("id")[:size], item="item", fan_out=True
    )


class FailsAtTheLast(Element):
    size: int

    @step
    def work(self, n: int, size: int) -> object:
        if n == size - 1:
            raise Failure("As planned.")
        return outcome(n)

    @work.undo
    def take_back(self) -> None:
        pass


class DoomedMap(Reactor):
    size: int

    each = map_each(FailsAtTheLast, over=lambda size: range(size), item="n")


class ImportRow(Reactor):
    count: int

    @step(atomic=True)
    def create(self, count: int) -> int:
        return Item.objects.create(count=count).pk

    @create.undo
    def delete(self, result: int) -> None:
        Item.objects.filter(pk=result).delete()


class Import(Reactor):
    size: int

    rows = map_each(ImportRow, over=lambda size: range(size), item="count")


class WithABug(FailsAtTheFifth):
    five = step(lambda self: 1 / 0)


class AsyncGroup(Reactor):
    one, two, three, four, five = (step(_awaited, parallel=True) for _ in range(5))


class Next(Reactor):
    n: int = 0

    work = step(lambda self, n: n + 1)


def loop_reactor(rounds: int) -> Any:
    loop = repeat(Next, feed="n", until=lambda n: n == rounds, max_rounds=rounds)
    return type(Reactor)(f"Loop{rounds}", (Reactor,), {"__module__": __name__, "loop": loop})


class Polling(Reactor):
    poll = step(lambda self: Snooze(3600))

    class Meta:
        api = True


class EarlyApproval(Reactor):
    n: int

    approval = interrupt(early=True, correlation_id=lambda n: f"approval {n}")


class Reporting(Reactor):
    size: int

    @step
    def work(self, size: int) -> None:
        for done in range(size):
            self.context.report(done=done, total=size)


class ForCustomer(Five):
    item: Item

    class Meta:
        about = ref("n")


class ForTenant(Five):
    class Meta:
        fair_by = ref("n")


class Yearly(Reactor):
    work = step(lambda self: outcome(0))

    class Meta:
        schedules = (Every(timedelta(days=365), overlap=True),)
