"""What the patrol reads: lines that have waiters, and paused runs. A page at a time, by index."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from django.db.models import Model, OuterRef, QuerySet, Subquery

from django_reactor.statuses import ElementStatus, Status
from django_reactor.storage.db import tables
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.limits import grants

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold, Interrupt

M = TypeVar("M", bound=Model)

PAGE_SIZE = 200
_PARKED = (Status.WAITING, Status.ROLLING_BACK)
_UNDER_WAY = (ElementStatus.PENDING, ElementStatus.RUNNING)


def may_have_waiters() -> bool:
    return tables.Execution.objects.filter(status__in=_PARKED, has_holds=True).exists()


def any_parked(reactors: Sequence[str]) -> bool:
    return tables.Execution.objects.filter(status__in=_PARKED, reactor__in=reactors).exists()


def first_waiters() -> "Iterator[list[Hold]]":
    """Of each line. It goes by the keys in use, since the marks of periods can be millions."""
    waiting = tables.Hold.objects.filter(digest=OuterRef("digest"), state=grants.WAITING)
    keys = tables.HoldKey.objects.annotate(first=Subquery(waiting.order_by("id").values("id")[:1]))
    for page in _pages(keys):
        ids = [key.first for key in page if key.first]
        yield list(tables.Hold.objects.filter(id__in=ids))


def waiters(digest: UUID) -> "Iterator[list[Hold]]":
    return _pages(tables.Hold.objects.filter(digest=digest, state=grants.WAITING))


def held_by_ended_elements(digests: Sequence[UUID]) -> "list[Hold]":
    held = tables.Hold.objects.filter(digest__in=digests, state=grants.HELD)
    return list(held.filter(element__isnull=False).exclude(element__status__in=_UNDER_WAY))


def runs_of(rows: "Sequence[Hold | Interrupt]", queues: Sequence[str]) -> "dict[UUID, Execution]":
    """Those on `queues`, or on any if it is empty."""
    runs = _on(queues).only("reactor", "status", "outline")
    return runs.in_bulk({row.execution_id for row in rows})


def paused_at(queues: Sequence[str]) -> "Iterator[list[Interrupt]]":
    """The pending interrupts of paused runs."""
    pending = tables.Interrupt.objects.filter(state=interrupts.PENDING).defer("inputs")
    for rollback_failed in (False, True):
        paused = _on(queues).filter(status=Status.PAUSED, rollback_failed__in=[rollback_failed])
        for page in _pages(paused.only("id")):
            yield list(pending.filter(execution__in=page))


def _on(queues: Sequence[str]) -> "QuerySet[Execution]":
    runs = tables.Execution.objects.all()
    return runs.filter(queue__in=queues) if queues else runs


def _pages(rows: QuerySet[M]) -> Iterator[list[Any]]:
    rest = rows = rows.order_by("pk")
    while page := list(rest[:PAGE_SIZE]):
        yield page
        if len(page) < PAGE_SIZE:
            return
        rest = rows.filter(pk__gt=page[-1].pk)
