"""Gathers the commits of the fibers that are waiting for one, and sends them as a group commit."""

import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from django_reactor.engine.concurrent import fibers
from django_reactor.storage.db import database
from django_reactor.storage.journal import group_commits
from django_reactor.storage.journal.commits import Commit, Writer

logger = logging.getLogger("django_reactor")

_MOST_MEMBERS = 500
_MOST_BYTES = 4 << 20
#: A larger commit gains nothing from company, and would hold it up.
_LARGEST_MEMBER = 256 << 10
#: An element that is gone looks locked for ever.
_MOST_TRIES_WITH_ELEMENTS = 8


class SendAlone(Exception):
    """The commit may or may not have been written. Its journal finds out, on another connection."""


class _Member(NamedTuple):
    writer: Writer
    commit: Commit
    size: int
    wake: Callable[[object], None]


class Committer:
    def __init__(self, scheduler: fibers.FiberScheduler) -> None:
        self._scheduler = scheduler
        self._ready: deque[_Member] = deque()
        self._reported: set[type[Exception]] = set()

    @property
    def has_members(self) -> bool:
        return bool(self._ready)

    def commit(self, writer: Writer, commit: Commit) -> int | None:
        """In a fiber. It returns once the commit is durable, with what `Writer.write` does."""
        if (size := commit.size) > _LARGEST_MEMBER:
            raise SendAlone
        wake, wait = fibers.waiter()
        for tries, _ in enumerate(self._scheduler.pauses(), 1):
            self._ready.append(_Member(writer, commit, size, wake))
            answer: group_commits.Answer | type[SendAlone] = wait()
            if answer is None or isinstance(answer, int):
                return answer
            if answer is SendAlone or (commit.elements and tries == _MOST_TRIES_WITH_ELEMENTS):
                break
        raise SendAlone

    def send(self) -> None:
        """One group, of whatever is there. It never waits to fill one."""
        if not (members := self._gather()):
            return
        try:
            answers = group_commits.write([(member.writer, member.commit) for member in members])
        except Exception as error:
            # It may be the fault of one member's value, or the answer may have been lost.
            self._report(error)
            for member in members:
                member.wake(SendAlone)
            return
        for member, answer in zip(members, answers, strict=True):
            member.wake(answer)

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
