"""What a node may ask of its executor: to call a user's code, to begin, and to wait."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from django_reactor.definition.outcomes import ends_process
from django_reactor.engine.moments import earliest
from django_reactor.engine.runtime import Needs, NoRoom, Runtime
from django_reactor.errors import CodeMismatch
from django_reactor.state.answers import OVERDUE, Answer, Wait
from django_reactor.state.history import RUN
from django_reactor.state.record import Record
from django_reactor.statuses import STOPS, Request
from django_reactor.storage.db import database
from django_reactor.storage.journal.journal import Journal
from django_reactor.storage.journal.unwinding import Unwind
from django_reactor.surroundings import Surroundings

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold

T = TypeVar("T")

#: The requests that stop a hook from starting. A halt lets an element finish rolling back.
_STOP_HOOKS = STOPS & ~int(Request.HALT)
_DRAIN = int(Request.DRAIN)
#: With the connection intact, a database error may be a user's bad query, so retries are few.
_MAX_HICCUPS = 3


class Asked(Unwind):
    """A request has come, or this process is stopping. The next walk deals with it."""


class Executor:
    """A run's and a lane's are in `executors`. A parallel branch has its own view of those."""

    #: Whether it walks a branch that is to start nothing more.
    is_called_off = False

    def __init__(self, execution: "Execution", runtime: Runtime, surroundings: str | None) -> None:
        self.execution, self.runtime = execution, runtime
        self.journal = Journal(execution, runtime)
        self.surroundings = Surroundings(surroundings)
        #: True until a lane's element has started a body: draining stops only such elements.
        self.between_elements = False
        #: The earliest deadline of the place where the walk is.
        self.deadline: float | None = None
        #: That of the fan-out around a lane. Only its run fails at it.
        self.outer_deadline: float | None = None
        #: The last is told of each record, and what it adds is committed with that record.
        self.watchers: list[Callable[[Record], None]] = []
        self._hiccups = 0

    def host(self, function: Callable[[], T], only_of: Iterable[object] | None = None) -> T:
        """Call the user's code: in the run's surroundings, and so that it leaves nothing behind.

        With `only_of`, it has no such code but what reading or storing those values runs.
        """
        of = None if self.surroundings.trees else only_of
        return self.runtime.as_guest(partial(self.surround, function), of)

    def convert(self, function: Callable[[], T], only_of: Iterable[object] | None) -> T:
        """A cheaper `host`, for reading or storing values, which needs only the propagators."""
        if self.surroundings.trees:
            return self.host(function)
        return self.runtime.as_guest(function, only_of)

    def surround(self, function: Callable[[], T]) -> T:
        """`host` within `perform`, which has chosen the place."""
        sessions = self.runtime.sessions
        if sessions.has_a_context:
            return sessions.lent_to(function)
        return copy_context().run(self.surroundings.restored, partial(sessions.lent_to, function))

    def perform(self, attempt: Callable[[], T], needs: Needs) -> T:
        """Make the attempt that `begin` has named."""
        try:
            return self.runtime.perform(attempt, needs)
        except NoRoom:
            self.journal.flight = None
            raise

    def begin(self, record: Record) -> None:
        """Commit the outcomes so far, naming `record` as what starts next, unless asked to stop."""
        journal = self.journal
        self.heed(record.action)
        journal.begin(record)
        try:
            self.heed(record.action)
        except Asked:
            journal.flight = None
            raise
        self.has_begun()

    def has_begun(self) -> None:
        self.between_elements, self._hiccups = False, 0

    def is_in_flight(self, record: Record) -> bool:
        return self.journal.flight is record

    def reserving(self, needs: Needs) -> AbstractContextManager[None]:
        """Within this, `perform` has no need to wait."""
        return self.runtime.reserving(needs)

    def foresee(self, ending: Answer, path: str) -> None:
        """The step at `path` has ended the walk, which still waits for bodies beside it."""

    def heed(self, action: str) -> None:
        stops = STOPS | _DRAIN * self.between_elements if action == RUN else _STOP_HOOKS
        if self.execution.requests & stops or self.runtime.stopping:
            raise Asked

    def checkpoint(self) -> None:
        """A step boundary before something that is not a body."""
        self.journal.commit()
        self.heed(RUN)

    def wait(self, wait: Wait, action: str = RUN, *, for_timer: bool = False) -> Wait | None:
        """`wait` to park with, or else None when it is time to look again."""
        if self.runtime.parks or (action == RUN and self.overdue()):
            return wait
        if self.execution.waiting_for != wait.reason:
            self.journal.set(waiting_for=wait.reason)
        self.journal.flush()
        self.heed(action)
        until = earliest(wait.until, self.deadline) if action == RUN else wait.until
        self.runtime.block(self.execution, until, for_timer=for_timer)
        self.journal.poll()
        self.heed(action)
        return None

    def is_kept_by_a_sibling(self, obstacle: "Hold") -> bool:
        """Whether a caller would wait in vain, for a branch that goes on only once it has left."""
        return False

    def overdue(self) -> Wait | None:
        """What to answer instead of starting anything. Whoever has the deadline then fails."""
        if self.deadline is None or self.runtime.now() < self.deadline:
            return None
        return OVERDUE

    def sleep(self, reason: str, until: float) -> Wait | None:
        """A wait that holds up no caller. None once it is over, and this is a worker."""
        if self.runtime.now() < until:
            return Wait(reason, until=until)
        return self.runtime.hand_over()

    def done_waiting(self) -> None:
        if self.execution.waiting_for:
            self.journal.set(waiting_for="")

    def must_propagate(self, error: BaseException, action: str) -> bool:
        """Whether an error from outside a body is something other than the step's failure."""
        if isinstance(error, database.TRANSIENT) and not database.connection().in_atomic_block:
            self._hiccups += 1
            return self._hiccups <= _MAX_HICCUPS or database.is_broken(database.connection())
        return passes_through(error, action)


def passes_through(error: BaseException, action: str) -> bool:
    # Code that is missing must not roll a run back, since another deploy may have it.
    is_missing_code = isinstance(error, CodeMismatch) and action == RUN
    return is_missing_code or isinstance(error, Unwind) or ends_process(error)
