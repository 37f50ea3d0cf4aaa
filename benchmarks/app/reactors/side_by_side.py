"""The workloads that the peers run too."""

from benchmarks.workloads import awaited_outcome, outcome, slow_outcome
from django_reactor import Failure, Reactor, map_each, step

undone: list[object] = []


class Five(Reactor):
    n: int

    one = step(lambda self, n: outcome(n))
    two = step(lambda self, one: outcome(one["n"] + 1))
    three = step(lambda self, two: outcome(two["n"] + 1))
    four = step(lambda self, three: outcome(three["n"] + 1))
    five = step(lambda self, four: outcome(four["n"] + 1))

    class Meta:
        api = True


class FailsAtTheFifth(Five):
    @Five.one.undo
    @Five.two.undo
    @Five.three.undo
    @Five.four.undo
    def take_back(self, result: object) -> None:
        undone.append(result)

    @step
    def five(self) -> None:
        raise Failure("As planned.")


class FiveSleeping(Reactor):
    n: int

    one = step(lambda self, n: slow_outcome(n))
    two = step(lambda self, one: slow_outcome(one["n"] + 1))
    three = step(lambda self, two: slow_outcome(two["n"] + 1))
    four = step(lambda self, three: slow_outcome(three["n"] + 1))
    five = step(lambda self, four: slow_outcome(four["n"] + 1))


class FiveAwaiting(Reactor):
    n: int

    @step
    async def one(self, n: int) -> object:
        return await awaited_outcome(n)

    @step
    async def two(self, one: dict) -> object:
        return await awaited_outcome(one["n"] + 1)

    @step
    async def three(self, two: dict) -> object:
        return await awaited_outcome(two["n"] + 1)

    @step
    async def four(self, three: dict) -> object:
        return await awaited_outcome(three["n"] + 1)

    @step
    async def five(self, four: dict) -> object:
        return await awaited_outcome(four["n"] + 1)


class Element(Reactor):
    n: int

    work = step(lambda self, n: outcome(n))

    @work.undo
    def take_back(self, result: object) -> None:
        undone.append(result)


class InlineMap(Reactor):
    size: int

    each = map_each(Element, over=lambda size: range(size), item="n")

    class Meta:
        api = True


class FanOut(Reactor):
    size: int

    each = map_each(Element, over=lambda size: range(size), item="n", fan_out=True)
