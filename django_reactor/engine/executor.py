"""What runs and lanes share: walk, settle, and cope with whatever ends a walk early."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from django_reactor import codec, events
from django_reactor.codec import failures
from django_reactor.definition.outcomes import Failure, ends_process
from django_reactor.engine.moments import earliest
from django_reactor.engine.runtime import Needs, NoRoom, Runtime
from django_reactor.errors import CodeMismatch
from django_reactor.state.answers import OVERDUE, Answer, Wait
from django_reactor.state.history import RUN
from django_reactor.state.record import Record
from django_reactor.statuses import Request, Status
from django_reactor.storage.db import database
from django_reactor.storage.db.sql import FromNow
from django_reactor.storage.journal.journal import Journal, KeyTaken, LeaseLost, Unreachable, Unwind
from django_reactor.storage.queueing import announcements
from django_reactor.storage.rescue import rescue
from django_reactor.surroundings import Surroundings

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold

T = TypeVar("T")
logger = logging.getLogger("django_reactor")

#: The requests that stop a hook from starting. A halt lets an element finish rolling back.
_STOP_HOOKS = int(Request.UNDO | Request.ABORT | Request.BLOCK | Request.ABANDON)
_STOP_BODIES = _STOP_HOOKS | int(Request.HALT)
_DRAIN = int(Request.DRAIN)
#: With the connection intact, a database error may be a user's bad query, so retries are few.
_MAX_HICCUPS = 3


class Asked(Unwind):
    """A request has come, or this process is stopping. The next walk deals with it."""


class Executor(ABC):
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
        self._stranded_at: float | None = None

    @abstractmethod
    def walk(self) -> Answer:
        """Act on requests, read the journal, and go as far as it can. May be called again."""

    @abstractmethod
    def settle(self, answer: Answer) -> bool:
        """Park or finish, and give up the lease. False means that a request came first."""

    def execute(self) -> None:
        """Until the execution ends or parks."""
        self.runtime.set_up()
        try:
            if self.runtime.has_a_context:
                self.surroundings.activate()
                self._execute()
            else:
                self.surroundings.apart(self._execute)
        finally:
            self.runtime.clean_up()

    # For nodes

    def host(self, function: Callable[[], T], only_of: Iterable[object] | None = None) -> T:
        """Call the user's code: in the run's surroundings, and so that it leaves nothing behind.

        With `only_of`, it has no such code but what reading or storing those values runs.
        """
        of = None if self.surroundings.trees else only_of
        return self.runtime.as_guest(partial(self.surround, function), of)

    def surround(self, function: Callable[[], T]) -> T:
        """The same within `perform`, which has chosen the place."""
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

    def foresee(self, ending: Answer, path: str) -> None:  # noqa: B027
        """The step at `path` has ended the walk, which still waits for bodies beside it."""

    def heed(self, action: str) -> None:
        stops = _STOP_BODIES | _DRAIN * self.between_elements if action == RUN else _STOP_HOOKS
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

    # Its own

    def _execute(self) -> None:
        with self.journal, codec.noting_secrets():
            events.execution_began(self.execution)
            try:
                while not self._walk_and_settle():
                    self._stranded_at = None
            except LeaseLost:
                logger.warning("Run %s was taken over, so this process stops.", self.journal.run_id)
            except KeyTaken:
                raise
            except Unreachable as unreachable:
                raise unreachable.__cause__ or unreachable from None
            except BaseException as error:
                self._give_up(error)
                raise
            finally:
                events.execution_ended(self.execution)

    def _walk_and_settle(self) -> bool:
        try:
            answer = self.runtime.stop() if self.runtime.stopping else self._try_to_walk()
            with announcements.handing_on():
                return self.settle(answer)
        except (Asked, NoRoom):
            return False
        except database.TRANSIENT:
            if database.connection().in_atomic_block:
                raise
            # A read met a lost connection. Committing reconnects, and the next walk reads again.
            self.journal.commit()
            return False

    def _try_to_walk(self) -> Answer:
        """For lack of code, leave it to workers that have it, and block it if none has come."""
        try:
            return self.walk()
        except CodeMismatch as error:
            flights = self.journal.flights
            for flight in flights:
                self.journal.record(flight.cut_off(failures.dumps(self._failure_of(error))))
            now = self.runtime.now()
            since = self.execution.stranded_at or now
            # If a body found out, each worker that tried would start that body again.
            if flights or max(now - since, 0) >= self.runtime.deploy_grace():
                return Wait(f"{error} Then call recover().", Status.BLOCKED)
            self._stranded_at = since
            pause = min(max((now - since) / 10, 0.2), 5)
            return Wait(f"a worker with the right code. {error}", Status.QUEUED, until=now + pause)

    def _parked(self, wait: Wait) -> dict[str, object]:
        """The columns of an execution that waits."""
        due = None if wait.until is None else FromNow(max(0, wait.until - self.runtime.now()))
        if wait.queued_since:
            due = FromNow(min(0, wait.queued_since - self.runtime.now()))
        return {"due_at": due, "waiting_for": wait.reason, "stranded_at": self._stranded_at}

    def _give_up(self, error: BaseException) -> None:
        """The process is ending. Record that, if it still can, and run no rollback."""
        journal = self.journal
        journal.patience = 0
        try:
            journal.settle_doubt()
            if self.execution.token:
                journal.commit()
                self.runtime.aside(partial(rescue.resign, self.execution, self._failure_of(error)))
        except (Exception, LeaseLost, Unreachable, KeyTaken):
            logger.warning(
                "Run %s was cut off, and is taken over when its lease lapses.", journal.run_id
            )

    def _failure_of(self, error: BaseException) -> Failure:
        execution, flights = self.execution, self.journal.flights
        failure = failures.capture(error, events.secrets_of(execution))
        return failures.placed(failure, execution.reactor, flights[0].path if flights else "")


def passes_through(error: BaseException, action: str) -> bool:
    # Code that is missing must not roll a run back, since another deploy may have it.
    is_missing_code = isinstance(error, CodeMismatch) and action == RUN
    return is_missing_code or isinstance(error, Unwind) or ends_process(error)
