"""Moving-window rate counters, on the Redis of a django-redis cache and by its clock.

They all live on one server, shard or slot, since one script counts a start in several or in none.
"""

import hashlib
import json
import logging
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from django.core.cache import caches
from django.utils.encoding import force_str
from django_redis.client import ShardClient
from redis import Redis, RedisCluster, RedisError
from redis.exceptions import ClusterCrossSlotError, MovedError

from django_reactor.notifiers import rate_scripts
from django_reactor.notifiers.base import Call, RateCounters, RateRefusal, Rates, RateWaiter
from django_reactor.notifiers.link import RedisLink, private_client

#: A cluster puts keys that share a part in braces in one slot.
_ONE_SLOT = "{django_reactor}"
_WAIT_IN_AN_OUTAGE = 1.0
_MICROSECONDS = 1_000_000
#: Seconds for which a waiter's turn is kept after it should have come.
GRACE = 1.0


class _Answer(NamedTuple):
    #: For each line, the seconds until the asker should come back, and until there is any room.
    waits: list[tuple[float, float]]
    #: If there are any, nothing else has been done.
    calls: dict[str, float]


class RedisCounters(RateCounters):
    def __init__(self, alias: str) -> None:
        self._alias = alias
        consequence = "Every run at a RateLimit waits until Redis takes writes and allows EVAL."
        self._link = RedisLink(
            None, f"rate limits (the cache {alias!r})", consequence, logging.ERROR
        )
        #: The client, and what it needs at the end of each key.
        self._place: tuple[Redis | RedisCluster, str] | None = None

    def acquire(self, rates: Rates) -> dict[str, float]:
        answer = self._visit(_lines(rates), start=secrets.token_hex(8))
        return {key: wait for key, (wait, _) in zip(rates, answer.waits, strict=True) if wait}

    def take_turn(self, rates: Rates, waiter: RateWaiter, call: Call) -> RateRefusal | None:
        start = secrets.token_hex(8)
        *_, answer = self._visits(_lines(rates), call, start=start, **waiter._asdict())
        (delay, full_for), key = max(zip(answer.waits, rates, strict=True))
        return RateRefusal(key, delay, full_for) if delay else None

    def leave(self, rates: Rates, waiter: RateWaiter, call: Call) -> None:
        list(self._visits(_lines(rates), call, {waiter.name: False}))

    def tend(self, call: Call) -> Iterator[None]:
        stalled = self._link.attempt(
            lambda _: self._evaluate(rate_scripts.STALLED, [self._key("lines")]), only_reads=True
        )
        for line in stalled or ():
            for _ in self._visits([force_str(line)], call):
                yield

    def _visits(
        self, lines: Sequence[str], call: Call, news: Mapping[str, bool] = {}, **asker: object
    ) -> Iterator[_Answer]:
        """Calls are noted once they are made, so none is lost with this process.

        They come before its own start is counted, which they would otherwise delay.
        """
        may_call = True
        while True:
            yield (answer := self._visit(lines, **asker, may_call=may_call, news=news))
            if not answer.calls:
                return
            news = call(answer.calls)
            may_call = len(news) == len(answer.calls)

    def _visit(self, lines: Sequence[str], **request: object) -> _Answer:
        keys = [self._key("lines")]
        for line in lines:
            digest, _, windows = line.partition(" ")
            starts = self._key(digest)
            # Other windows for the same key give other turns, so they have a line of their own.
            own = f"{starts}:{hashlib.sha256(windows.encode()).hexdigest()[:16]}"
            keys += [starts, f"{starts}:keep", f"{own}:line", f"{own}:due", f"{own}:late"]
        text = json.dumps({**request, "lines": lines, "grace": GRACE * _MICROSECONDS})
        answer = self._link.attempt(lambda _: self._evaluate(rate_scripts.VISIT, keys, text))
        if answer is None:
            return _Answer([(_WAIT_IN_AN_OUTAGE, _WAIT_IN_AN_OUTAGE)] * len(lines), {})
        waits, calls = answer
        return _Answer(
            [(wait / _MICROSECONDS, full_for / _MICROSECONDS) for wait, full_for in waits],
            {force_str(name): wait / _MICROSECONDS for name, wait in calls},
        )

    def _key(self, name: str) -> str:
        """The cache's prefix keeps apart projects that share a Redis."""
        return str(caches[self._alias].make_key(f"django_reactor:rate:{name}"))

    def _evaluate(self, script: str, keys: Sequence[str], *arguments: str) -> Any:
        try:
            client, suffix = self._place = self._place or self._locate()
            keys = [key + suffix for key in keys]
            try:
                return client.eval(script, len(keys), *keys, *arguments)
            except MovedError as moved:
                if not isinstance(client, Redis):
                    raise
                # The cache's address is that of another node of the cluster.
                client = private_client(client, host=moved.host, port=moved.port)
                self._place = client, suffix
                return client.eval(script, len(keys), *keys, *arguments)
        except RedisError:
            # After a failover, asking afresh leads to the new primary.
            self._place = None
            raise

    def _locate(self) -> tuple[Redis | RedisCluster, str]:
        cache: Any = caches[self._alias]
        if isinstance(cache.client, ShardClient):
            source = cache.client.get_server(_ONE_SLOT)
        else:
            source = cache.client.get_client(write=True)
        if isinstance(source, RedisCluster):
            return source, _ONE_SLOT
        client = private_client(source)
        probes = [self._key(name) for name in "abc"]
        return client, _ONE_SLOT if _keeps_apart(client, probes) else ""


def _keeps_apart(client: Redis, keys: Sequence[str]) -> bool:
    """Asked this way since a proxy in front of a cluster may not admit to one."""
    try:
        client.eval("return 0", len(keys), *keys)
    except ClusterCrossSlotError:
        return True
    except MovedError as moved:
        return _keeps_apart(private_client(client, host=moved.host, port=moved.port), keys)
    return False


def _lines(rates: Rates) -> list[str]:
    """The name of each key's line, which says all that is needed to look after it."""
    return [
        hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
        + f" {sorted([n, math.ceil(length * _MICROSECONDS)] for n, length in windows)}"
        for key, windows in rates.items()
    ]
