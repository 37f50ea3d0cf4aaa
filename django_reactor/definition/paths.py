"""Paths name a step within a run, as in `child.labels[2].print`."""

import re
from itertools import takewhile

_INDEX = re.compile(r"\[(\d+)\]")
_PART = re.compile(r"\[?[^.\[]+")
_CONSTRUCT_OR_INDEX = re.compile(r"\[\d+\]|[^.\[]+")
_STEP = r"[^.\[\]]+(\[(0|[1-9][0-9]{0,8})\])?"
_PATH = re.compile(rf"{_STEP}(\.{_STEP})*")


def top_step(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]


def element_index(path: str) -> int | None:
    """The index of the innermost map element on the path."""
    indexes = _INDEX.findall(path)
    return int(indexes[-1]) if indexes else None


def without_indexes(path: str) -> str:
    return _INDEX.sub("", path)


def case(label: str) -> str:
    """In an outline this follows a switch's name, since its cases may have steps named alike."""
    return f"({'_'.join(label.split())})"


def in_different_elements(one: str, other: str) -> bool:
    """Whether they part at the index of one map. Only such steps can run at the same time."""
    parts = zip(_PART.findall(one), _PART.findall(other), strict=False)
    return next((x.startswith("[") and y.startswith("[") for x, y in parts if x != y), False)


def parting(one: str, other: str) -> tuple[str, str, str]:
    """The prefix of the innermost reactor that has both, and the step of it that each is in."""
    pairs = zip(one.split(".")[:-1], other.split(".")[:-1], strict=False)
    prefix = "".join(f"{x}." for x, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    first, second = (top_step(x.removeprefix(prefix).partition(":")[0]) for x in (one, other))
    return prefix, first, second


def maps_around(path: str) -> list[tuple[str, int]]:
    """The path of each map that it is within, outermost first, with the element's index."""
    return [(path[: found.start()], int(found[1])) for found in _INDEX.finditer(path)]


def in_any_element(path: str) -> str:
    """A regular expression, for any database, that matches this path whatever its indexes."""
    return "^" + r"\[[0-9]+\]".join(map(re.escape, _INDEX.split(path)[::2])) + "$"


def as_outlined(path: str, cases: dict[str, str]) -> str:
    """`cases` has, by its path, what each switch on the way chose."""
    parent, dot, name = path.rpartition(".")
    above = as_outlined(parent, cases) + cases.get(parent, "") if dot else ""
    return above + dot + without_indexes(name)


def enclosing(path: str) -> list[str]:
    """The path itself and each construct and element that it is within, outermost first."""
    return [path[: found.end()] for found in _CONSTRUCT_OR_INDEX.finditer(path)]


def is_within(path: str, part: str) -> bool:
    return path == part or path.startswith((f"{part}.", f"{part}["))


def is_name(name: object) -> bool:
    """Whether a step can be stored under it, in paths and in outlines."""
    return isinstance(name, str) and bool(re.fullmatch(r"[\w-]+", name))


def is_well_formed(path: object) -> bool:
    return isinstance(path, str) and bool(_PATH.fullmatch(path))
