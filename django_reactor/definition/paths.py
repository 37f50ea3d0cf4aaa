"""Paths name a step within a run, as in `child.labels[2].print`."""

import re

_INDEX = re.compile(r"\[(\d+)\]")


def top_step(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]


def element_index(path: str) -> int | None:
    """The index of the innermost map element on the path."""
    indexes = _INDEX.findall(path)
    return int(indexes[-1]) if indexes else None


def without_indexes(path: str) -> str:
    return _INDEX.sub("", path)
