"""Moves every stored timer closer, so that tests need not wait for them."""

from typing import TYPE_CHECKING

from django.db.models import Exists, F, Min, OuterRef, Q

from django_reactor.state.rules import STUCK
from django_reactor.statuses import FINISHED, Request, Status
from django_reactor.storage.db import clock, tables
from django_reactor.storage.db.database import NEVER, Now, write_transaction
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Interrupt

_COMMIT_LAG = 1.0


def until_next_wait_ends() -> float | None:
    """Seconds to the next retry, sleep or delay. Timeouts do not count."""
    now = clock.now()
    # A finished run that is due is having a part undone.
    ended = Q(status__in=FINISHED, due_at=None) | Q(status__in=STUCK)
    unfinished = tables.Execution.objects.exclude(ended)
    records = tables.StepRecord.objects.filter(execution__in=unfinished)
    waits = records.exclude(kind="interrupt").exclude(status="waiting")
    # A run falls due later than its record says, by the time that its commit took.
    just_over = waits.filter(wake_at__range=(now - _COMMIT_LAG, now)).values("execution_id")
    lagging = Q(id__in=just_over, due_at__lt=Now() + _COMMIT_LAG) & ~Q(status=Status.PAUSED)
    # One that began under a clock frozen in the past is over by its record, but not by its row.
    followed = Exists(records.filter(execution=OuterRef("execution"), id__gt=OuterRef("id")))
    begun_in_the_past = waits.filter(~followed, wake_at__lt=now).values("execution_id")
    lagging |= Q(id__in=begun_in_the_past, status__in=[Status.WAITING, *FINISHED])
    delayed = Q(status=Status.QUEUED) | Q(stranded_at__isnull=False)
    delays = unfinished.filter(delayed | lagging, due_at__gt=Now())
    ahead = waits.filter(wake_at__gt=now)
    moments = ahead.aggregate(first=Min("wake_at")), delays.aggregate(first=Min("due_at"))
    return min((m["first"] - now for m in moments if m["first"] is not None), default=None)


def by(seconds: float, *, interrupts_by: float) -> None:
    """As if `seconds` had passed, but only `interrupts_by` for the timeouts of interrupts."""
    records = tables.StepRecord.objects
    for rows, column, shift in (
        (tables.Execution.objects.all(), "due_at", seconds),
        (tables.Execution.objects.all(), "stranded_at", seconds),
        (tables.Execution.objects.all(), "deadline_at", seconds),
        (tables.ElementOutcome.objects.all(), "due_at", seconds),
        (records.exclude(kind="interrupt"), "wake_at", seconds),
        (records.filter(kind="interrupt"), "wake_at", interrupts_by),
        (tables.Interrupt.objects.all(), "expires_at", interrupts_by),
    ):
        rows.filter(**{f"{column}__lt": NEVER}).update(**{column: F(column) - shift})


def time_out(interrupt: "Interrupt") -> None:
    """As if its timeout had passed, and no other."""
    with write_transaction():
        interrupts.close(interrupt.execution_id, interrupt.path)
        requests.wake_elements(interrupt.element_id)
        requests.ask(requests.read(interrupt.execution_id), Request.WAKE)
