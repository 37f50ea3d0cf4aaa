"""The graph theory of a deadlock, for nodes of any kind."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

N = TypeVar("N", bound=Hashable)
Edges = Mapping[N, Collection[N]]


class Blockers(NamedTuple, Generic[N]):
    """A node is stuck if at least `quorum` of `others` are."""

    others: Collection[N]
    quorum: int = 1


def explore(starts: Iterable[N], needs_of: Callable[[N], Blockers[N]]) -> dict[N, Blockers[N]]:
    graph: dict[N, Blockers[N]] = {}
    todo = list(starts)
    while todo:
        if (node := todo.pop()) not in graph:
            graph[node] = needs_of(node)
            todo += graph[node].others
    return graph


def stuck(graph: Mapping[N, Blockers[N]], without: N | None = None) -> dict[N, list[N]]:
    """The nodes that can never move, each with those of them that it needs."""
    spare = {node: len(needs.others) - needs.quorum for node, needs in graph.items()}
    if without is not None:
        spare[without] = -1
    needed_by = _reversed({node: needs.others for node, needs in graph.items()})
    freed = [node for node in graph if spare[node] < 0]
    while freed:
        for node in needed_by[freed.pop()]:
            spare[node] -= 1
            if spare[node] == -1:
                freed.append(node)
    return {n: [x for x in graph[n].others if spare[x] >= 0] for n in graph if spare[n] >= 0}


def knots(edges: Edges[N]) -> Iterator[set[N]]:
    """Each set of stuck nodes that need only each other. The rest merely wait behind those."""
    left, backwards = set(edges), _reversed(edges)
    while left:
        further = left
        while further:
            node = next(iter(further))
            ahead, behind = set(_reach(node, edges)), set(_reach(node, backwards))
            further = ahead - behind
        left -= behind
        yield ahead


def cycle(start: N, edges: Edges[N]) -> list[N]:
    """A shortest one, from `start`, which is in a knot."""
    came_from = _reach(start, edges)
    way = [next(node for node in came_from if start in edges[node])]
    while way[-1] != start:
        way.append(came_from[way[-1]])
    return way[::-1]


def _reach(start: N, edges: Edges[N]) -> dict[N, N]:
    """Nearest first, each node that can be reached, and from where."""
    came_from, todo = {start: start}, deque([start])
    while todo:
        node = todo.popleft()
        for other in edges[node]:
            if other not in came_from:
                came_from[other] = node
                todo.append(other)
    return came_from


def _reversed(edges: Edges[N]) -> defaultdict[N, list[N]]:
    backwards = defaultdict(list)
    for node, others in edges.items():
        for other in others:
            backwards[other].append(node)
    return backwards
