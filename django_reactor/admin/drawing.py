"""The geometry of the pictures. Each is SVG attributes, so pages need no inline style or script."""

from dataclasses import dataclass
from itertools import count

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from django_reactor.admin import markup
from django_reactor.inspection import words
from django_reactor.inspection.elements import Progress
from django_reactor.inspection.graph import Graph, Vertex
from django_reactor.inspection.timeline import TimelineRow
from django_reactor.statuses import ElementStatus

# In pixels from the top of a step's row, matching .reactor-node in reactor.css.
_ARRIVES_AT, _LEAVES_AT, _CORNER = 27, 40, 6
_TRACK_GAP, _MAX_GUTTER, _MARGIN = 9, 72, 12
_UNREMARKABLE = ("", "completed", "skipped", "undone", "pending", words.NOT_REACHED, words.NO_UNDO)


@dataclass(frozen=True, slots=True)
class Rail:
    """A line down the margin, from one step to the later ones that need it."""

    source: int
    targets: list[int]
    track: int


@dataclass(frozen=True, slots=True)
class Row:
    """One step, or else the columns of steps that run side by side."""

    box: "Box | None"
    columns: list["Picture"]
    #: How it hangs on the row above: it `needs` that, only `follows` it, or may run `beside` it.
    link: str
    rails: SafeString


@dataclass(frozen=True, slots=True)
class Box:
    node: Vertex
    label: str
    #: Whether its needs are spelled out, since an arrow would stop at the frame of a group.
    names_its_needs: bool
    children: list["Picture"]
    bar: "Bar | None"

    @property
    def name(self) -> SafeString:
        return markup.path(self.node.name)

    @property
    def is_open(self) -> bool:
        """What needs looking at is open from the start."""
        progress = self.node.progress
        has_failures = bool(
            progress and (progress.counts[ElementStatus.FAILED] or progress.failures_inside)
        )
        return has_failures or self.node.state not in _UNREMARKABLE


@dataclass(frozen=True, slots=True)
class Picture:
    graph: Graph
    rows: list[Row]


def picture(graph: Graph) -> Picture:
    """One row for each stage, so that a row can open and the rails beside it simply stretch."""
    return _picture(graph, graph.stages, {x.name for x in graph.nodes if x.group})


def _picture(graph: Graph, stages: list[list[Vertex]], grouped: set[str]) -> Picture:
    rails, rows = _rails(stages), []
    for place, stage in enumerate(stages):
        columns = [_picture(graph, [[x] for x in column], grouped) for column in _columns(stage)]
        link = _link(stages[place - 1], stage) if place else ""
        box = None if columns else _box(stage[0], grouped)
        rows.append(Row(box, columns, link, _rails_beside(place, rails)))
    return Picture(graph, rows)


def _box(node: Vertex, grouped: set[str]) -> Box:
    beside = node.group.follows if node.group else {}
    crosses_a_frame = any(x not in beside and (node.group or x in grouped) for x in node.needs)
    return Box(
        node,
        words.state(node.state),
        crosses_a_frame,
        [picture(child) for child in node.children],
        bar(node.progress) if node.progress else None,
    )


def _columns(stage: list[Vertex]) -> list[list[Vertex]]:
    """Steps share a column if a chain of needs joins them, so no arrow crosses between two."""
    columns: list[list[Vertex]] = []
    for node in stage if len(stage) > 1 else ():
        joined = [column for column in columns if _needs([node], column)]
        columns = [column for column in columns if not _needs([node], column)]
        columns.append([*(x for column in joined for x in column), node])
    order = {node.name: place for place, node in enumerate(stage)}
    return sorted(columns, key=lambda column: order[column[0].name])


def _needs(later: list[Vertex], earlier: list[Vertex]) -> bool:
    return not {x.name for x in earlier}.isdisjoint(name for x in later for name in x.needs)


def _link(above: list[Vertex], stage: list[Vertex]) -> str:
    if _needs(stage, above):
        return "needs"
    group = stage[0].group
    return "beside" if group and group.may_overlap(stage[0].name, above[0].name) else "follows"


def _rails(stages: list[list[Vertex]]) -> list[Rail]:
    spans = []
    for source, stage in enumerate(stages):
        if later := [row for row in range(source + 2, len(stages)) if _needs(stages[row], stage)]:
            spans.append((source, later))
    rails: list[Rail] = []
    # The shortest go nearest the steps, where they cross the fewest others.
    for source, targets in sorted(spans, key=lambda span: span[1][-1] - span[0]):
        taken = {x.track for x in rails if x.source < targets[-1] and source < x.targets[-1]}
        rails.append(Rail(source, targets, next(n for n in count() if n not in taken)))
    return rails


def _rails_beside(row: int, rails: list[Rail]) -> SafeString:
    if not rails:
        return SafeString()
    tracks = 1 + max(rail.track for rail in rails)
    gap = max(2, min(_TRACK_GAP, _MAX_GUTTER // tracks))
    edge, r = gap * (tracks - 1) + _MARGIN + 4, _CORNER
    lines, paths = [], []
    for rail in rails:
        x = edge - _MARGIN - 2 - gap * rail.track
        if row == rail.source:
            paths.append(f"M{edge} {_LEAVES_AT}H{x + r}q-{r} 0 -{r} {r}")
            lines.append((x, _LEAVES_AT + r, "100%"))
        elif rail.source < row <= rail.targets[-1]:
            lines.append((x, 0, str(_ARRIVES_AT - r) if row == rail.targets[-1] else "100%"))
        if row in rail.targets:
            paths.append(f"M{x} {_ARRIVES_AT - r}q0 {r} {r} {r}H{edge - 1}m-4 -3l4 3l-4 3")
    return format_html(
        '<svg class="reactor-rails" width="{}" aria-hidden="true">{}<path d="{}"/></svg>',
        edge,
        format_html_join("", '<line x1="{0}" x2="{0}" y1="{1}" y2="{2}"/>', lines),
        "".join(paths),
    )


@dataclass(frozen=True, slots=True)
class Segment:
    state: str
    label: str
    x: str
    width: str


@dataclass(frozen=True, slots=True)
class Bar:
    progress: Progress
    size: str
    segments: list[Segment]

    @property
    def with_failures_inside(self) -> str:
        count = len(self.progress.failures_inside)
        return f"{markup.number(count)} {words.state(words.FAILED_INSIDE)}" if count else ""


def bar(progress: Progress) -> Bar:
    # One failure among 100,000 must still be visible.
    weights = {state: max(n / progress.size, 0.01) for state, n in progress.states.items()}
    segments, x = [], 0.0
    for state, n in progress.states.items():
        width = weights[state] / sum(weights.values())
        label = f"{markup.number(n)} {words.state(state)}"
        segments.append(Segment(state, label, _percent(x), _percent(width)))
        x += width
    return Bar(progress, markup.number(progress.size), segments)


@dataclass(frozen=True, slots=True)
class TimelineBar:
    event: TimelineRow
    path: SafeString
    badge: SafeString
    duration: str
    x: str
    width: str


def spans(events: list[TimelineRow]) -> list[TimelineBar]:
    """Time in which nothing ran is cut out, or a day's pause would flatten every bar."""
    offsets, busy, covered_until = [], 0.0, None
    for event in events:
        start = event.started_at.timestamp()
        covered_until = max(covered_until or start, start)
        offsets.append(busy - (covered_until - start))
        if (extra := start + (event.duration or 0) - covered_until) > 0:
            busy, covered_until = busy + extra, covered_until + extra
    scale = 0.99 / (busy or 1)
    return [
        TimelineBar(
            event,
            markup.path(event.path),
            markup.badge(event.status),
            words.duration(event.duration),
            _percent(offset * scale),
            _percent(max((event.duration or 0) * scale, 0.01)),
        )
        for event, offset in zip(events, offsets, strict=True)
    ]


def _percent(share: float) -> str:
    return f"{share:.2%}"
