"""This process's queues and links. rq and redis load on first use, so inline runs never pay."""

import os
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from django_reactor.dispatch.setup import cache_problem, queue_problem

if TYPE_CHECKING:
    from rq import Queue

    from django_reactor.dispatch.link import Link


@dataclass
class Channel:
    """An RQ queue and the link that it talks through."""

    queue: "Queue"
    link: "Link"
    #: Until then, by the monotonic clock, it is known to hold enough jobs.
    crowded_until: float = 0.0


@cache
def channel(name: str) -> Channel | None:
    """None when the queue is not configured."""
    if queue_problem(name):
        return None
    import django_rq

    from django_reactor.dispatch.link import Link

    link = Link(django_rq.get_connection(name), f"the queue {name!r}")
    # With `ASYNC: False` RQ would run the job here, inside the caller's commit hook.
    return Channel(django_rq.get_queue(name, connection=link.client, is_async=True), link)


@cache
def cache_link(alias: str) -> "Link":
    if problem := cache_problem(alias):
        raise ImproperlyConfigured(
            f"RateLimit counts in the cache that DJANGO_REACTOR['CACHE'] names. {problem}"
        )
    from django_redis import get_redis_connection

    from django_reactor.dispatch.link import Link

    return Link(get_redis_connection(alias), f"rate limits (the cache {alias!r})")


def _forget() -> None:
    channel.cache_clear()
    cache_link.cache_clear()


@receiver(setting_changed)
def _forget_on_change(*, setting: str, **kwargs: Any) -> None:
    if setting in {"RQ", "RQ_QUEUES", "CACHES"}:
        _forget()


if hasattr(os, "register_at_fork"):
    # Another thread may have held a pool's lock at the moment of the fork.
    os.register_at_fork(after_in_child=_forget)
