"""`drain` and `eager`: a worker in the test's own process, with no Redis and no waiting."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db.models import BooleanField, ExpressionWrapper, Q

from django_reactor import notifiers
from django_reactor.client import operations
from django_reactor.definition.durations import Duration, optional_seconds, overdue_as_zero, seconds
from django_reactor.engine import moments
from django_reactor.engine.execute import execute_on_worker
from django_reactor.engine.limits import patrol
from django_reactor.engine.nodes.step.attempts import retrying_at_once
from django_reactor.errors import InputError
from django_reactor.notifiers.base import Listener, RateCounters, Rates
from django_reactor.notifiers.polling import PollingListener, PollingNotifier
from django_reactor.storage.db import clock, tables
from django_reactor.storage.db.database import Now
from django_reactor.storage.queueing import claims
from django_reactor.storage.rescue import rescue
from django_reactor.testing import fast_forward, lead

#: Makes up for the database's clock and this process's being read a moment apart.
_SLACK = 0.002


def drain(advance: Duration | None = None, *, until: Duration | datetime | None = None) -> None:
    """Run all background work here, until nothing is left that could run.

    Retries, sleeps and delays are fast-forwarded. An interrupt, or a limit's `wait`, times out only
    if that falls within `advance`. With `until` instead, the clock moves that far and no further,
    and every timer on the way fires in its turn. Rate limits admit everything.
    """
    if advance is not None and until is not None:
        raise InputError.about("until")("Give drain() until= or advance=, not both.")
    if until is None:
        go_on = partial(_to_the_end, optional_seconds(advance, "advance") or 0)
    elif isinstance(until, datetime):
        go_on = partial(_for, moments.epoch_of(until) - clock.now())
    else:
        go_on = partial(_for, seconds(overdue_as_zero(until), "until", InputError.about("until")))
    with without_redis():
        rescue.sweep()
        patrol.go_round(reviewing=True)
        go_on()


@contextmanager
def eager() -> Iterator[None]:
    """Within this, `wait()` drains instead of blocking, and retries do not sleep."""
    with (
        notifiers.replaced(_DrainingNotifier(), _AdmitEverything()),
        operations.standing_in_for_workers(drain),
        retrying_at_once(),
    ):
        yield


def without_redis() -> AbstractContextManager[None]:
    return notifiers.replaced(PollingNotifier(), _AdmitEverything())


def _to_the_end(left: float) -> None:
    while True:
        _run_what_is_due()
        jump = fast_forward.until_next_wait_ends()
        if left > 0:
            jump = min(filter(None, (jump, claims.seconds_until_due(), left)))
        if jump is None:
            patrol.go_round(reviewing=False)
            if _next_due() is None:
                return
            continue
        jump = max(jump, 0) + _SLACK
        fast_forward.by(jump, interrupts_by=min(jump, left + _SLACK) if left > 0 else 0)
        left -= jump


def _for(left: float) -> None:
    while True:
        _run_what_is_due()
        patrol.go_round(reviewing=False)
        # Asked first, so that a timer which runs out in between is not missed by both.
        jump = min(claims.seconds_until_due() or left, left)
        if _next_due():
            continue
        if left <= 0:
            return
        # The slack is not counted, or the last of several timers could just fall short.
        fast_forward.by(jump + _SLACK, interrupts_by=jump + _SLACK)
        lead.extend(jump)
        left -= jump


class _DrainingNotifier(PollingNotifier):
    """A caller that waits for an async unit, or for a lock, lets the others run."""

    def listener(self, run_id: UUID) -> Listener:
        return _DrainingListener()


class _DrainingListener(PollingListener):
    def wait(self, seconds: float) -> None:
        drain()
        super().wait(seconds)


class _AdmitEverything(RateCounters):
    def acquire(self, rates: Rates) -> dict[str, float]:
        return {}


def _run_what_is_due() -> None:
    never = threading.Event()
    seen_at: dict[UUID, float] = {}
    last_key = -1
    while following := _next_due(last_key):
        execution_id, last_key = following
        if seen_at.get(execution_id) == (now := clock.now()):
            # The clock is frozen, so a timer with a moment left would be due for ever and not end.
            fast_forward.by(_SLACK, interrupts_by=_SLACK)
        seen_at[execution_id] = now
        if execution := claims.claim(execution_id):
            execute_on_worker(execution, never)


def _next_due(last_key: int = -1) -> tuple[UUID, int] | None:
    """Its id and its key. As on a worker, but as if all queues were one."""
    has_had_its_turn = ExpressionWrapper(Q(fair_key__lte=last_key), BooleanField())
    due = tables.Execution.objects.filter(due_at__lte=Now())
    in_order = due.order_by("-priority", has_had_its_turn, "fair_key", "due_at", "id")
    return in_order.values_list("id", "fair_key").first()
