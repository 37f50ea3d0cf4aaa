"""The workloads that the peers run too."""

import time

from benchmarks.workloads import STEP_IO, outcome
from django_reactor import Reactor, map_each, step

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
        raise ValueError("As planned.")


def _wait_for_io(self: Reactor, n: int) -> object:
    time.sleep(STEP_IO)
    return outcome(n)


class FiveWithIo(Reactor):
    n: int

    one, two, three, four, five = (step(_wait_for_io) for _ in range(5))


class Element(Reactor):
    n: int

    work = step(lambda self, n: outcome(n))

    @work.undo
    def take_back(self, result: object) -> None:
        undone.append(result)


class InlineMap(Reactor):
    size: int

    each = map_each(Element, over=lambda size: range(size), item="n")


class FanOut(Reactor):
    size: int

    each = map_each(Element, over=lambda size: range(size), item="n", fan_out=True)
