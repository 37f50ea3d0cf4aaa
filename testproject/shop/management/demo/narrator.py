"""Prints what a run did, and what that did to the stock and the ledger."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management.base import BaseCommand

from django_reactor import Run, TraceEntry
from testproject.shop import gateway
from testproject.shop.models import LedgerEntry, Product

_WIDTH = 80
_LONGEST_TRACE = 12
_INDEX = re.compile(r"\[\d+\]")


class Narrator:
    def __init__(self, command: BaseCommand) -> None:
        self.write, self.style = command.stdout.write, command.style
        self._scenes = 0

    @contextmanager
    def scene(self, title: str) -> Iterator[None]:
        self._scenes += 1
        self.write(self.style.MIGRATE_HEADING(f"\n{self._scenes}. {title}"))
        self.books("before")
        earlier = LedgerEntry.objects.count()
        yield
        entries = Counter(LedgerEntry.objects.values_list("kind", flat=True)[earlier:])
        self.books("after", ", ".join(f"{count:,} {kind}" for kind, count in entries.items()))

    def books(self, label: str, note: str = "") -> None:
        shelf = Product.objects.filter(stock__gt=0).order_by("name").values_list("name", "stock")
        stock = ", ".join(f"{name} {count}" for name, count in shelf)
        self.line(label, f"stock: {stock}   ledger: {gateway.balance():,}{note and f' ({note})'}")

    def outcome(self, run: Run[Any], since: int = 0) -> None:
        """The trace from the entry `since`, and the status."""
        for number, text in enumerate(_summary(run.trace[since:])):
            self.line("" if number else "trace", text)
        status = (self.style.SUCCESS if run.succeeded else self.style.WARNING)(run.status.value)
        if run.failure:
            status += f" at {run.failure.path}: {run.failure.reason}"
        elif run.waiting_for:
            status += f", waiting for {run.waiting_for}"
        self.line("status", status)

    def line(self, label: str, text: str) -> None:
        self.write(f"   {label:<8}{text}")


def _summary(trace: list[TraceEntry]) -> list[str]:
    if len(trace) <= _LONGEST_TRACE:
        return textwrap.wrap("  ".join(_name(entry, entry.path) for entry in trace), _WIDTH)
    counts = Counter(_name(entry, _INDEX.sub("[*]", entry.path)) for entry in trace)
    return [f"{count:>3} x {name}" for name, count in counts.items()]


def _name(entry: TraceEntry, path: str) -> str:
    return f"{entry.action}:{path}" + ("" if entry.status == "completed" else f"({entry.status})")
