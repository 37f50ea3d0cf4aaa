"""Interrupts that a run has reached, or whose payloads have come early."""

from contextlib import nullcontext
from copy import copy
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from django_reactor.codec.failures import readable
from django_reactor.conf import config
from django_reactor.errors import InvalidState
from django_reactor.storage.db import lookups, tables
from django_reactor.storage.db.digests import digest
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Interrupt

PENDING, RESUMED, CLOSED = "pending", "resumed", "closed"
_EARLIER = ("state", "correlation_digest", "payload")


def at(run_id: UUID, path: str) -> "Rows[Interrupt]":
    return Rows(tables.Interrupt).filter(id=digest(run_id, path))


def standing(run_id: UUID, path: str) -> tuple[str, str, float | None]:
    """Its state, its payload, and from when it takes none."""
    [(state, payload, expires_at)] = at(run_id, path).values("state", "payload", "expires_at")
    return state, payload, expires_at


def extend(run_id: UUID, path: str, expires_at: float | None) -> None:
    requests.lock(run_id)
    at(run_id, path).update(expires_at=expires_at)


def pending(run_id: UUID, *, with_inputs: bool = True) -> "QuerySet[Interrupt]":
    waiting = tables.Interrupt.objects.filter(execution_id=run_id, state=PENDING)
    return (waiting if with_inputs else waiting.defer("inputs")).order_by("element_id", "opened_at")


def pending_paths(run_id: UUID, most: int | None = None) -> list[str]:
    return list(pending(run_id).values_list("path", flat=True)[:most])


def correlated(correlation_id: object) -> "Interrupt | None":
    """The pending interrupt with this id, or else the last one that had it."""
    key, rows = digest(correlation_id), tables.Interrupt.objects
    latest = rows.filter(correlation_digest=key).order_by("-opened_at")
    return rows.filter(pending_digest=key).first() or latest.first()


def unsaved(run_id: UUID, path: str, correlation_id: str | None, **columns: Any) -> "Interrupt":
    key = None if correlation_id is None else digest(correlation_id)
    return tables.Interrupt(
        id=digest(run_id, path),
        execution_id=run_id,
        path=path,
        correlation_id=readable(correlation_id or ""),
        correlation_digest=key,
        pending_digest=key,
        opened_at=timezone.now(),
        **columns,
    )


def keep(interrupt: "Interrupt", payload: str) -> None:
    """For an unsaved one, which its locked run has yet to reach."""
    # A copy: if this transaction is tried again, it must not find the payload there already.
    row = copy(interrupt)
    row.state, row.pending_digest, row.payload = RESUMED, None, payload
    lookups.insert(row)


def kept(run_id: UUID) -> "QuerySet[Interrupt]":
    """Those that have a payload, and that the run has not reached."""
    records = tables.StepRecord.objects.filter(execution_id=run_id, element=None)
    filled = tables.Interrupt.objects.filter(execution_id=run_id, state=RESUMED, element=None)
    return filled.filter(~Exists(records.filter(path=OuterRef("path")))).order_by("opened_at")


def pass_on(run_id: UUID, path: str, unit_id: UUID) -> None:
    """Give a unit the payloads that came for it before the step at `path` started it."""
    requests.lock(run_id)
    for early in kept(run_id).filter(path__startswith=f"{path}."):
        if (inner := early.path.removeprefix(f"{path}.")) != early.path:
            early.id, early.execution_id, early.path = digest(unit_id, inner), unit_id, inner
            lookups.insert(early)


def begin(run_id: UUID, path: str, correlation_id: str | None, **columns: Any) -> None:
    """One that has had its payload early begins as resumed."""
    interrupt = unsaved(run_id, path, correlation_id, **columns)
    key = interrupt.correlation_digest
    for state, meant_for, payload in at(run_id, path).values(*_EARLIER):
        at(run_id, path).delete()
        # Else it timed out past a pivot, or was for an id that the run did not ask for after all.
        if state == RESUMED and meant_for in (None, key):
            keep(interrupt, payload)
            return
    try:
        with transaction.atomic(config().database) if key else nullcontext():
            lookups.insert(interrupt)
    except IntegrityError:
        raise InvalidState(
            f"Another pending interrupt has the correlation id {correlation_id!r}. "
            "Give each its own."
        ) from None


def close(run_id: UUID, path: str | None = None) -> bool:
    """Refuse payloads from now on, at `path` or everywhere. Says whether any was still pending."""
    requests.lock(run_id)
    rows = Rows(tables.Interrupt).filter(execution_id=run_id) if path is None else at(run_id, path)
    return bool(rows.filter(state=PENDING).update(state=CLOSED, pending_digest=None))


def fill(interrupt: "Interrupt", payload: str) -> None:
    row = Rows(tables.Interrupt).filter(id=interrupt.id)
    row.update(state=RESUMED, pending_digest=None, payload=payload)
