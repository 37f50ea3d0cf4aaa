"""The executor as one member of a group sees it: with a deadline and a flight of its own."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from django_reactor.definition import paths
from django_reactor.engine.executor import Asked, Executor, passes_through
from django_reactor.engine.moments import earliest
from django_reactor.engine.parallel.crews import Job
from django_reactor.engine.parallel.turns import Turns
from django_reactor.engine.runtime import Needs, NoRoom, Runtime
from django_reactor.state.answers import Answer, Wait
from django_reactor.state.history import RUN
from django_reactor.state.record import Record
from django_reactor.storage.limits import grants

if TYPE_CHECKING:
    from django_reactor.models import Hold

T = TypeVar("T")


class Siblings(Protocol):
    turns: Turns

    @property
    def is_called_off(self) -> bool: ...

    def end_with(self, answer: Answer, path: str) -> None:
        """This has come of `path`, and is on its way up."""


class Branch(Executor):
    def __init__(self, parent: Executor, siblings: Siblings) -> None:
        self.siblings, self._turns = siblings, siblings.turns
        root = self._root = siblings.turns.executor
        self.execution, self.surroundings = root.execution, root.surroundings
        #: Those of the root, except while its body is in flight on another thread.
        self.runtime, self.journal = root.runtime, root.journal
        self.deadline, self.outer_deadline = parent.deadline, parent.outer_deadline
        self.watchers = []
        self._flight: Record | None = None

    @property
    def is_called_off(self) -> bool:  # type: ignore[override]
        return self.siblings.is_called_off

    def is_in_flight(self, record: Record) -> bool:
        return self._flight is record

    def must_propagate(self, error: BaseException, action: str) -> bool:
        return self._root.must_propagate(error, action)

    def heed(self, action: str) -> None:
        if not self._may_start(action):
            raise Asked
        self._root.heed(action)

    def reserving(self, needs: Needs) -> AbstractContextManager[None]:
        return self._turns.reserving(needs)

    def begin(self, record: Record) -> None:
        self.heed(record.action)
        self._turns.wait_to_start(record, partial(self._may_start, record.action))
        try:
            self.heed(record.action)
        except Asked:
            self.journal.withdraw(record)
            raise
        self._root.has_begun() if self._turns.crew else self._root.begin(record)
        self._flight = record

    def perform(self, attempt: Callable[[], T], needs: Needs) -> T:
        record = self._flight
        assert record
        try:
            if not self._turns.crew:
                return self._root.perform(attempt, needs)
            result = self._perform_elsewhere(attempt, needs, record.path)
        except BaseException as error:
            # Otherwise it stays named, and is recorded as cut off.
            if isinstance(error, NoRoom) or not passes_through(error, record.action):
                self._root.journal.withdraw(record)
            raise
        finally:
            self._flight = None
        self.journal.withdraw(record)
        return result

    def wait(self, wait: Wait, action: str = RUN, *, for_timer: bool = False) -> Wait | None:
        if self.runtime.parks or (action == RUN and self.overdue()):
            return wait
        if not self.execution.waiting_for:
            self.journal.set(waiting_for=wait.reason)
        turns, news = self._turns, self._turns.news
        self.heed(action)
        turns.rest(earliest(wait.until, self.deadline if action == RUN else None), for_news=True)
        self.heed(action)
        turns.take_news()
        # `wake()` may have moved its timer, which its group then reads again.
        return replace(wait, until=self.runtime.now()) if for_timer and turns.news != news else None

    def is_kept_by_a_sibling(self, obstacle: "Hold") -> bool:
        if self.runtime.parks or not (parked := self._turns.parked):
            return False
        holders = grants.rows(digest=obstacle.digest, state=grants.HELD)
        are_parked = [
            run_id == self.journal.run_id
            and any(paths.is_within(path.partition(":")[0], branch) for branch in parked)
            for run_id, path in holders.values("execution_id", "path")
        ]
        return bool(are_parked) and all(are_parked)

    def _may_start(self, action: str) -> bool:
        """An element whose map tolerates its failure may finish rolling back, as under a halt."""
        error = self._turns.error
        return not self.is_called_off or (action != RUN and isinstance(error, Asked | None))

    def _perform_elsewhere(self, attempt: Callable[[], T], needs: Needs, path: str) -> T:
        root, results = self._root, list[T]()

        def make(runtime: Runtime) -> None:
            self.runtime, self.journal = runtime, root.journal.draft(runtime)
            results.append(runtime.perform(attempt, needs))

        self._turns.wait_for(job := Job(path, needs, make))
        draft, self.runtime, self.journal = self.journal, root.runtime, root.journal
        if draft is not root.journal:
            root.journal.adopt(draft)
        if job.error:
            raise job.error
        return results[0]
