"""Where a rate limit counts: in Redis, or under `TestCase` in memory and for that test alone."""

from collections import defaultdict
from weakref import WeakKeyDictionary

from django_reactor import internals, notifiers
from django_reactor.engine.executor import Executor
from django_reactor.notifiers.base import Rates
from django_reactor.storage.db import database

#: By the transaction that wraps a test: for each key, the times of its starts.
_starts: WeakKeyDictionary[object, defaultdict[str, list[float]]] = WeakKeyDictionary()


def acquire(executor: Executor, rates: Rates) -> dict[str, float]:
    """As `RateCounters.acquire`."""
    connection = database.connection()
    if notifiers.counters_are_replaced() or not database.in_test_case(connection):
        return notifiers.rate_counters().acquire(rates)
    *_, test = filter(internals.is_opened_by_test_case, connection.atomic_blocks)
    starts, now = _starts.setdefault(test, defaultdict(list)), executor.runtime.now()
    refusals = {}
    for key, windows in rates.items():
        full = [starts[key][-n] + length - now for n, length in windows if len(starts[key]) >= n]
        if (delay := max(full, default=0)) > 0:
            refusals[key] = delay
    for key in () if refusals else rates:
        starts[key].append(now)
    return refusals
