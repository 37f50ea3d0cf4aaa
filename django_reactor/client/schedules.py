"""What an operator does with schedules: list them, pause them, and start one now."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db import connections
from django.utils import timezone, translation

from django_reactor import surroundings
from django_reactor.definition import timetable
from django_reactor.definition.timetable import Entry
from django_reactor.models import Execution
from django_reactor.storage import schedules
from django_reactor.storage.db import clock, database


@dataclass(frozen=True, slots=True)
class ScheduleListing:
    """Its times are in the schedule's zone."""

    id: UUID
    entry: Entry
    paused: bool
    #: None while it is paused.
    next_tick: datetime | None
    last_started_at: datetime | None
    #: None also once that run has been pruned.
    last_run: Execution | None


def listings() -> list[ScheduleListing]:
    return [listing(entry) for entry in timetable.entries()]


def listing(entry: Entry) -> ScheduleListing:
    state, schedule = schedules.State.read(entry), entry.schedule
    tick, last = math.inf if state.paused else schedule.tick_after(clock.now()), state.latest
    runs = Execution.objects.only("reactor", "status", "rollback_failed")
    return ScheduleListing(
        id=schedules.id_of(entry),
        entry=entry,
        paused=state.paused,
        next_tick=schedule.moment_of(tick) if tick < math.inf else None,
        last_started_at=schedule.moment_of(last.last_started_at) if last.last_started_at else None,
        last_run=runs.filter(id=last.last_run).first() if last.last_run else None,
    )


def find(schedule_id: UUID) -> Entry | None:
    return next((x for x in timetable.entries() if schedules.id_of(x) == schedule_id), None)


def pause(entry: Entry) -> None:
    schedules.set_paused(entry, True)


def unpause(entry: Entry) -> None:
    """The ticks that passed meanwhile are not made up for."""
    schedules.set_paused(entry, False)


def start_now(entry: Entry) -> UUID:
    """As a tick at this moment would, paused or not. It takes the place of no tick."""
    if not surroundings.propagators() or database.is_private():
        return _start(entry)
    # A tick has a new thread and connection, on which propagators find no tenant and no user.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(Context().run, _start, entry).result()
        finally:
            thread.submit(connections.close_all)


def _start(entry: Entry) -> UUID:
    # An operator's language and zone are not the run's.
    with translation.override(settings.LANGUAGE_CODE), timezone.override(None):
        return schedules.start_now(entry, entry.prepare(clock.now()))
