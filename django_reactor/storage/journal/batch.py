"""What waits for an executor's next commit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from uuid import UUID

from django_reactor.state.record import Record
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.journal import commits, references
from django_reactor.storage.journal.free_keys import Swap


@dataclass(slots=True)
class Batch(commits.Commit):
    #: The attempt or hook that the commit names as in flight.
    flight: Record | None = None
    #: With none in flight, the one that is expected to start next.
    foretold: Record | None = None
    #: A change to other tables, made in the same transaction.
    deferred: Callable[[], object] | None = None
    #: The runs and maps that its values refer to, unless they are noted already.
    referred_to: frozenset[UUID] = references.NONE
    expected: tuple[expectations.Expected, ...] = ()
    records_only: bool = False

    @property
    def touches_other_tables(self) -> bool:
        return bool(self.deferred or self.referred_to or self.expected)

    def copy(self) -> "Batch":
        return replace(
            self,
            columns={**self.columns},
            records=[*self.records],
            elements={**self.elements},
        )


@dataclass(frozen=True, slots=True)
class Shortcut:
    """A change to holds that, at keys that others leave alone, fits in one statement."""

    in_full: Callable[[], object]
    swap: Swap

    def __call__(self) -> object:
        return self.in_full()
