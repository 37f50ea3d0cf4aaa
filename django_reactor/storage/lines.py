"""The line at one key: who is served, who waits, and whose turn is next.

Call whatever writes with the key locked.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor.definition import paths
from django_reactor.storage import database, lookups, requests, tables
from django_reactor.storage.lookups import Rows

if TYPE_CHECKING:
    from django_reactor.models import Hold

WAITING, HELD, SPENT, REFUSED = "waiting", "held", "spent", "refused"


@dataclass(frozen=True, slots=True)
class Holder:
    """A step or a reactor within a run."""

    run_id: UUID
    element_id: int | None
    path: str

    def holds(self) -> "Rows[Hold]":
        return rows(execution_id=self.run_id, element_id=self.element_id, path=self.path)


@dataclass(frozen=True, slots=True)
class Claim:
    kind: str
    key: str
    digest: UUID
    capacity: int = 1
    strict: bool = False
    keep_until: float | None = None


def describe(hold: "Hold") -> str:
    """What a waiting hold waits for, with who has it."""
    holders = rows(digest=hold.digest, state=HELD).values("execution_id", limit=3)
    held_by = ", ".join(f"run {run_id}" for (run_id,) in holders)
    return f"the {hold}, held by {held_by}" if held_by else f"the {hold}"


def lapsed_holders(hold: "Hold") -> list[UUID]:
    holders = tables.Hold.objects.filter(digest=hold.digest, state=HELD)
    lapsed = holders.filter(execution__lease_until__lt=database.Now())
    return list(lapsed.values_list("execution_id", flat=True))


def join(holder: Holder, claim: Claim) -> "Hold":
    ahead = _served(claim.digest)
    if SPENT in ahead:
        state = REFUSED
    elif len(ahead) < claim.capacity and not (ahead and _first_waiter(claim.digest)):
        state = HELD
    else:
        state = WAITING
    hold = tables.Hold(
        execution_id=holder.run_id,
        element_id=holder.element_id,
        path=holder.path,
        state=state,
        **{name: getattr(claim, name) for name in Claim.__slots__},
    )
    lookups.insert(hold)
    return hold


def inherit(holder: Holder, waiting: "Hold") -> bool:
    """Take over the run's own hold from a place that it has left, as after a deploy moved a limit.

    That place would never release it, so the run would wait for itself.
    """
    if waiting.state != WAITING:
        return False
    for held in rows(digest=waiting.digest, state=HELD).objects():
        is_own = held.execution_id == holder.run_id
        if is_own and not paths.in_different_elements(held.path, holder.path):
            holder.holds().filter(digest=waiting.digest).delete()
            rows(id=held.id).update(element_id=holder.element_id, path=holder.path)
            return True
    return False


def advance(digests: set[UUID], broken: Container[UUID] = ()) -> None:
    """Answer the waiters of these keys, and drop the rows of keys that nobody uses."""
    answered: list[Hold] = []
    unwanted = []
    for digest in digests:
        if not rows(digest=digest, state=(HELD, WAITING)).exists():
            unwanted.append(digest)
            continue
        if (waiter := _first_waiter(digest)) is None:
            continue
        ahead = _served(digest)
        if digest in broken or SPENT in ahead:
            waiters = rows(digest=digest, state=WAITING)
            answered += waiters.objects()
            waiters.update(state=REFUSED)
            continue
        while waiter and len(ahead) < waiter.capacity:
            rows(id=waiter.id).update(state=HELD)
            answered.append(waiter)
            ahead.append(HELD)
            waiter = _first_waiter(digest)
    if unwanted:
        Rows(tables.HoldKey).filter(digest=(*unwanted,)).delete()
    for hold in sorted(answered, key=lambda hold: hold.execution_id):
        requests.wake(hold.execution_id, hold.element_id)


def _served(digest: UUID) -> list[str]:
    """The state of each hold that has had its turn and keeps others out."""
    return [state for (state,) in rows(digest=digest, state=(HELD, SPENT)).values("state")]


def _first_waiter(digest: UUID) -> "Hold | None":
    return rows(digest=digest, state=WAITING).first(order_by="id")


def rows(**columns: object) -> "Rows[Hold]":
    return Rows(tables.Hold).filter(**columns)
