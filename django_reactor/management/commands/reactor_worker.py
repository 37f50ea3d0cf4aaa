"""`manage.py reactor_worker`: the one process that background runs need."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.db import Error as DatabaseError

from django_reactor.management.cli.worker_log import set_up_logging
from django_reactor.models import Execution
from django_reactor.worker.options import DEFAULT_CONCURRENCY, WorkerOptions, database_is_in_memory
from django_reactor.worker.queues import choose_queues, require_servable
from django_reactor.worker.supervision.supervisor import run_reloading, run_worker


class Command(BaseCommand):
    help = "Run background reactors: workers, timers and recovery in one."
    _owns_process = False

    def run_from_argv(self, argv: list[str]) -> None:
        self._owns_process = True
        super().run_from_argv(argv)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "args",
            nargs="*",
            metavar="queue",
            help="The queues to serve. Default: every queue that a reactor uses.",
        )
        parser.add_argument(
            "--processes", type=_count, default=1, metavar="N", help="Processes. Default: 1."
        )
        parser.add_argument(
            "--concurrency",
            type=_count,
            metavar="N",
            help=f"Runs in flight in each. Default: {DEFAULT_CONCURRENCY}, and at least --threads.",
        )
        parser.add_argument(
            "--threads",
            type=_count,
            default=1,
            metavar="N",
            help="Runs that may be in a plain body at once, in each. Default: 1.",
        )
        parser.add_argument(
            "--max-memory", type=_count, metavar="MB", help="Replace a process that takes more."
        )
        ending = parser.add_mutually_exclusive_group()
        ending.add_argument("--burst", action="store_true", help="Exit once nothing is due.")
        ending.add_argument("--reload", action="store_true", help="Restart when code changes.")

    def handle(self, *names: str, **options: Any) -> None:
        try:
            queues = choose_queues(names)
            require_servable(queues)
            processes, threads = _count(options["processes"]), _count(options["threads"])
            asked = options["concurrency"]
            concurrency = max(threads, _count(_default_concurrency() if asked is None else asked))
            most = None if options["max_memory"] is None else _count(options["max_memory"])
        except (ImproperlyConfigured, ArgumentTypeError) as error:
            raise CommandError(error) from None
        if options["burst"]:
            _require_database()
        set_up_logging(options["verbosity"])
        chosen = WorkerOptions(queues, processes, threads, concurrency, most, options["burst"])
        if options["reload"]:
            run_reloading(chosen)
        else:
            run_worker(chosen, owns_process=self._owns_process)


def _count(given: object) -> int:
    if not str(given).isdecimal() or (count := int(str(given))) < 1:
        raise ArgumentTypeError(f"{given!r} is not a whole number of 1 or more.")
    return count


def _default_concurrency() -> int:
    """Connections to an SQLite database in memory do not wait for each other's locks."""
    return 1 if database_is_in_memory() else DEFAULT_CONCURRENCY


def _require_database() -> None:
    """A lasting worker waits for its database, but a burst is expected to end."""
    try:
        Execution.objects.order_by("pk").first()
    except DatabaseError as error:
        raise CommandError(
            f"Cannot read the runs. Is the database up, and has `manage.py migrate` run? {error}"
        ) from None
