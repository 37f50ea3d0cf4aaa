"""Locks, semaphores, periods and ordered locks: what a run takes and gives up.

Call whatever writes inside a write transaction.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal
from uuid import UUID

from django.db.models import Max, Q

from django_reactor.definition import paths
from django_reactor.definition.limits import Lock, OrderedLock, Period, Semaphore
from django_reactor.state.holders import Demand, Holder
from django_reactor.storage.db import tables
from django_reactor.storage.db.database import Now
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.limits import grants
from django_reactor.storage.limits.grants import HELD, REFUSED, SPENT, WAITING

if TYPE_CHECKING:
    from django_reactor.models import Hold

#: Limits are taken in this order, then by key, so that the limits of two steps cannot deadlock.
TAKING_ORDER = (OrderedLock.kind, Period.kind, Lock.kind, Semaphore.kind)
#: These are given up while a run rests, and taken again by hooks.
MUTEXES = (Lock.kind, Semaphore.kind)

#: What a release does with the periods that are held.
Periods = Literal["keep", "spend", "free"]

#: Stored with a step's arguments, so that its hooks take the keys that its body took.
KEYS = "<limits>"

_CHUNK = 500


def of_run(*run_ids: UUID) -> "Rows[Hold]":
    return grants.rows(execution_id=run_ids)


def within(run_id: UUID) -> "Rows[Hold]":
    """Those of its steps and children, and not the run's own."""
    return of_run(run_id).exclude(path="")


def of_element(run_id: UUID, element_id: int) -> "Rows[Hold]":
    return of_run(run_id).filter(element_id=element_id)


def waiting(run_id: UUID) -> "list[Hold]":
    return of_run(run_id).filter(state=WAITING).objects()


def marks_ends(*run_ids: UUID) -> dict[UUID, float]:
    """For those of these runs with the mark of a period that is not over, when the last one is."""
    live = tables.Hold.objects.filter(execution_id__in=run_ids, keep_until__gt=Now())
    return dict(live.values_list("execution_id").annotate(Max("keep_until")))


def mutexes(holds: "Rows[Hold]") -> "Rows[Hold]":
    return holds.filter(kind=MUTEXES)


def standing(holder: Holder, demands: Sequence[Demand]) -> Literal["none", "all", "some"]:
    """How much of this it has. No other run takes a hold away, so this needs no lock."""
    mine = {(*row,) for row in grants.rows_of(holder).values("digest", "state", "capacity")}
    if mine == {(demand.digest, HELD, demand.capacity) for demand in demands}:
        return "all"
    return "some" if mine else "none"


def take(
    holder: Holder, demands: Sequence[Demand], *, has_begun: bool = False, is_alone: bool = False
) -> "Hold | None":
    """Take what is free, in order. Returns the first hold that is waiting or refused, if any.

    That has no id if it has only just joined its line. The run of one that `is_alone` has no holds.
    """
    mine = {} if is_alone else _by_key(holder)
    wanted = {demand.digest: demand for demand in demands}
    outdated = {key for key, x in mine.items() if _is_outdated(x, wanted.get(key), has_begun)}
    if not outdated and all(key in mine and mine[key].state == HELD for key in wanted):
        return None  # No other run takes a hold away, so this needs no lock.
    grants.lock_keys(sorted(outdated | wanted.keys()))
    for key in sorted(outdated):
        grants.revise(holder, key, wanted.get(key), has_begun=has_begun)
    if mine:  # A release may have answered them since.
        mine = _by_key(holder)
    ordered = sorted(demands, key=lambda demand: (TAKING_ORDER.index(demand.kind), demand.digest))
    obstacle = None
    for demand in ordered:
        # All ordered lines are joined at once, so two runs are in the same order in every line.
        if obstacle and demand.kind != OrderedLock.kind:
            break
        if demand.digest not in mine:
            mine[demand.digest] = grants.join(holder, demand)
        hold = mine[demand.digest]
        if (
            obstacle is None
            and hold.state in (WAITING, REFUSED)
            and (is_alone or not grants.inherit(holder, hold))
        ):
            obstacle = hold
    if unused := wanted.keys() - mine.keys():
        grants.advance(unused)
    return obstacle


def _by_key(holder: Holder) -> "dict[UUID, Hold]":
    return {hold.digest: hold for hold in grants.rows_of(holder).objects()}


def _is_outdated(hold: "Hold", demand: Demand | None, has_begun: bool) -> bool:
    """Whether a deploy has changed its limit. Work that has begun keeps what it holds."""
    if demand:
        return hold.capacity != demand.capacity
    return hold.state in (WAITING, REFUSED) or (hold.state == HELD and not has_begun)


def release(holds: "Rows[Hold]", *, failed: bool = False, periods: Periods = "keep") -> None:
    """Give up `holds`, and grant what they free."""
    if periods != "free":
        holds = holds.exclude(state=SPENT)
    if periods == "keep":
        holds = holds.exclude(kind=Period.kind, state=HELD)
    while chunk := holds.objects(limit=_CHUNK):
        digests = {hold.digest for hold in chunk}
        grants.lock_keys(sorted(digests))
        held = [hold for hold in chunk if hold.state == HELD]
        spent = {x.id for x in held if x.kind == Period.kind and periods == "spend"}
        if spent:
            grants.rows(id=(*spent,)).update(state=SPENT)
        if gone := {hold.id for hold in chunk} - spent:
            grants.rows(id=(*gone,)).delete()
        grants.advance(digests, {hold.digest for hold in held if hold.strict and failed})
        if len(chunk) < _CHUNK:
            return


def release_mutexes_under(run_id: UUID, prefix: str) -> None:
    rows = mutexes(of_run(run_id)).values("id", "path")
    _release_ids([hold_id for hold_id, path in rows if path.startswith(prefix)])


def free_periods_within(run_id: UUID, part: str) -> None:
    """What has been undone is still to be done in its period."""
    marks = of_run(run_id).filter(kind=Period.kind).values("id", "path")
    _release_ids([hold_id for hold_id, path in marks if paths.is_within(path, part)], "free")


def free_unused_periods(run_id: UUID) -> None:
    """A halt spends the run's own, but a step or child that never started is still to be done."""
    held = of_run(run_id).filter(kind=Period.kind, state=HELD).exclude(path="").objects()
    if unused := [hold.id for hold in held if not _has_begun(hold)]:
        lock_keys_first(of_run(run_id))
        _release_ids(unused, "free")


def _has_begun(hold: "Hold") -> bool:
    work = Q(attempt__gt=0) | Q(kind__in=("map", "interrupt", "sleep"))
    records = tables.StepRecord.objects.filter(
        work, execution_id=hold.execution_id, element_id=hold.element_id
    )
    within = Q(path__startswith=hold.path) if hold.path.endswith(".") else Q(path=hold.path)
    return records.filter(within).exists()


def _release_ids(ids: list[int], periods: Periods = "keep") -> None:
    for start in range(0, len(ids), _CHUNK):
        release(grants.rows(id=(*ids[start : start + _CHUNK],)), periods=periods)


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
