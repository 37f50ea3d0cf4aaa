"""A connection to Redis that fails fast and quietly, since the database can do without it."""

import logging
import math
import sys
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from redis import ConnectionPool, Redis, RedisCluster, RedisError
from redis.exceptions import ReadOnlyError, RedisClusterException

C = TypeVar("C")
T = TypeVar("T")

logger = logging.getLogger("django_reactor")

CONNECT_TIMEOUT = 1.0
READ_TIMEOUT = 2.0
REMIND_EVERY = 60.0
_SHORTEST_PAUSE = 0.5
_PAUSE_PER_SECOND_LOST = 5
# Options that bring retries back, need RESP3, or belong to the pool they would be copied from.
_NOT_COPIED = ("retry", "maint", "orig_", "cache", "parser_class", "legacy_responses")


def private_client(source: Redis | RedisCluster, **address: object) -> Redis:
    """A client for the same credentials and, unless given another, server, with a pool of its own.

    The project's pool may retry for many seconds, holds 100 connections, which blocking reads
    would use up, and has its timeout raised to minutes by any RQ worker that is given it.
    """
    if isinstance(source, RedisCluster):
        # RQ cannot use a cluster. One node refuses most of its keys, which counts as an outage.
        node = source.get_default_node()  # type: ignore[no-untyped-call]
        source = source.get_redis_connection(node)
    pool = source.connection_pool
    options: dict[str, Any] = {
        name: value
        for name, value in pool.connection_kwargs.items()
        if not name.startswith(_NOT_COPIED)
    }
    options.update(
        socket_connect_timeout=CONNECT_TIMEOUT,
        socket_timeout=READ_TIMEOUT,
        decode_responses=False,
        protocol=2,
        **address,
    )
    return Redis(connection_pool=ConnectionPool(pool.connection_class, sys.maxsize, **options))


class RedisLink(Generic[C]):
    """Runs Redis commands, and leaves Redis alone for a moment after one has failed.

    A server that refuses them, being full, read-only or strict, is as good as down.
    """

    def __init__(
        self, client: C, purpose: str, consequence: str, level: int = logging.WARNING
    ) -> None:
        self.client = client
        self._purpose, self._consequence, self._level = purpose, consequence, level
        self._told = False
        self._paused_until = self._quiet_until = -math.inf

    @property
    def failed_lately(self) -> bool:
        return time.monotonic() < self._paused_until + _SHORTEST_PAUSE

    def attempt(self, commands: Callable[[C], T], *, only_reads: bool = False) -> T | None:
        """What `commands` returns, or None if Redis is not to be had."""
        began = time.monotonic()
        if began < self._paused_until:
            return None
        try:
            answer = commands(self.client)
        except (RedisError, RedisClusterException, OSError) as error:
            self._pause(error, lost=time.monotonic() - began)
            return None
        if self._told and not only_reads:
            self._told = False
            logger.info("Redis is back for %s.", self._purpose)
        return answer

    def _pause(self, error: Exception, lost: float) -> None:
        now = time.monotonic()
        # A server that hangs costs a timeout each time, so it is asked less often.
        self._paused_until = now + _SHORTEST_PAUSE + _PAUSE_PER_SECOND_LOST * lost
        if isinstance(error, ReadOnlyError) and isinstance(self.client, Redis):
            # After a failover, the same name leads to the new primary.
            self.client.connection_pool.disconnect(inuse_connections=False)
        if now >= self._quiet_until:
            self._told, self._quiet_until = True, now + REMIND_EVERY
            text = "Redis is unavailable for %s. %s (%s)"
            logger.log(self._level, text, self._purpose, self._consequence, str(error))
