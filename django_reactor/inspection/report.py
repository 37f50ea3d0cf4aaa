"""What there is to say about one run, besides its graph and timeline."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext as _

from django_reactor import codec
from django_reactor.codec import failures
from django_reactor.definition.backtrace import MAX_FRAMES, Frame
from django_reactor.definition.durations import moment_at
from django_reactor.inspection import search
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.models import Execution, Interrupt
from django_reactor.state import causes, rules
from django_reactor.state.causes import Cause
from django_reactor.state.history import RUN
from django_reactor.state.record import Record
from django_reactor.statuses import FINISHED, Kind
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.maps import lanes
from django_reactor.storage.runs import failed_hooks, queries

#: A map may leave one of these for each of its elements. A report has the first few.
MAX_ITEMS = 25
# By shape, since the frames may come from a machine with other paths.
_LIBRARY = re.compile(r"^<|[/\\](site-packages|dist-packages|lib[^/\\]*[/\\]python[\d.]+)[/\\]")
_THIS_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True, slots=True)
class FailedHook:
    record_id: int | None
    path: str
    action: str
    cause: Cause | None


@dataclass
class Report:
    """Reads only what is asked for. Each list stops at one item more than `MAX_ITEMS`."""

    run: Execution

    @cached_property
    def cause(self) -> Cause | None:
        return Cause.of(causes.explanation(self.run))

    @property
    def step(self) -> str:
        """The step in flight, or else the one at which it stopped."""
        if self.run.current:
            record = Record.from_flight(self.run.current)
            return record.path if record.action == RUN else f"{record.action} {record.path}"
        return self.cause.path if self.cause else ""

    @property
    def why(self) -> str:
        run = self.run
        waits = run.waiting_for and not rules.has_ended(run)
        if run.rollback_failed and not self.cause:
            return _("A hook failed. Undo it again to retry that hook.")
        return str(
            self.cause or run.reason or (_("Waiting for %s") % run.waiting_for if waits else "")
        )

    @property
    def age(self) -> float:
        return (timezone.now() - self.run.created_at).total_seconds()

    @property
    def duration(self) -> float | None:
        """So far, if it has not finished. Nobody knows how long an aborted run lived."""
        if self.run.finished_at:
            return (self.run.finished_at - self.run.created_at).total_seconds()
        return None if self.run.status in rules.STUCK else self.age

    @property
    def deadline(self) -> datetime | None:
        """For as long as it applies."""
        run = self.run
        is_over = run.ending or run.status in FINISHED
        if run.deadline_at is None or is_over:
            return None
        moment = moment_at(run.deadline_at)
        return moment if settings.USE_TZ else timezone.make_naive(moment)

    @cached_property
    def excerpt(self) -> Excerpt:
        return Excerpt(self.run)

    @property
    def inputs(self) -> dict[str, codec.Tree]:
        inputs: dict[str, codec.Tree] = codec.loads(self.run.inputs or "{}")
        return inputs

    @property
    def is_executing(self) -> bool:
        """Whether an executor has it, or one of its lanes is still to end."""
        return bool(self.run.token or (self.run.has_side_rows and lanes.live(self.run.id)))

    @cached_property
    def obstacle(self) -> str:
        return "" if rules.has_ended(self.run) else queries.obstacle(self.run) or ""

    @cached_property
    def earlier_failure(self) -> Cause | None:
        """What began the rollback during which it was aborted."""
        first = causes.first_failure(self.run)
        return Cause.of(first) if first != causes.explanation(self.run) else None

    @cached_property
    def failed_hooks(self) -> list[FailedHook]:
        if not self.run.rollback_failed:
            return []
        return [
            FailedHook(pk, record.path.removesuffix("."), record.action, Cause.of(record.failure))
            for pk, record in failed_hooks.outstanding(self.run, "element_id", MAX_ITEMS + 1)
        ]

    @cached_property
    def interrupts(self) -> list[Interrupt]:
        return self.interrupts_of()

    def interrupts_of(self, **where: object) -> list[Interrupt]:
        """Those that can be resumed now."""
        if not self.run.has_side_rows or rules.rollback_has_begun(self.run):
            return []
        return list(interrupts.pending(self.run.id).filter(**where)[: MAX_ITEMS + 1])

    @cached_property
    def units(self) -> list[Execution]:
        units = search.runs().filter(parent_id=self.run.id, kind=Kind.UNIT)
        return sorted(units[: MAX_ITEMS + 1], key=lambda unit: unit.id)


@dataclass(frozen=True, slots=True)
class BacktraceLine:
    frame: Frame
    #: Whether it is in the project's code, rather than a library's.
    own: bool
    #: Whether it is the first frame of one of the chained exceptions.
    opens_exception: bool
    omitted_before: int


def backtrace(stored: str) -> list[BacktraceLine]:
    """First cause first, and innermost frame last."""
    if not stored:
        return []
    failure = failures.loads(stored)
    frames = failure.backtrace[:MAX_FRAMES]
    omitted = failure.frames_omitted + len(failure.backtrace) - len(frames)
    return [
        BacktraceLine(
            frame,
            own=not (_LIBRARY.search(frame.file) or Path(frame.file).is_relative_to(_THIS_PACKAGE)),
            opens_exception=not place or frames[place - 1].exception_class != frame.exception_class,
            omitted_before=omitted if place == len(frames) // 2 else 0,
        )
        for place, frame in enumerate(frames)
    ]
