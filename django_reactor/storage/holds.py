"""Locks, semaphores, periods and ordered locks: one line of rows for each key.

Call whatever writes inside a write transaction.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from uuid import UUID

from django.db.models import QuerySet

from django_reactor.definition.limits import Lock, OrderedLock, Period, Semaphore
from django_reactor.storage import database, requests, tables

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

    def holds(self) -> "QuerySet[Hold]":
        return of_run(self.run_id).filter(element_id=self.element_id, path=self.path)


@dataclass(frozen=True, slots=True)
class Claim:
    kind: str
    key: str
    digest: UUID
    capacity: int = 1
    strict: bool = False
    keep_until: float | None = None


def of_run(run_id: UUID) -> "QuerySet[Hold]":
    return tables.Hold.objects.filter(execution_id=run_id)


def take(holder: Holder, claims: Sequence[Claim]) -> "Hold | None":
    """Take what is free, in order. Returns the first hold that is waiting or refused, if any."""
    mine = {hold.digest: hold for hold in holder.holds()}
    if all(claim.digest in mine and mine[claim.digest].state == HELD for claim in claims):
        return None  # Nobody else takes a hold away, so this needs no lock.
    _lock_keys(claim.digest for claim in claims)
    if mine:  # A release may have answered them since.
        mine = {hold.digest: hold for hold in holder.holds()}
    ordered = sorted(claims, key=lambda claim: (TAKING_ORDER.index(claim.kind), claim.digest))
    obstacle = None
    for claim in ordered:
        # All tickets are drawn at once, so two runs are in the same order in every line.
        if obstacle and claim.kind != OrderedLock.kind:
            break
        if claim.digest not in mine:
            mine[claim.digest] = _join_line(holder, claim)
        if obstacle is None and mine[claim.digest].state in (WAITING, REFUSED):
            obstacle = mine[claim.digest]
    if unused := {claim.digest for claim in claims} - mine.keys():
        _advance_lines(unused)
    return obstacle


def release(holds: "QuerySet[Hold]", *, failed: bool = False, periods: Periods = "keep") -> None:
    """Give up `holds`, and grant what they free."""
    if periods != "free":
        holds = holds.exclude(state=SPENT)
    if periods == "keep":
        holds = holds.exclude(kind=Period.kind, state=HELD)
    while chunk := list(holds[:_CHUNK]):
        digests = {hold.digest for hold in chunk}
        _lock_keys(digests)
        held = [hold for hold in chunk if hold.state == HELD]
        spent = {x.id for x in held if x.kind == Period.kind and periods == "spend"}
        if spent:
            tables.Hold.objects.filter(id__in=spent).update(state=SPENT)
        if gone := {hold.id for hold in chunk} - spent:
            tables.Hold.objects.filter(id__in=gone).delete()
        _advance_lines(digests, {hold.digest for hold in held if hold.strict and failed})
        if len(chunk) < _CHUNK:
            return


def describe(hold: "Hold") -> str:
    """What a waiting hold waits for, with who has it."""
    holders = _line(hold.digest, HELD).values_list("execution_id", flat=True)[:3]
    held_by = ", ".join(f"run {run_id}" for run_id in holders)
    return f"the {hold}, held by {held_by}" if held_by else f"the {hold}"


def lapsed_holders(hold: "Hold") -> list[UUID]:
    lapsed = _line(hold.digest, HELD).filter(execution__lease_until__lt=database.Now())
    return list(lapsed.values_list("execution_id", flat=True))


def _join_line(holder: Holder, claim: Claim) -> "Hold":
    ahead = list(_line(claim.digest, HELD, SPENT).values_list("state", flat=True))
    if SPENT in ahead:
        state = REFUSED
    elif len(ahead) < claim.capacity and not (ahead and _line(claim.digest, WAITING).exists()):
        state = HELD
    else:
        state = WAITING
    return tables.Hold.objects.create(
        execution_id=holder.run_id,
        element_id=holder.element_id,
        path=holder.path,
        state=state,
        **{name: getattr(claim, name) for name in Claim.__slots__},
    )


def _advance_lines(digests: set[UUID], broken: Iterable[UUID] = ()) -> None:
    """Answer the waiters of these keys, and drop the rows of keys that nobody uses."""
    in_lines = tables.Hold.objects.filter(digest__in=digests)
    states = set(
        in_lines.filter(state__in=(HELD, SPENT, WAITING)).values_list("digest", "state").distinct()
    )
    answered: list[Hold] = []
    for digest in (digest for digest, state in states if state == WAITING):
        waiters = _line(digest, WAITING).order_by("id")
        if digest in broken or (digest, SPENT) in states:
            answered += waiters
            waiters.update(state=REFUSED)
            continue
        holders = _line(digest, HELD).count() if (digest, HELD) in states else 0
        while (first := waiters.first()) and holders < first.capacity:
            tables.Hold.objects.filter(id=first.id).update(state=HELD)
            answered.append(first)
            holders += 1
    busy = {digest for digest, state in states if state != SPENT}
    tables.HoldKey.objects.filter(digest__in=digests - busy).delete()
    for hold in sorted(answered, key=lambda hold: hold.execution_id):
        requests.wake(hold.execution_id, hold.element_id)


def _line(digest: UUID, *states: str) -> "QuerySet[Hold]":
    return tables.Hold.objects.filter(digest=digest, state__in=states)


def _lock_keys(digests: Iterable[UUID]) -> None:
    # An upsert locks the row whether or not it existed, even if a release is just deleting it.
    named = database.connection().features.supports_update_conflicts_with_target
    tables.HoldKey.objects.bulk_create(
        [tables.HoldKey(digest=digest) for digest in sorted(set(digests))],
        update_conflicts=True,
        update_fields=["touched"],
        unique_fields=["digest"] if named else None,
    )
