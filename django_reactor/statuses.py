"""The states of runs, of their records and of map elements. Each compares equal to its text."""

from enum import IntFlag
from typing import cast

from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _


class Status(TextChoices):
    """A run's status. Those that need a person come first."""

    # Cast, or a type checker would say that a member never equals its text.
    ABORTED = cast(str, ("aborted", _("aborted")))
    BLOCKED = cast(str, ("blocked", _("blocked")))
    QUEUED = cast(str, ("queued", _("queued")))
    RUNNING = cast(str, ("running", _("running")))
    WAITING = cast(str, ("waiting", _("waiting")))
    PAUSED = cast(str, ("paused", _("paused")))
    ROLLING_BACK = cast(str, ("rolling_back", _("rolling back")))
    COMPLETED = cast(str, ("completed", _("completed")))
    HALTED = cast(str, ("halted", _("halted")))
    FAILED = cast(str, ("failed", _("failed")))
    UNDONE = cast(str, ("undone", _("undone")))


FINISHED = frozenset({Status.COMPLETED, Status.HALTED, Status.FAILED, Status.UNDONE})
#: Nothing more happens to these until someone acts.
AT_REST = FINISHED | {Status.PAUSED, Status.BLOCKED, Status.ABORTED}


class Kind(TextChoices):
    RUN = "run", _("run")
    UNIT = "unit", _("async unit")
    LANE = "lane", _("fan-out lane")


class StepStatus(TextChoices):
    RUNNING = "running", _("running")
    #: A compose, map, interrupt or sleep has begun.
    STARTED = "started", _("started")
    #: It began to wait for a limit that has a deadline.
    WAITING = "waiting", _("waiting")
    #: Its body asked to be called again. Only a step's latest such record is kept.
    SNOOZED = "snoozed", _("snoozed")
    COMPLETED = "completed", _("completed")
    SKIPPED = "skipped", _("skipped")
    FAILED = "failed", _("failed")
    #: It failed past a pivot, so `recover()` tries it again.
    BLOCKED = "blocked", _("blocked")
    HALTED = "halted", _("halted")
    #: Its process, or its database connection, ended while it ran.
    INTERRUPTED = "interrupted", _("interrupted")


class ElementStatus(TextChoices):
    PENDING = "pending", _("pending")
    RUNNING = "running", _("running")
    SUCCEEDED = "succeeded", _("succeeded")
    FAILED = "failed", _("failed")
    HALTED = "halted", _("halted")
    NEVER_STARTED = "never_started", _("never started")
    UNDONE = "undone", _("undone")


class Request(IntFlag):
    """What others may ask of an execution's executor."""

    #: Something that it waits for has changed.
    WAKE = 1
    HALT = 2
    UNDO = 4
    #: `on_abort = "undo"`: an undo that nobody chose, so it respects a pivot.
    ABANDON = 8
    ABORT = 16
    BLOCK = 32
    #: To a lane: finish the element in hand and start no other.
    DRAIN = 64


# Plain numbers, since a flag's operators are slow.
#: The requests that end a run's way forward for good.
DECISIONS = int(Request.HALT | Request.UNDO | Request.ABANDON)
#: Those under which no body starts.
STOPS = DECISIONS | int(Request.ABORT | Request.BLOCK)
