"""What runs and lanes share: walk, settle, and cope with whatever ends a walk early."""

import logging
from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING

from django_reactor import codec, events
from django_reactor.codec import failures
from django_reactor.definition.outcomes import Failure
from django_reactor.engine.executor import Asked, Executor
from django_reactor.engine.runtime import NoRoom
from django_reactor.errors import CodeMismatch
from django_reactor.state.answers import Answer, Wait
from django_reactor.statuses import Status
from django_reactor.storage.db import database
from django_reactor.storage.db.sql import FromNow
from django_reactor.storage.journal.unwinding import KeyTaken, LeaseLost, Unreachable
from django_reactor.storage.queueing import announcements
from django_reactor.storage.rescue import rescue

if TYPE_CHECKING:
    pass


logger = logging.getLogger("django_reactor")


class LeaseHolder(Executor, ABC):
    #: Since when no worker has had the code for it.
    _stranded_at: float | None = None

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
