"""An atomic body or hook: one transaction with its record, repeated if the database undoes it."""

from collections.abc import Callable

from django_reactor.engine.bodies.raised import Raised
from django_reactor.engine.executor import Executor, passes_through
from django_reactor.errors import ReactorError
from django_reactor.storage.db import database, transient
from django_reactor.storage.journal.sender import Seal
from django_reactor.storage.sessions.spanning import Span

#: After this many, a body that loses its connection every time is taken to be the cause.
MAX_LOST_CONNECTIONS = 5
_MAX_CONFLICTS = 40


class AtomicCall:
    def __init__(
        self,
        executor: Executor,
        action: str,
        call: Callable[[], object],
        write: Callable[[object, bool], None],
    ) -> None:
        """`write` puts what `call` answered in the journal. It is told if no callback follows."""
        self._executor, self._action, self._call, self._write = executor, action, call, write
        self._calls = 0
        self._answer: object = None
        #: Where its writes were, once a database other than the journal's has committed some.
        self._spread: list[str] = []

    def commit(self) -> None:
        try:
            self._executor.journal.enclose(self._work)
        finally:
            self._executor.runtime.sessions.tidy()

    def _work(self, seal: Seal) -> None:
        executor, own = self._executor, database.connection()
        if self._spread:
            self._record_again(seal)
            return
        with Span(executor.runtime.sessions, own) as span:
            self._perform(span)
            seal(span.chose_a_level)
        if set(span.written) - {own.alias}:
            self._spread = span.written

    def _perform(self, span: Span) -> None:
        executor, own = self._executor, database.connection()
        had, self._calls = own.connection, self._calls + 1
        try:
            self._answer = self._call()
            self._write(self._answer, not span.host_callbacks(executor.host))
            span.check()
        except BaseException as error:
            lost = database.lost_connection(own, error, had)
            may_pass = lost or transient.is_conflict(error)
            if passes_through(error, self._action) or (
                may_pass and self._calls < (MAX_LOST_CONNECTIONS if lost else _MAX_CONFLICTS)
            ):
                raise
            raise Raised(error) from None

    def _record_again(self, seal: Seal) -> None:
        """The journal's commit failed after the others', and calling it again would write twice."""
        if (alias := database.connection().alias) in self._spread:
            lost = f"Its writes to {alias!r} were lost after those to another database committed."
            raise Raised(ReactorError(lost), final=True)
        self._write(self._answer, False)
        seal(False)
