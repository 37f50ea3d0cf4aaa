"""Moving-window rate counters, on Redis's clock."""

import hashlib
import math
import secrets
from collections.abc import Sequence
from typing import cast

from django.core.cache import caches

from django_reactor.conf import config
from django_reactor.dispatch.connections import cache_link

_WAIT_IN_AN_OUTAGE = 1.0
_MICROSECONDS = 1_000_000

# KEYS: the starts, scored by time, and how long they are kept, which is the longest window that
# any user of the key has asked about. ARGV: a unique name, then a count and a length per window.
_ADMIT = """
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local keep, wait = tonumber(redis.call('GET', KEYS[2]) or 0), 0
for i = 2, #ARGV, 2 do
    local rank, length = ARGV[i] - 1, tonumber(ARGV[i + 1])
    local must_leave = redis.call('ZREVRANGE', KEYS[1], rank, rank, 'WITHSCORES')[2]
    if must_leave then
        wait = math.max(wait, must_leave + length - now)
    end
    keep = math.max(keep, length)
end
if wait == 0 then
    redis.call('ZADD', KEYS[1], now, ARGV[1])
end
local expiry = math.ceil(keep / 1000) + 1
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - keep)
redis.call('PEXPIRE', KEYS[1], expiry)
redis.call('SET', KEYS[2], keep, 'PX', expiry)
return wait
"""


def acquire(key: str, windows: Sequence[tuple[int, float]]) -> float:
    """Count one start in every `(count, seconds)` window and return 0.0, if all have room.

    Otherwise count nothing, and return the seconds until it is worth asking again.
    """
    alias = config().cache
    link = cache_link(alias)
    digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    # The cache's prefix keeps apart projects that share a Redis.
    starts = str(caches[alias].make_key(f"django_reactor:rate:{{{digest}}}"))
    arguments: list[str | int] = [starts, f"{starts}:keep", secrets.token_hex(8)]
    for count, seconds in windows:
        arguments += [count, math.ceil(seconds * _MICROSECONDS)]
    wait = link.attempt(lambda client: cast("int", client.eval(_ADMIT, 2, *arguments)))
    return _WAIT_IN_AN_OUTAGE if wait is None else wait / _MICROSECONDS
