"""Gives each branch of one executor its turn, and makes the commits that they share.

A branch is a greenlet on the executor's thread. It gives way only as it is about to start a body,
while that body runs, and to wait. So one at a time uses the journal, as if it were alone.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context

from greenlet import getcurrent, greenlet

from django_reactor.engine.concurrent import fibers
from django_reactor.engine.executor import Asked, Executor, passes_through
from django_reactor.engine.moments import earliest
from django_reactor.engine.parallel.crews import Job, crew_for
from django_reactor.engine.runtime import MOST_SIBLINGS, Needs, NoRoom
from django_reactor.state.history import RUN
from django_reactor.state.record import Record
from django_reactor.statuses import Request

#: While one branch waits and another is in a body, it looks for news ever less often.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.025, 0.5


class Turns:
    def __init__(self, executor: Executor) -> None:
        self.executor, self._journal = executor, executor.journal
        self.crew = crew_for(executor.runtime)
        #: What is to be raised once every body in flight has ended.
        self.error: BaseException | None = None
        #: Goes up whenever something that a branch waits for may have happened.
        self.news = 0
        #: The paths of the branches that have answered with a wait.
        self.parked: set[str] = set()
        self._home = getcurrent()
        self._ready: deque[greenlet] = deque()
        self._starting: deque[tuple[greenlet, Record, Callable[[], bool]]] = deque()
        self._away: dict[Job, greenlet] = {}
        #: Until when, and whether news matters to it.
        self._resting: dict[greenlet, tuple[float | None, bool]] = {}
        self._named: list[Record] = []
        self._can_commit = self._has_waited = True
        self._quiet_since = time.monotonic()

    def close(self) -> None:
        if self.crew:
            self.crew.close(waiting=self._has_waited)

    def fail(self, error: BaseException) -> None:
        if self.error is None or _weight(error) > _weight(self.error):
            self.error = error
        try:
            self._journal.settle_doubt()  # Before the bodies in flight add their outcomes.
        except BaseException:
            self._can_commit = False
        self.rouse_all()

    def spawn(self, function: Callable[[], None]) -> None:
        self._ready.append(fibers.offshoot(function, self._home, copy_context()))

    def rouse(self, branch: greenlet) -> None:
        if self._resting.pop(branch, None):
            self._ready.append(branch)

    def rouse_all(self) -> None:
        self._ready.extend(self._resting)
        self._resting.clear()

    # For the branch whose turn it is

    def rest(self, until: float | None, *, for_news: bool) -> None:
        """It may return early."""
        self._resting[getcurrent()] = until, for_news
        self._give_way()

    def wait_to_start(self, record: Record, may_start: Callable[[], bool]) -> None:
        """Until a commit has named `record`, if it still may start. With no crew, for its turn."""
        self._starting.append((getcurrent(), record, may_start))
        self._give_way()

    def reserving(self, needs: Needs) -> AbstractContextManager[None]:
        return self.crew.reserving(needs) if self.crew else nullcontext()

    def wait_for(self, job: Job) -> None:
        assert self.crew
        with self.crew.reserving(job.needs):
            self.crew.send_off(job)
            self._away[job] = getcurrent()
            self._give_way()
        if self.error and not self._has_waited:
            raise self.error

    def take_news(self) -> None:
        """Cleared before anyone looks, so that news which comes later is not missed."""
        journal = self._journal
        while journal.execution.requests & Request.WAKE and self._can_commit:
            journal.answer(Request.WAKE)
            journal.commit()
            self.news += 1
            self.rouse_all()

    # Its own

    def _give_way(self) -> None:
        if getcurrent() is not self._home:
            self._home.switch()
            return
        while True:
            try:
                while not self._ready:
                    self._go_on()
            except BaseException as error:
                self._can_commit = False
                self.fail(error)
            else:
                if (branch := self._ready.popleft()) is self._home:
                    return
                branch.switch()

    def _go_on(self) -> None:
        self._collect(0)
        self._rouse_those_due()
        if self._ready:
            return
        if self._starting and len(self._away) < MOST_SIBLINGS:
            self._start()
            return
        if self._can_commit:
            self._commit(unless_idle=True)
        if not self._ready:
            self._wait()

    def _start(self) -> None:
        room = MOST_SIBLINGS - len(self._away) if self.crew else 1
        has_named = False
        for _ in range(min(room, len(self._starting))):
            branch, record, may_start = self._starting.popleft()
            self._ready.append(branch)
            if self.crew and self._can_commit and may_start():
                self._journal.launch(record)
                has_named = True
        if has_named:
            self._commit(unless_idle=False)

    def _commit(self, *, unless_idle: bool) -> None:
        journal = self._journal
        journal.flush() if unless_idle and journal.beside == self._named else journal.commit()
        self._named = [*journal.beside]
        self.take_news()

    def _wait(self) -> None:
        executor, runtime = self.executor, self.executor.runtime
        until = earliest(*(until for until, _ in self._resting.values()))
        if until is None and not any(for_news for _, for_news in self._resting.values()):
            self._collect(None)
            return
        if self._away:
            quiet = time.monotonic() - self._quiet_since
            pause = min(max(quiet / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            self._collect(pause if until is None else max(0, min(pause, until - runtime.now())))
        else:
            runtime.block(executor.execution, until, for_timer=False)
        if not self._ready and self._can_commit:
            self._journal.poll()
            self.take_news()
            # News for an element goes to its row, and not to its lane.
            self.news += executor.execution.id != self._journal.run_id
            self.rouse_all()

    def _collect(self, patience: float | None) -> None:
        try:
            while self.crew and self._away and (job := self.crew.returned(patience)):
                self._ready.append(self._away.pop(job))
                patience, self._quiet_since = 0, time.monotonic()
        except KeyboardInterrupt as interrupt:
            if isinstance(self.error, KeyboardInterrupt):  # Someone will not wait.
                self._ready.extend(self._away.values())
                self._away, self._has_waited = {}, False
            self.fail(interrupt)

    def _rouse_those_due(self) -> None:
        for branch, (until, _) in [*self._resting.items()]:
            if until is not None and until <= self.executor.runtime.now():
                self.rouse(branch)


def _weight(error: BaseException) -> int:
    """A request can be found again, and a failed read tried again. The rest must be told."""
    return 0 if isinstance(error, Asked | NoRoom) else 1 + passes_through(error, RUN)
