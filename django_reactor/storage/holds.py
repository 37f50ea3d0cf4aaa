"""Locks, semaphores, periods and ordered locks: one line of rows for each key.

Call whatever writes inside a write transaction.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from uuid import UUID

from django.db.models import Q

from django_reactor.definition import paths
from django_reactor.definition.limits import Lock, OrderedLock, Period, Semaphore
from django_reactor.storage import database, lookups, requests, statements, tables
from django_reactor.storage.lookups import Rows

if TYPE_CHECKING:
    from django_reactor.models import Hold

WAITING, HELD, SPENT, REFUSED = "waiting", "held", "spent", "refused"
#: Claims are taken in this order, then by key, so that the limits of two steps cannot deadlock.
TAKING_ORDER = (OrderedLock.kind, Period.kind, Lock.kind, Semaphore.kind)
#: These are given up while a run rests, and taken again by hooks.
MUTEXES = (Lock.kind, Semaphore.kind)

#: What a release does with the periods that were claimed.
Periods = Literal["keep", "spend", "free"]

_CHUNK = 500


@dataclass(frozen=True, slots=True)
class Holder:
    """A step or a reactor within a run."""

    run_id: UUID
    element_id: int | None
    path: str

    def holds(self) -> "Rows[Hold]":
        return _holds(execution_id=self.run_id, element_id=self.element_id, path=self.path)


@dataclass(frozen=True, slots=True)
class Claim:
    kind: str
    key: str
    digest: UUID
    capacity: int = 1
    strict: bool = False
    keep_until: float | None = None


def of_run(*run_ids: UUID) -> "Rows[Hold]":
    return _holds(execution_id=run_ids)


def mutexes(holds: "Rows[Hold]") -> "Rows[Hold]":
    return holds.filter(kind=MUTEXES)


def take(holder: Holder, claims: Sequence[Claim]) -> "Hold | None":
    """Take what is free, in order. Returns the first hold that is waiting or refused, if any."""
    mine = {hold.digest: hold for hold in holder.holds().objects()}
    if all(claim.digest in mine and mine[claim.digest].state == HELD for claim in claims):
        return None  # Nobody else takes a hold away, so this needs no lock.
    statements.lock_keys(sorted({claim.digest for claim in claims}))
    if mine:  # A release may have answered them since.
        mine = {hold.digest: hold for hold in holder.holds().objects()}
    ordered = sorted(claims, key=lambda claim: (TAKING_ORDER.index(claim.kind), claim.digest))
    obstacle = None
    for claim in ordered:
        # All tickets are drawn at once, so two runs are in the same order in every line.
        if obstacle and claim.kind != OrderedLock.kind:
            break
        if claim.digest not in mine:
            mine[claim.digest] = _join_line(holder, claim)
        hold = mine[claim.digest]
        if obstacle is None and hold.state in (WAITING, REFUSED) and not _inherit(holder, hold):
            obstacle = hold
    if unused := {claim.digest for claim in claims} - mine.keys():
        _advance_lines(unused)
    return obstacle


def release(holds: "Rows[Hold]", *, failed: bool = False, periods: Periods = "keep") -> None:
    """Give up `holds`, and grant what they free."""
    if periods != "free":
        holds = holds.exclude(state=SPENT)
    if periods == "keep":
        holds = holds.exclude(kind=Period.kind, state=HELD)
    while chunk := holds.objects(limit=_CHUNK):
        digests = {hold.digest for hold in chunk}
        statements.lock_keys(sorted(digests))
        held = [hold for hold in chunk if hold.state == HELD]
        spent = {x.id for x in held if x.kind == Period.kind and periods == "spend"}
        if spent:
            _holds(id=(*spent,)).update(state=SPENT)
        if gone := {hold.id for hold in chunk} - spent:
            _holds(id=(*gone,)).delete()
        _advance_lines(digests, {hold.digest for hold in held if hold.strict and failed})
        if len(chunk) < _CHUNK:
            return


def release_mutexes_under(run_id: UUID, prefix: str) -> None:
    rows = mutexes(of_run(run_id)).values("id", "path")
    _release_ids([hold_id for hold_id, path in rows if path.startswith(prefix)])


def free_unused_periods(run_id: UUID) -> None:
    """A halt spends the run's own, but a step or child that never started is still to be done."""
    claimed = of_run(run_id).filter(kind=Period.kind, state=HELD).exclude(path="").objects()
    if unused := [hold.id for hold in claimed if not _has_begun(hold)]:
        lock_keys_first(of_run(run_id))
        _release_ids(unused, "free")


def _has_begun(hold: "Hold") -> bool:
    work = Q(attempt__gt=0) | Q(kind__in=("map", "interrupt", "sleep"))
    records = tables.StepRecord.objects.filter(
        work, execution_id=hold.execution_id, element_id=hold.element_id
    )
    is_a_step = not hold.path.endswith(".")
    return records.filter(
        Q(path=hold.path) if is_a_step else Q(path__startswith=hold.path)
    ).exists()


def _release_ids(ids: list[int], periods: Periods = "keep") -> None:
    for start in range(0, len(ids), _CHUNK):
        release(_holds(id=(*ids[start : start + _CHUNK],)), periods=periods)


def lock_keys_first(holds: "Rows[Hold]") -> None:
    """For whoever will lock a run and then release these holds.

    A release locks its key and then the run that it wakes, and would deadlock with the reverse.
    """
    for digest in _live_keys(holds):
        Rows(tables.HoldKey).filter(digest=digest).values("digest", lock=True)


def try_keys_first(holds: "Rows[Hold]") -> bool:
    """The same without waiting. Says whether it got them all."""
    keys = tables.HoldKey.objects.filter(digest__in=_live_keys(holds))
    return len(keys.select_for_update(skip_locked=True)) == keys.count()


def _live_keys(holds: "Rows[Hold]") -> list[UUID]:
    live = holds.filter(state=(HELD, WAITING)).values("digest", limit=_CHUNK)
    return sorted({digest for (digest,) in live})


def describe(hold: "Hold") -> str:
    """What a waiting hold waits for, with who has it."""
    holders = _holds(digest=hold.digest, state=HELD).values("execution_id", limit=3)
    held_by = ", ".join(f"run {run_id}" for (run_id,) in holders)
    return f"the {hold}, held by {held_by}" if held_by else f"the {hold}"


def lapsed_holders(hold: "Hold") -> list[UUID]:
    holders = tables.Hold.objects.filter(digest=hold.digest, state=HELD)
    lapsed = holders.filter(execution__lease_until__lt=database.Now())
    return list(lapsed.values_list("execution_id", flat=True))


def _join_line(holder: Holder, claim: Claim) -> "Hold":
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


def _inherit(holder: Holder, waiting: "Hold") -> bool:
    """Take over the run's own hold from a place that it has left, as after a deploy moved a limit.

    That place would never release it, so the run would wait for itself.
    """
    if waiting.state != WAITING:
        return False
    for held in _holds(digest=waiting.digest, state=HELD).objects():
        is_own = held.execution_id == holder.run_id
        if is_own and not paths.in_different_elements(held.path, holder.path):
            holder.holds().filter(digest=waiting.digest).delete()
            _holds(id=held.id).update(element_id=holder.element_id, path=holder.path)
            return True
    return False


def _advance_lines(digests: set[UUID], broken: Container[UUID] = ()) -> None:
    """Answer the waiters of these keys, and drop the rows of keys that nobody uses."""
    answered: list[Hold] = []
    unwanted = []
    for digest in digests:
        if not _holds(digest=digest, state=(HELD, WAITING)).exists():
            unwanted.append(digest)
            continue
        if (waiter := _first_waiter(digest)) is None:
            continue
        ahead = _served(digest)
        if digest in broken or SPENT in ahead:
            waiters = _holds(digest=digest, state=WAITING)
            answered += waiters.objects()
            waiters.update(state=REFUSED)
            continue
        while waiter and len(ahead) < waiter.capacity:
            _holds(id=waiter.id).update(state=HELD)
            answered.append(waiter)
            ahead.append(HELD)
            waiter = _first_waiter(digest)
    if unwanted:
        Rows(tables.HoldKey).filter(digest=(*unwanted,)).delete()
    for hold in sorted(answered, key=lambda hold: hold.execution_id):
        requests.wake(hold.execution_id, hold.element_id)


def _served(digest: UUID) -> list[str]:
    """The state of each hold that has had its turn and keeps others out."""
    return [state for (state,) in _holds(digest=digest, state=(HELD, SPENT)).values("state")]


def _first_waiter(digest: UUID) -> "Hold | None":
    return _holds(digest=digest, state=WAITING).first(order_by="id")


def _holds(**columns: object) -> "Rows[Hold]":
    return Rows(tables.Hold).filter(**columns)
