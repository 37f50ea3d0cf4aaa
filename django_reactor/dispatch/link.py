"""A connection to Redis that fails fast and quietly, since the database can do without it."""

import logging
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

from redis import ConnectionPool, Redis, RedisError

T = TypeVar("T")

logger = logging.getLogger("django_reactor")

CONNECT_TIMEOUT = 1.0
READ_TIMEOUT = 2.0
_SHORTEST_PAUSE = 0.5
_PAUSE_PER_SECOND_LOST = 5
# Options that bring retries back, need RESP3, or belong to the pool they would be copied from.
_NOT_COPIED = ("retry", "maint", "orig_", "cache", "parser_class", "legacy_responses")


def private_client(source: Redis) -> Redis:
    """A client for the same server and credentials, with a pool of its own.

    The project's pool may retry for many seconds, holds 100 connections, which blocking reads
    would use up, and has its timeout raised to minutes by any RQ worker that is given it.
    """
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
    )
    return Redis(connection_pool=ConnectionPool(pool.connection_class, sys.maxsize, **options))


class Link:
    """Runs Redis commands, and leaves Redis alone for a moment after one has failed."""

    def __init__(self, source: Redis, purpose: str) -> None:
        self.client = private_client(source)
        self._purpose = purpose
        self._down = False
        self._paused_until = 0.0

    def attempt(self, commands: Callable[[Redis], T]) -> T | None:
        """What `commands` returns, or None if Redis is not to be had."""
        began = time.monotonic()
        if began < self._paused_until:
            return None
        try:
            answer = commands(self.client)
        except (RedisError, OSError) as error:
            self._pause(error, lost=time.monotonic() - began)
            return None
        if self._down:
            self._down = False
            logger.info("Redis is back for %s.", self._purpose)
        return answer

    def _pause(self, error: Exception, lost: float) -> None:
        # A server that hangs costs a timeout each time, so it is asked less often.
        self._paused_until = time.monotonic() + _SHORTEST_PAUSE + _PAUSE_PER_SECOND_LOST * lost
        if not self._down:
            self._down = True
            logger.warning(
                "Redis is unavailable for %s. No run is lost. (%s)",
                self._purpose,
                error,
            )
