"""The line at one key: who is served, who waits, and whose turn is next.

Call whatever writes with the key locked.
"""

from collections.abc import Container, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Subquery

from django_reactor.definition import paths
from django_reactor.definition.limits import Lock
from django_reactor.state.holders import Demand, Holder
from django_reactor.statuses import Status
from django_reactor.storage.db import database, digests, lookups, sql, tables
from django_reactor.storage.db.database import connection
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.limits import strands
from django_reactor.storage.maps import maps
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Hold

WAITING, HELD, SPENT, REFUSED = "waiting", "held", "spent", "refused"
#: A run with one of these statuses looks at its lines again when it is woken.
LOOKING = (Status.RUNNING, Status.WAITING, Status.ROLLING_BACK)
_GLANCE = 4


def describe(hold: "Hold") -> str:
    """What a waiting hold waits for, with who has it."""
    holders = rows(digest=hold.digest, state=HELD).values("execution_id", limit=3)
    held_by = ", ".join(f"run {run_id}" for (run_id,) in holders)
    return f"the {hold}, held by {held_by}" if held_by else f"the {hold}"


def lapsed_holders(hold: "Hold") -> list[UUID]:
    holders = tables.Hold.objects.filter(digest=hold.digest, state=HELD)
    lapsed = holders.filter(execution__lease_until__lt=database.Now())
    return list(lapsed.values_list("execution_id", flat=True))


def join(holder: Holder, demand: Demand) -> "Hold":
    ahead = _served(demand.digest)
    if SPENT in ahead:
        state = REFUSED
    elif len(ahead) < demand.capacity and not (ahead and first_waiter(demand.digest)):
        state = HELD
    else:
        state = WAITING
    hold = tables.Hold(
        execution_id=holder.run_id,
        element_id=holder.element_id,
        path=holder.path,
        state=state,
        **{name: getattr(demand, name) for name in Demand.__slots__},
    )
    lookups.insert(hold)
    return hold


def inherit(holder: Holder, waiting: "Hold") -> bool:
    """Take over the run's own place from where it has left it, as after a deploy moved a limit.

    That place would never release it, so the run would wait for itself. Says whether it now holds.
    """
    if waiting.state != WAITING:
        return False
    own = [
        held
        for held in rows(digest=waiting.digest, state=HELD).objects()
        if held.execution_id == holder.run_id and not strands.is_beside(holder, held.path)
    ][:1]
    if own or waiting.id is None:  # Looked for once, as it joins.
        in_line = strands.holds(holder, WAITING, inner=False)
        in_line = [x for x in in_line if x.digest == waiting.digest]
        alike = (
            x for x in in_line if x.path == holder.path or not strands.is_beside(holder, x.path)
        )
        own += sorted(alike, key=attrgetter("id"))
    if len(own) < 2:
        return False
    best, *others = own
    if best.state == HELD and (borrower := _borrower_beside(holder, best)):
        # It is in the middle of its work, so the lock that it borrowed becomes its own.
        rows(id=best.id).update(element_id=borrower.element_id, path=borrower.path)
        return False
    if best.state == HELD and (loan := _loan(holder, Holder.of(best), best.digest)):
        # And here the reverse: an element's own lock becomes one that it has borrowed.
        lock_keys([loan])
        join(Holder.of(best), Demand(Lock.kind, best.key, loan))
    for hold in others:
        rows(id=hold.id).delete()
    moved = {"element_id": holder.element_id, "path": holder.path, "capacity": waiting.capacity}
    rows(id=best.id).update(**moved)
    advance({waiting.digest})
    for element_id in {hold.element_id for hold in own} - {holder.element_id, None}:
        requests.wake(holder.run_id, element_id)
    return rows(id=best.id, state=HELD).exists()


def stand_in(digest: UUID, map_id: UUID) -> UUID:
    """The key that the elements of a fan-out take in turn, for one that their parent holds."""
    return digests.digest(digest, map_id)


def _loan(lender: Holder, borrower: Holder, digest: UUID) -> UUID | None:
    if lender.is_reactor and borrower.path.startswith(lender.path):
        for path, _ in paths.maps_around(borrower.path)[len(paths.maps_around(lender.path)) :]:
            if (map_ := maps.get(lender.run_id, path)).fan_out:
                return stand_in(digest, map_.id)
    return None


def _borrower_beside(holder: Holder, lent: "Hold") -> "Hold | None":
    loan = _loan(Holder.of(lent), holder, lent.digest)
    borrower = rows(digest=loan, state=HELD).first() if loan else None
    return (
        borrower if borrower and paths.in_different_elements(borrower.path, holder.path) else None
    )


def revise(holder: Holder, digest: UUID, demand: Demand | None, *, has_begun: bool) -> None:
    """Bring a place up to date with a deploy. Without a `demand`, its holder no longer wants it."""
    row = rows_of(holder).filter(digest=digest)
    if (hold := row.first()) is None:
        advance(set() if demand else {digest})
        return
    if demand is None:
        row.delete()
    else:
        is_surplus = hold.state == HELD and len(_served(digest)) > demand.capacity
        state = WAITING if is_surplus and not has_begun else hold.state
        row.update(capacity=demand.capacity, state=state)
    advance({digest})
    # Those behind it that the same code put there are out of date too. Each wakes the next.
    reactor = tables.Execution.objects.filter(id=hold.execution_id).values("reactor")[:1]
    alike = tables.Hold.objects.filter(
        digest=digest,
        state=WAITING,
        id__gt=hold.id,
        path__regex=paths.in_any_element(hold.path),
        execution__reactor=Subquery(reactor),
        execution__status__in=LOOKING,
    )
    if following := alike.order_by("id").first():
        requests.wake(following.execution_id, following.element_id)


def as_it_was(hold: "Hold") -> "Rows[Hold]":
    """Not if another place of its run has taken it over since it was read."""
    return rows(id=hold.id, path=hold.path)


def leave(waiter: "Hold") -> None:
    rows(id=waiter.id).delete()


def advance(keys: set[UUID], broken: Container[UUID] = ()) -> None:
    """Answer the waiters of these keys, and drop the rows of keys that nobody uses."""
    answered: list[Hold] = []
    unwanted = []
    for digest in keys:
        ahead, waiters = _front(digest)
        if not waiters and HELD not in ahead:
            unwanted.append(digest)
        elif waiters and (digest in broken or SPENT in ahead):
            refused = rows(digest=digest, state=WAITING)
            answered += refused.objects()
            refused.update(state=REFUSED)
        else:
            while waiters and len(ahead) < waiters[0].capacity:
                answered.append(waiters.pop(0))
                rows(id=answered[-1].id).update(state=HELD)
                ahead.append(HELD)
                waiters = waiters or _front(digest)[1]
    if unwanted:
        Rows(tables.HoldKey).filter(digest=(*unwanted,)).delete()
    for hold in sorted(answered, key=lambda hold: hold.execution_id):
        requests.wake(hold.execution_id, hold.element_id)


def _front(digest: UUID) -> "tuple[list[str], list[Hold]]":
    """What `_served` gives, and the first few waiters. Mostly in one read, as those sort last."""
    seen = rows(digest=digest).objects(order_by="state id", limit=_GLANCE)
    waiters = [hold for hold in seen if hold.state == WAITING]
    if waiters or len(seen) < _GLANCE:
        return [hold.state for hold in seen if hold.state in (HELD, SPENT)], waiters
    return _served(digest), rows(digest=digest, state=WAITING).objects(order_by="id", limit=_GLANCE)


def _served(digest: UUID) -> list[str]:
    """The state of each hold that has had its turn and keeps others out."""
    return [state for (state,) in rows(digest=digest, state=(HELD, SPENT)).values("state")]


def first_waiter(digest: UUID) -> "Hold | None":
    return rows(digest=digest, state=WAITING).first(order_by="id")


def rows(**columns: object) -> "Rows[Hold]":
    return Rows(tables.Hold).filter(**columns)


def rows_of(holder: Holder) -> "Rows[Hold]":
    return rows(execution_id=holder.run_id, element_id=holder.element_id, path=holder.path)


def lock_keys(digests: Sequence[UUID]) -> None:
    """An upsert locks a row whether or not it existed, even if a release is just deleting it."""
    is_mysql = connection().vendor == "mysql"
    conflict = "DUPLICATE KEY UPDATE" if is_mysql else "CONFLICT (digest) DO UPDATE SET"
    sql.write(
        "INSERT INTO django_reactor_holdkey (digest, touched) "
        f"VALUES {', '.join(['(%s, TRUE)'] * len(digests))} ON {conflict} touched = TRUE",
        digests,
    )
