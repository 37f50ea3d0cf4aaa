"""Which steps of one reactor must end before which, and the order in which they run."""

import heapq
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import ClassVar, Protocol

from django_reactor.errors import DependencyError


class Member(Protocol):
    """A construct, as far as its place in a plan goes."""

    gates: ClassVar[bool]
    attribute: str
    parallel: bool
    needs: frozenset[str]


def graph_of(steps: Mapping[str, Member]) -> dict[str, set[str]]:
    # A unit's plan has one step, which is given the results that it needs.
    graph = {name: steps.keys() & step.needs for name, step in steps.items()}
    for position, (gate, step) in enumerate(steps.items(), 1):
        if step.gates and not step.parallel:
            for name in set([*steps][position:]) - _ancestors(gate, graph):
                graph[name].add(gate)
    return graph


def running_order(
    graph: Mapping[str, set[str]], steps: Mapping[str, Member], reactor: type
) -> Iterator[str]:
    """Dependency order, and otherwise the order declared."""
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = [steps[name].attribute for name in reversed(error.args[1])]
        raise DependencyError(
            f"Steps in {reactor.__name__} need each other: {' -> '.join(cycle)}. "
            "Remove one of these dependencies.",
            cycle,
        ) from None
    position = {name: index for index, name in enumerate(graph)}
    ready: list[tuple[int, str]] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (position[name], name))
        yield (name := heapq.heappop(ready)[1])
        sorter.done(name)


def _ancestors(name: str, needs: Mapping[str, set[str]]) -> set[str]:
    found: set[str] = set()
    pending = [name]
    while pending:
        new = needs[pending.pop()] - found
        found |= new
        pending.extend(new)
    return found
