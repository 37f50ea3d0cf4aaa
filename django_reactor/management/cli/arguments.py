"""The subcommands' arguments."""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.utils import timezone

from django_reactor.inspection import search
from django_reactor.management.cli import fleet, schedules, subcommands

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_CENTURY = 36500 * 86400

#: Each subcommand's function and help.
SUBCOMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "list": (subcommands.list_runs, "List runs, newest first."),
    "run": (subcommands.run, "Run a reactor."),
    "show": (subcommands.show, "Show a run's inputs, results and timeline."),
    "undo": (subcommands.undo, "Roll back whatever a run has outstanding."),
    "dismiss": (subcommands.dismiss, "Record that a run's failed hooks were settled by hand."),
    "halt": (subcommands.halt, "Stop a run at its next step boundary, and keep its work."),
    "resume": (subcommands.resume, "Give a pending interrupt its payload."),
    "recover": (subcommands.recover, "Carry an aborted or blocked run on."),
    "wake": (subcommands.wake, "End a run's sleeps, snoozes and retry delays now."),
    "graph": (subcommands.print_graph, "Print a reactor or a run as a Mermaid flowchart."),
    "check": (subcommands.check, "List the unfinished runs that this code would strand."),
    "schedules": (schedules.list_or_change, "List the schedules, or pause or start one."),
    "workers": (fleet.list_workers, "List the live workers, and fail if a queue has none."),
    "prune": (subcommands.prune, "Delete old runs that have nothing outstanding."),
    "index": (subcommands.index, "Make the runs of an older release findable now."),
    "rekey": (
        subcommands.rekey,
        "Encrypt stored secrets again, so that an old SECRET_KEY can go.",
    ),
}


class _Subparser(CommandParser):
    """Lets options come between positional arguments, as in `run Checkout --json order=7`."""

    _intermixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._intermixing:
            return super().parse_known_args(args, namespace)
        self._intermixing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._intermixing = False


def add_subcommands(parser: ArgumentParser) -> None:
    group = parser.add_subparsers(dest="subcommand", required=True, parser_class=_Subparser)
    parsers = {
        name: group.add_parser(name, help=text, description=text)
        for name, (_, text) in SUBCOMMANDS.items()
    }

    def add(names: str, name: str, about: str, **options: Any) -> None:
        for subcommand in names.split():
            parsers[subcommand].add_argument(name, help=about, **options)

    def flag(names: str, name: str, about: str, **options: Any) -> None:
        add(names, name, about, action="store_true", **options)

    add(
        "show undo dismiss halt resume recover wake",
        "id",
        "A run's id, or enough of its beginning.",
    )
    add("run", "reactor", "Its name, as in shop.Checkout.")
    add("graph", "subject", "A reactor's name or a run's id.", metavar="reactor-or-id")
    add("resume", "step", "The interrupt's path, as in approval or labels[2].approval.")
    add("run resume", "values", "JSON, or else text.", nargs="*", default=[], metavar="name=value")
    add("run resume", "--input", "A JSON file, or - for standard input.", metavar="FILE")
    add("run", "--key", "The same key returns the first run, instead of starting another.")
    add("run", "--delay", "Start on a worker after this long, as in 10m.", type=_duration)
    add("run", "--deadline", "Fail it if it takes longer than this, as in 1h.", type=_duration)
    add("run", "--priority", "Start on a worker, at -100 to 100.", type=int, metavar="N")
    add("run", "--queue", "Start on a worker of this queue.")
    add("schedules", "action", "Default: list them all.", nargs="?", choices=[*schedules.ACTIONS])
    add("schedules", "schedule", "Its name, as the list gives it.", nargs="?")
    add("undo halt", "--reason", "Kept with the run.", default="")
    add("dismiss", "--reason", "How they were settled.", required=True)
    add("undo", "--only", "Undo just this part, as in car or labels[2].", metavar="PATH")
    add("undo", "--if-status", "Refuse any other status. Repeat for several.", action="append")
    flag("run undo resume recover", "--background", "Leave the work to a worker.")
    moving = "run undo halt resume recover wake"
    flag(moving, "--wait", "Wait until the run ends, pauses, aborts or blocks.")
    add(moving, "--timeout", "Wait, but only this long, as in 30s.", type=_duration)
    flag("undo", "--dry-run", "Only list the hooks that would run, in order.")
    flag("show", "--backtrace", "Add the backtrace of what failed or aborted it.")
    add("list", "--status", "Only runs with this status.")
    add("list", "--reactor", "Only runs of this reactor.")
    add("list", "--search", "What it is about, or an id, key or correlation id.", metavar="TEXT")
    add(
        "list", "--since", "Started from then: an age such as 2h, or a date and time.", type=_moment
    )
    add("list", "--until", "Started before then.", type=_moment)
    add("list", "--step", "Only runs that failed at or within this step.", default="")
    add("list", "--exception", "Only runs that failed with this class.", default="")
    flag("list", "--causes", "Count the runs that need a person, by cause.")
    flag("list", "--rollback-failed", "Only runs with a hook that failed.")
    flag("list", "--units", "Include async units.")
    add("list", "--limit", "Default: 20.", type=_count, default=20, metavar="N")
    add("prune", "--older-than", "As in 30d. Default: RETENTION.", type=_duration, metavar="AGE")
    flag("prune", "--dry-run", "Only count them.")
    add("rekey", "--timeout", "Wait this long for running steps.", type=_duration, default="30s")

    everywhere = " ".join(SUBCOMMANDS)
    flag(everywhere, "--json", "Print JSON, for scripts.")
    # Django's own options, which people write after the subcommand as often as before it.
    for name in ("--settings", "--pythonpath"):
        add(everywhere, name, SUPPRESS, default=SUPPRESS)
    for name in ("--traceback", "--no-color", "--force-color", "--skip-checks"):
        flag(everywhere, name, SUPPRESS, default=SUPPRESS)


def _duration(text: str) -> float:
    # A bare 30 is refused: taken for seconds when it meant days, it would prune far too much.
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhdw])", text)
    if match is None or (seconds := float(match[1]) * _UNITS[match[2]]) > _CENTURY:
        raise ArgumentTypeError(f"{text!r} is not a duration such as 45s, 10m, 12h, 30d or 2w.")
    return seconds


def _moment(text: str) -> datetime:
    with suppress(ArgumentTypeError):
        return timezone.now() - timedelta(seconds=_duration(text))
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).year in search.YEARS:
            aware = moment if timezone.is_aware(moment) else timezone.make_aware(moment)
            return aware if settings.USE_TZ else timezone.make_naive(aware)
    raise ArgumentTypeError(f"{text!r} is no age such as 2h, and no time such as 2027-01-04T09:00.")


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more.")
    return int(text)
