"""Hints through django-rq and its Redis. Both load on first use, so inline runs never pay."""

import hashlib
import math
import secrets
import time
from functools import partial
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from django_reactor.notifiers.base import (
    MAX_WAITING,
    Consumer,
    Listener,
    Notifier,
    TrackTurns,
    Work,
)
from django_reactor.notifiers.polling import PollingListener

if TYPE_CHECKING:
    from redis import Redis
    from rq import Queue

    from django_reactor.notifiers.link import RedisLink

JOB_FUNCTION = "django_reactor.worker.jobs.carry"
JOB_PREFIX = "reactor-"

_KEEP_FAILED_JOBS = _KEEP_TURNS = 24 * 60 * 60
#: A full queue is not asked again for this long, which is less than its jobs take to run.
_CROWDED_FOR = 0.01
_LONGEST_BLOCK = 0.5

# Given the most jobs that may wait and some executions, answers the room left and those
# that need a job.
_NEEDING_A_JOB = """
local room, waiting, needing = tonumber(ARGV[1]), {}, {}
for _, id in ipairs(redis.call('LRANGE', KEYS[1], -256, -1)) do
    if string.sub(id, 1, 8) == 'reactor-' then
        waiting[string.sub(id, 9, 40)] = true
        room = room - 1
    end
end
for i = 2, #ARGV do
    if #needing < room and not waiting[ARGV[i]] then
        needing[#needing + 1] = ARGV[i]
    end
end
return {room, unpack(needing)}
"""
_APPEND = """
for _, stream in ipairs(KEYS) do
    redis.call('XADD', stream, 'MAXLEN', 1, '*', 'changed', 1)
    redis.call('EXPIRE', stream, 5)
end
"""


class RQNotifier(Notifier):
    """Due work becomes jobs. If Redis is down, the workers' timers enqueue them later."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._opened: tuple[Queue, RedisLink[Redis]] | None = None
        #: Until then, by the monotonic clock, the queue is known to hold enough jobs.
        self._crowded_until = 0.0

    def work_is_due(self, work: Work) -> None:
        if work and time.monotonic() >= self._crowded_until:
            descriptions = {execution_id.hex: text for execution_id, text in work[:MAX_WAITING]}
            queue, link = self._open()
            link.attempt(lambda _: self._enqueue(queue, descriptions))

    def run_changed(self, *run_ids: UUID) -> None:
        self.link.attempt(lambda redis: redis.eval(_APPEND, len(run_ids), *map(_stream, run_ids)))

    def listener(self, run_id: UUID) -> Listener:
        return _StreamListener(self, run_id)

    def is_repeat(self, subject: str, seconds: int) -> bool:
        digest = hashlib.sha256(subject.encode(errors="surrogatepass")).hexdigest()
        key = f"django_reactor:notice:{digest}"
        return bool(self.link.attempt(lambda redis: not redis.set(key, 1, nx=True, ex=seconds)))

    def is_losing_hints(self) -> bool:
        return self.link.failed_lately

    def consumers(self) -> list[Consumer]:
        queue, link = self._open()
        return link.attempt(lambda _: _consumers_of(queue), only_reads=True) or []

    def turns(self) -> TrackTurns:
        return _TurnsInRedis(self, f"django_reactor:turns:{self._name}")

    @property
    def link(self) -> "RedisLink[Redis]":
        return self._open()[1]

    def _open(self) -> "tuple[Queue, RedisLink[Redis]]":
        if self._opened is None:
            import django_rq

            from django_reactor.notifiers.link import RedisLink, private_client

            client = private_client(django_rq.get_connection(self._name))
            # With `ASYNC: False` RQ would run the job here, inside the caller's commit hook.
            queue = django_rq.get_queue(self._name, connection=client, is_async=True)
            consequence = "No run is lost: workers poll the database."
            self._opened = queue, RedisLink(client, f"the queue {self._name!r}", consequence)
        return self._opened

    def _enqueue(self, queue: "Queue", descriptions: dict[str, str]) -> None:
        asked_at = time.monotonic()
        answer = queue.connection.eval(_NEEDING_A_JOB, 1, queue.key, MAX_WAITING, *descriptions)
        room, *needing = cast("list[Any]", answer)
        if room <= 0:
            self._crowded_until = asked_at + _CROWDED_FOR
        jobs = [
            queue.prepare_data(
                JOB_FUNCTION,
                args=(str(UUID(execution)), queue.name),
                job_id=f"{JOB_PREFIX}{execution}-{secrets.token_hex(4)}",
                description=descriptions[execution],
                timeout=-1,
                result_ttl=0,
                failure_ttl=_KEEP_FAILED_JOBS,
            )
            for execution in map(bytes.decode, needing)
        ]
        if jobs:
            queue.enqueue_many(jobs)


class _TurnsInRedis(TrackTurns):
    """Each level is read once, and written as it changes."""

    def __init__(self, notifier: RQNotifier, prefix: str) -> None:
        super().__init__()
        self._notifier, self._prefix = notifier, prefix

    def last(self, level: int) -> int:
        if level not in self._last:
            key = f"{self._prefix}:{level}"
            stored: Any = self._notifier.link.attempt(lambda redis: redis.get(key), only_reads=True)
            self._last[level] = int(stored or 0)
        return self._last[level]

    def note(self, level: int, track: int) -> None:
        if track != self.last(level):
            super().note(level, track)
            key = f"{self._prefix}:{level}"
            self._notifier.link.attempt(lambda redis: redis.set(key, track, ex=_KEEP_TURNS))


class _StreamListener(PollingListener):
    """A stream, unlike pub/sub, keeps what came between two waits. Without Redis, it naps."""

    def __init__(self, notifier: RQNotifier, run_id: UUID) -> None:
        self._notifier = notifier
        self._stream = _stream(run_id)
        self._last_seen = b"0"

    def wait(self, seconds: float) -> None:
        deadline, block = time.monotonic() + seconds, partial(self._block, seconds=seconds)
        if seconds > 0 and not self._notifier.link.attempt(block, only_reads=True):
            super().wait(deadline - time.monotonic())

    def _block(self, redis: "Redis", seconds: float) -> bool:
        milliseconds = math.ceil(min(seconds, _LONGEST_BLOCK) * 1000)
        streams: Any = redis.xread({self._stream: self._last_seen}, block=milliseconds)
        for _, messages in streams:
            self._last_seen, _ = messages[-1]
        return True


def _consumers_of(queue: "Queue") -> list[Consumer]:
    from rq import Worker

    workers = Worker.all(queue=queue)
    # RQ lists a killed worker for up to eight minutes, but its subscription ends with it.
    channels = (worker.pubsub_channel_name for worker in workers)
    listeners = cast("list[tuple[bytes, int]]", queue.connection.pubsub_numsub(*channels))
    return [
        Consumer(x.name, x.hostname or "", x.pid or 0, born.timestamp(), x.get_state() == "busy")
        for x, (_, count) in zip(workers, listeners, strict=True)
        if count and (born := x.birth_date)
    ]


def _stream(run_id: UUID) -> str:
    return f"django_reactor:wake:{run_id.hex}"
