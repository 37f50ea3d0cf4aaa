"""Prints a worker's log, in a project whose `LOGGING` sends it nowhere."""

import logging
import sys

from django.conf import settings

_FORMAT = "%(asctime)s [%(process)d] %(levelname)s %(message)s"


def set_up_logging(verbosity: int) -> None:
    level = {0: logging.WARNING, 1: logging.INFO}.get(verbosity, logging.DEBUG)
    if not (settings.DEBUG or logging.getLogger("django_reactor").hasHandlers()):
        _print_failed_tasks()
    for name in ("django_reactor", "rq"):
        logger = logging.getLogger(name)
        if not logger.hasHandlers():
            logger.addHandler(_Console(passes_on=logger.propagate))
            logger.propagate = False
            logger.setLevel(logger.level or level)
    for name in ("rq.worker", "rq.job", "rq.queue"):
        logging.getLogger(name).setLevel(logging.INFO if verbosity > 1 else logging.WARNING)


def _print_failed_tasks() -> None:
    """By default Django only mails these, unless `DEBUG` is on."""
    if not (logger := logging.getLogger("django.tasks")).handlers:
        console = _Console(passes_on=False)
        console.setLevel(logging.ERROR)
        logger.addHandler(console)


class _Console(logging.StreamHandler):  # type: ignore[type-arg]
    """Stands in for propagation, leaving out the root handlers that would print the line again.

    The root logger can gain one at any time: a bare `logging.warning()` installs it.
    """

    def __init__(self, *, passes_on: bool) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter(_FORMAT))
        self._passes_on = passes_on

    def handle(self, record: logging.LogRecord) -> bool:
        for handler in logging.getLogger().handlers if self._passes_on else ():
            prints = getattr(handler, "stream", None) in (sys.stdout, sys.stderr)
            if not prints and record.levelno >= handler.level:
                handler.handle(record)
        return super().handle(record)
