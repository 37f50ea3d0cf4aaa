"""How far `drain(until=)` has moved the present test's clock."""

from uuid import UUID

from django_reactor.engine import moments
from django_reactor.storage.db import tables

_seconds = 0.0
#: A run of the test that moved it. Every kind of test ends by removing its rows.
_witness: UUID | None = None


def seconds() -> float:
    global _seconds, _witness
    if _witness is None or not tables.Execution.objects.filter(id=_witness).exists():
        _seconds, _witness = 0.0, None
    return _seconds


def extend(by: float) -> None:
    global _seconds, _witness
    _seconds = seconds() + by
    runs = tables.Execution.objects.filter(parent=None).order_by("id")
    _witness = runs.values_list("id", flat=True).last()
    moments.follow(seconds)
