"""An executor's writes. They gather until the next body is about to start, then commit as one."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from django_reactor.state.record import Record
from django_reactor.statuses import StepStatus
from django_reactor.storage.db import tables
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.journal import commits
from django_reactor.storage.journal.batch import Batch
from django_reactor.storage.journal.free_keys import Holdings
from django_reactor.storage.journal.sender import Courier, Sender

if TYPE_CHECKING:
    from django_reactor.models import Execution


class Journal(Sender):
    def __init__(self, execution: "Execution", courier: Courier) -> None:
        super().__init__(execution, courier)
        #: What it knows of its run's holds without reading them.
        self.holdings = Holdings(execution)

    @property
    def flight(self) -> Record | None:
        return self._batch.flight

    @flight.setter
    def flight(self, record: Record | None) -> None:
        self._batch.flight = record
        if record and record.arguments:
            self._note_references(record.arguments)

    @property
    def flights(self) -> list[Record]:
        return [self.flight] if self.flight else [*self.beside]

    @property
    def may_foretell(self) -> bool:
        return not self._batch.records_only

    def foretell(self, record: Record | None) -> None:
        self._batch.foretold = record

    def begin(self, record: Record) -> None:
        """Commit what is waiting and name `record` as in flight, unless that has just been done."""
        foretold, self.foretold, self.flight = self.foretold, None, record
        if foretold and not self._is_behind and foretold.stands_for(record):
            record.started_at = foretold.started_at
        else:
            self.commit()

    def launch(self, flight: Record) -> None:
        self.beside.append(flight)
        self._note_references(flight.arguments)

    def withdraw(self, flight: Record) -> None:
        self.beside[:] = [other for other in self.beside if other is not flight]

    def draft(self, courier: Courier) -> "Journal":
        """For one attempt on another thread. It commits nothing but an atomic step's record."""
        draft = copy(self)
        draft._courier, draft._writer = courier, commits.Writer(self.execution)
        draft._batch, draft._in_doubt, draft.beside, draft._is_a_draft = Batch(), None, [], True
        return draft

    def adopt(self, draft: "Journal") -> None:
        """Have the next commit hold what was written there."""
        theirs = draft._batch
        if theirs.deferred:
            self.defer(theirs.deferred)
        self._batch.columns |= theirs.columns
        self._batch.expected += theirs.expected
        for record in theirs.records:
            self.record(record)

    def set(self, **columns: Any) -> None:
        """Change the executor's own row, at once in memory and with the next commit for good."""
        self._batch.columns |= columns
        self.execution.__dict__.update(columns)

    def answer(self, requests: int) -> None:
        """Clear these requests with the next commit."""
        self._batch.answered |= int(requests)
        self.execution.requests &= ~int(requests)

    def record(self, record: Record) -> None:
        self._batch.records.append(record)
        self._batch.flight = None
        self._note_references(record.stored_text)
        if self.execution.crashes and record.status != StepStatus.INTERRUPTED:
            self.set(crashes=0)
        if self.beside:
            self.withdraw(record)

    def change_element(self, element_id: int, **columns: Any) -> None:
        elements = self._batch.elements
        elements[element_id] = {**elements.get(element_id, {}), **columns}
        # Its item and its value are stored elsewhere first. A validator's failure is not.
        if "failure" in columns:
            self._note_references(columns["failure"])

    def expect(self, changes: Sequence[expectations.Expected]) -> None:
        """Say with the next commit which correlation ids the run is going to ask for."""
        self._batch.expected += (*changes,)

    def expect_nothing(self) -> None:
        """For the work of the commit that ends the run."""
        self._batch.expected = ()
        expectations.drop_all(self.run_id)

    def mark(self, flag: Literal["rollback_failed", "has_holds", "has_side_rows"]) -> None:
        """Set a flag on the run's row, also from one of its lanes."""
        if getattr(self.execution, flag):
            return
        if self.execution.id != self.run_id:
            self.defer(
                partial(Rows(tables.Execution).filter(id=self.run_id).update, **{flag: True})
            )
        self.set(**{flag: True})

    def defer(self, change: Callable[[], object]) -> None:
        """Make a change to other tables in the same transaction as the next commit."""
        self._clear_the_way()
        self._batch.deferred = change

    def _note_references(self, text: str) -> None:
        if news := self.noted.news_in(text):
            self._batch.referred_to |= news
