"""Hints between processes, and rate counters. None of it is the truth: the database is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from django_reactor.conf import config
from django_reactor.notifiers.base import Notifier, RateCounters
from django_reactor.notifiers.configuration import cache_problem, queue_problem, uses_rq
from django_reactor.notifiers.polling import PollingNotifier
from django_reactor.notifiers.rq import RQNotifier

_replacements: tuple[Notifier | None, RateCounters | None] = None, None


def for_queue(name: str) -> Notifier:
    return _replacements[0] or _configured_notifier(name)


def rate_counters() -> RateCounters:
    return _replacements[1] or _configured_counters(config().cache)


def counters_are_replaced() -> bool:
    return _replacements[1] is not None


@contextmanager
def replaced(notifier: Notifier, counters: RateCounters | None = None) -> Iterator[None]:
    """Within this, every thread uses these, for every queue."""
    global _replacements
    before, _replacements = _replacements, (notifier, counters or _replacements[1])
    try:
        yield
    finally:
        _replacements = before


def reset() -> None:
    """Forget the connections, and what they remember of an outage or a full queue."""
    _configured_notifier.cache_clear()
    _configured_counters.cache_clear()


@cache
def _configured_notifier(queue: str) -> Notifier:
    if not uses_rq():
        return PollingNotifier()
    problem = queue_problem(queue)
    return PollingNotifier(problem) if problem else RQNotifier(queue)


@cache
def _configured_counters(alias: str) -> RateCounters:
    if problem := cache_problem(alias):
        raise ImproperlyConfigured(
            f"RateLimit counts in the cache that DJANGO_REACTOR['CACHE'] names. {problem}"
        )
    from django_reactor.notifiers.rates import RedisCounters  # It loads redis.

    return RedisCounters(alias)


@receiver(setting_changed)
def _reset_on_change(*, setting: str, **kwargs: Any) -> None:
    if setting in {"RQ", "RQ_QUEUES", "CACHES"}:
        reset()


if hasattr(os, "register_at_fork"):
    # Another thread may have held a pool's lock at the moment of the fork.
    os.register_at_fork(after_in_child=reset)
