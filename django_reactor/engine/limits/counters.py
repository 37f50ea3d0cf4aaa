"""Where a rate limit counts: in Redis, or under `TestCase` in memory and for that test alone."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from django_reactor import internals, notifiers
from django_reactor.notifiers.base import RateCounters, Rates
from django_reactor.storage.db import database

#: By the transaction that wraps a test: for each key, the times of its starts.
_starts: WeakKeyDictionary[object, defaultdict[str, list[float]]] = WeakKeyDictionary()


def current(now: Callable[[], float]) -> RateCounters:
    connection = database.connection()
    if notifiers.counters_are_replaced() or not database.in_test_case(connection):
        return notifiers.rate_counters()
    *_, test = filter(internals.is_opened_by_test_case, connection.atomic_blocks)
    return _InMemory(_starts.setdefault(test, defaultdict(list)), now)


@dataclass
class _InMemory(RateCounters):
    starts: defaultdict[str, list[float]]
    now: Callable[[], float]

    def acquire(self, rates: Rates) -> dict[str, float]:
        now, refusals = self.now(), {}
        for key, windows in rates.items():
            starts = self.starts[key]
            full = [starts[-n] + length - now for n, length in windows if len(starts) >= n]
            if (delay := max(full, default=0)) > 0:
                refusals[key] = delay
        for key in () if refusals else rates:
            self.starts[key].append(now)
        return refusals
