"""Compares two snapshots: in words for the report, and as amounts to find who is to blame."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

_MAX_TEXT = 200


def changes(before: Any, after: Any, place: str = "snapshot") -> Iterator[str]:
    """A line for each part that differs."""
    if before == after:
        return
    old, new = _parts(before), _parts(after)
    if old is not None and new is not None:
        for key in {**old, **new}:
            if key not in new:
                yield f"{place}{key} is gone; it was {_short(repr(old[key]))}"
            elif key not in old:
                yield f"{place}{key} is new: {_short(repr(new[key]))}"
            else:
                yield from changes(old[key], new[key], place + key)
    elif _is_bag(before) and _is_bag(after) and (had := _bag(before)) != (has := _bag(after)):
        yield from (f"{place} lost {_short(item)}" for item in (had - has).elements())
        yield from (f"{place} gained {_short(item)}" for item in (has - had).elements())
    else:
        yield f"{place} was {_short(repr(before))}, is now {_short(repr(after))}"


def difference(before: Any, after: Any) -> dict[str, Fraction]:
    """By how much each part changed. A change and its reverse add up to nothing, in any order."""
    old, new = dict(_amounts(before, "")), dict(_amounts(after, ""))
    moved = {place: new.get(place, Fraction()) - old.get(place, 0) for place in {**old, **new}}
    return {place: amount for place, amount in moved.items() if amount}


def _amounts(value: Any, place: str) -> Iterator[tuple[str, Fraction]]:
    if (parts := _parts(value)) is not None:
        for key, part in parts.items():
            yield from _amounts(part, place + key)
    elif _is_bag(value):
        yield from ((f"{place} has {item}", Fraction(n)) for item, n in _bag(value).items())
    elif isinstance(value, int) or (isinstance(value, float | Decimal) and math.isfinite(value)):
        yield f"{place} exists", Fraction(1)
        yield place, Fraction(value)
    else:
        yield f"{place} is {value!r}", Fraction(1)


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, tuple):
        return {f"[{index}]": part for index, part in enumerate(value)}
    if is_dataclass(value):
        return {f".{field.name}": getattr(value, field.name) for field in fields(value)}
    return None


def _is_bag(value: object) -> bool:
    return isinstance(value, list | Set)


def _bag(items: Any) -> Counter[str]:
    return Counter(map(repr, items))


def _short(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
