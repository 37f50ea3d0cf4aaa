"""A graph as a Mermaid flowchart."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

from django_reactor.inspection import words
from django_reactor.inspection.graph import Graph, Vertex

_COLOURS = {
    "fill:#dcf3e3,stroke:#1a7f37": ("completed", words.NO_UNDO),
    "fill:#fde3e1,stroke:#c0271f": ("failed", "interrupted", "blocked", words.ROLLBACK_FAILED),
    "fill:#dcebfd,stroke:#0b62c4": ("running", "rolling_back"),
    "fill:#fdf0cd,stroke:#8a5a00": ("paused", "waiting", "halted", words.RETRYING),
    "fill:#ece3fb,stroke:#6f42c1": ("undone", words.DISMISSED),
}
_STYLES = {state: style for style, states in _COLOURS.items() for state in states}


def flowchart(graph: Graph) -> str:
    """A solid arrow is a dependency. A dotted one only says what a step comes after."""
    return "\n".join(["flowchart TD", *_indented(_lines(graph, count(1)))])


def _lines(graph: Graph, numbers: Iterator[int]) -> Iterator[str]:
    # Numbered, since a step may be called `end` or another of Mermaid's own words.
    ids: dict[str, str] = {}
    before: list[str] = []
    for stage in graph.stages:
        for vertex in stage:
            own = ids[vertex.name] = f"n{next(numbers)}"
            yield from _shape(vertex, own, numbers)
            yield from (f"{ids[name]} --> {own}" for name in vertex.needs if name in ids)
            if not (vertex.group and vertex.group.follows[vertex.name]):
                yield from (
                    f"{ids[name]} -.-> {own}" for name in before if name not in vertex.needs
                )
            if style := _STYLES.get(vertex.state):
                yield f"style {own} {style},color:#111"
        needed = {name for vertex in stage for name in vertex.needs}
        before = [vertex.name for vertex in stage if vertex.name not in needed]


def _shape(vertex: Vertex, own: str, numbers: Iterator[int]) -> Iterator[str]:
    notes = [vertex.kind * (not vertex.is_plain), "pivot" * vertex.pivot, *vertex.remarks]
    notes.append(words.state(vertex.state))
    label = f"{vertex.name} ({', '.join(filter(None, notes))})" if any(notes) else vertex.name
    if not vertex.children:
        yield f"{own}[{_quoted(label)}]"
        return
    yield f"subgraph {own}[{_quoted(label)}]"
    for child in vertex.children:
        lines = list(_lines(child, numbers))
        if child.case:
            lines = [f"subgraph n{next(numbers)}[{_quoted(child.case)}]", *_indented(lines), "end"]
        yield from _indented(lines)
    yield "end"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _quoted(text: str) -> str:
    escaped = re.sub(r"[^\w (),.'-]", lambda match: f"#{ord(match[0])};", text)
    return f'"{escaped}"'
