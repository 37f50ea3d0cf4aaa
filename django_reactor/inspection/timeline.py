"""Every attempt and hook of a run or an element, in the order that they began."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_reactor import codec
from django_reactor.inspection import words
from django_reactor.inspection.excerpt import Excerpt, Numbered, read
from django_reactor.state import parts
from django_reactor.state.causes import Cause
from django_reactor.state.history import COMPLETED, DEADLINE, DEFAULTED, RUN, SNOOZED, STARTED, UNDO
from django_reactor.state.record import Record
from django_reactor.state.snoozes import Tally
from django_reactor.statuses import StepStatus
from django_reactor.storage.runs import queries

MAX_EVENTS = 300
#: The attempts of a run's map elements are part of its timeline only while they are this few.
MAX_ELEMENT_RECORDS = 100


@dataclass(frozen=True, slots=True)
class TimelineRow:
    record_id: int | None
    element_id: int | None
    path: str
    action: str
    attempt: int
    status: str
    started_at: datetime
    #: Seconds, so far if it is running. None for a construct that has not ended.
    duration: float | None
    cause: Cause | None
    #: What else there is to say of it, such as a person's reason.
    note: str = ""


@dataclass(frozen=True, slots=True)
class Timeline:
    events: list[TimelineRow]
    #: How many earlier events were left out.
    omitted: int
    lacks_elements: bool


def of_excerpt(excerpt: Excerpt) -> Timeline:
    inner: list[Numbered] = []
    if excerpt.maps and excerpt.element is None:
        of_elements = (
            queries.records(excerpt.run.id).filter(element_id__gt=0).order_by("element_id")
        )
        inner = read(of_elements[: MAX_ELEMENT_RECORDS + 1])
    too_many = len(inner) > MAX_ELEMENT_RECORDS
    records = excerpt.records + ([] if too_many else inner)
    if excerpt.element is None:
        records += [(None, record) for record in excerpt.in_flight if record.element_id]
    events = sorted(_events(records), key=lambda event: event.started_at)
    lacks_elements = too_many or bool(excerpt.element and excerpt.maps)
    return Timeline(events[-MAX_EVENTS:], max(0, len(events) - MAX_EVENTS), lacks_elements)


def _events(records: list[Numbered]) -> list[TimelineRow]:
    events = []
    # A construct's beginning, or a wait for a limit, gives way to whatever came of it.
    unended: dict[tuple[str, str], TimelineRow] = {}
    for record_id, record in records:
        if record.kind in (parts.REQUEST, parts.DISMISSAL):
            events += _by_a_person(record_id, record)
            continue
        if record.kind == "reactor" and not record.failure:
            continue
        if record.status == StepStatus.WAITING and record.value == DEADLINE:
            continue
        earlier = unended.pop((record.path, record.action), None)
        began = earlier.started_at if earlier and earlier.status == STARTED else record.started_at
        if record.status == SNOOZED:
            began = datetime.fromisoformat(Tally.of(record).since)
        is_open = record.status in (STARTED, StepStatus.WAITING)
        seconds = (
            None if is_open else ((record.finished_at or timezone.now()) - began).total_seconds()
        )
        event = TimelineRow(
            record_id=record_id,
            element_id=record.element_id,
            path=record.path.removesuffix("."),
            action=record.action,
            attempt=record.attempt,
            status=record.status,
            started_at=began,
            duration=seconds,
            cause=Cause.of(record.failure),
            note=_note(record),
        )
        if is_open:
            unended[record.path, record.action] = event
        # The rollback of a compose or a map is its children's, which have their own events.
        elif record.action == RUN or record.attempt or record.status != COMPLETED:
            events.append(event)
    return [*events, *unended.values()]


def _note(record: Record) -> str:
    if record.status == SNOOZED:
        times = Tally.of(record).times
        return ngettext("It snoozed %d time.", "It snoozed %d times.", times) % times
    return _("It timed out, and gave its default.") * (record.arguments == DEFAULTED)


def _by_a_person(record_id: int | None, record: Record) -> list[TimelineRow]:
    if record.kind == parts.DISMISSAL:
        path, action = record.path.removesuffix("."), record.action
        status, note = words.DISMISSED, codec.loads(record.value)
    elif record.action == RUN:
        part = parts.Part.of(record)
        path, action, status, note = part.path, UNDO, words.REQUESTED, part.reason
    else:
        return []
    place = record_id, record.element_id, path
    return [TimelineRow(*place, action, 0, status, record.started_at, None, None, note)]
