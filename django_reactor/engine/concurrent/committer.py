"""Gathers the commits of the fibers that are waiting for one, and sends them as a group."""

import heapq
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from django_reactor.engine.concurrent import fibers
from django_reactor.storage.db import database
from django_reactor.storage.journal import groups
from django_reactor.storage.journal.commits import Commit, Writer

logger = logging.getLogger("django_reactor")

_MOST_MEMBERS = 500
_MOST_BYTES = 4 << 20
#: A larger commit gains nothing from company, and would hold it up.
_LARGEST_MEMBER = 256 << 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25


class SendAlone(Exception):
    """The commit may or may not have been written. Its journal finds out, on another connection."""


@dataclass(order=True, slots=True)
class _Member:
    not_before: float
    writer: Writer = field(compare=False)
    commit: Commit = field(compare=False)
    size: int = field(compare=False)
    wake: Callable[[object], None] = field(compare=False)
    pause: float = field(compare=False, default=_FIRST_PAUSE)


class Committer:
    def __init__(self) -> None:
        self._ready: deque[_Member] = deque()
        #: A heap of those whose rows were locked. They wait here, so that they take no connection.
        self._put_off: list[_Member] = []
        self._reported: set[type[Exception]] = set()

    @property
    def next_due(self) -> float:
        """By the monotonic clock."""
        return 0 if self._ready else self._put_off[0].not_before if self._put_off else math.inf

    def commit(self, writer: Writer, commit: Commit) -> int | None:
        """In a fiber. It returns once the commit is durable, with what `Writer.write` does."""
        if (size := commit.size) > _LARGEST_MEMBER:
            raise SendAlone
        wake, wait = fibers.waiter()
        self._ready.append(_Member(0, writer, commit, size, wake))
        answer: int | type[SendAlone] | None = wait()
        if isinstance(answer, type):
            raise answer
        return answer

    def send(self) -> None:
        """One group, of whatever is there. It never waits to fill one."""
        while self._put_off and self._put_off[0].not_before <= time.monotonic():
            self._ready.append(heapq.heappop(self._put_off))
        if not (members := self._gather()):
            return
        try:
            answers = groups.write([(member.writer, member.commit) for member in members])
        except Exception as error:
            # It may be the fault of one member's value, or the answer may have been lost.
            self._report(error)
            for member in members:
                member.wake(SendAlone)
            return
        for member, answer in zip(members, answers, strict=True):
            if answer is not groups.Busy.BUSY:
                member.wake(answer)
            elif member.commit.elements and member.pause > _LONGEST_PAUSE / 2:
                member.wake(SendAlone)  # An element that is gone looks locked for ever.
            else:
                member.not_before = time.monotonic() + member.pause
                member.pause = min(2 * member.pause, _LONGEST_PAUSE)
                heapq.heappush(self._put_off, member)

    def _gather(self) -> list[_Member]:
        members: list[_Member] = []
        rows: set[object] = set()
        ready, size = self._ready, 0
        while ready and len(members) < _MOST_MEMBERS and size < _MOST_BYTES:
            own = ready[0].writer.execution.id, *ready[0].commit.elements
            if not rows.isdisjoint(own):
                break  # It was taken over by this same process, and the old fiber has yet to learn.
            rows.update(own)
            members.append(ready.popleft())
            size += members[-1].size
        return members

    def _report(self, error: Exception) -> None:
        own = database.connection()
        if database.is_broken(own) or not isinstance(error, database.TRANSIENT):
            database.discard(own)
        if type(error) not in self._reported:
            self._reported.add(kind := type(error))
            # Not its text, which may quote a value.
            logger.info("A group of commits met %s, so each is sent alone.", kind.__name__)
