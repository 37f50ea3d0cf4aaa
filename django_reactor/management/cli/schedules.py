"""`reactor schedules`."""

from argparse import Namespace
from datetime import datetime

from django.core.management.base import CommandError

from django_reactor.client import schedules
from django_reactor.client.schedules import ScheduleListing
from django_reactor.definition import timetable
from django_reactor.definition.timetable import Entry
from django_reactor.errors import suggest
from django_reactor.management.cli.console import Console, StateCell

ACTIONS = {"pause": schedules.pause, "unpause": schedules.unpause, "start": schedules.start_now}


def list_or_change(console: Console, options: Namespace) -> None:
    if options.action:
        entry = _find(options.schedule, options.action)
        ACTIONS[options.action](entry)
        listings = [schedules.listing(entry)]
    else:
        listings = schedules.listings()
    if console.as_json:
        console.json([_data(listing) for listing in listings])
    elif listings:
        heads = ("SCHEDULE", "WHEN", "NEXT TICK", "LAST STARTED", "LAST RUN", "STATUS")
        console.table([heads, *map(_row, listings)])
    else:
        console.line("No reactor has Meta.schedules.")


def _find(name: str | None, action: str) -> Entry:
    """By its whole name, or without its app's label if the rest is unique."""
    entries = {entry.name: entry for entry in timetable.entries()}
    if not name:
        raise CommandError(f"Say which schedule to {action}.{suggest('', entries)}")
    matches = [name] if name in entries else [x for x in entries if x.endswith(f".{name}")]
    if len(matches) > 1:
        raise CommandError(f"{name!r} could be {' or '.join(matches)}. Give the whole name.")
    if not matches:
        raise CommandError(f"No schedule is called {name!r}.{suggest(name, entries)}")
    return entries[matches[0]]


def _data(listing: ScheduleListing) -> dict[str, object]:
    entry, run = listing.entry, listing.last_run
    return {
        "name": entry.name,
        "reactor": entry.plan.name,
        "when": entry.schedule.timing,
        "paused": listing.paused,
        "next_tick": listing.next_tick and listing.next_tick.isoformat(),
        "last_started_at": listing.last_started_at and listing.last_started_at.isoformat(),
        "last_run": run and {"id": str(run.id), "status": run.status},
    }


def _row(listing: ScheduleListing) -> tuple[str, ...]:
    run = listing.last_run
    return (
        listing.entry.name,
        listing.entry.schedule.timing,
        StateCell("paused") if listing.paused else _moment(listing.next_tick),
        _moment(listing.last_started_at),
        str(run.id) if run else "pruned" if listing.last_started_at else "",
        StateCell(run.status) if run else "",
    )


def _moment(moment: datetime | None) -> str:
    return moment.isoformat(" ", "seconds") if moment else "never"
