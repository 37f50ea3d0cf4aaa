"""What there is to say about one run, besides its graph and timeline."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

from django.utils import timezone
from django.utils.translation import gettext as _

from django_reactor import codec
from django_reactor.codec import failures
from django_reactor.definition.backtrace import Frame, Link
from django_reactor.inspection import search, words
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.inspection.hindsight import Hindsight
from django_reactor.models import ElementOutcome, Execution, Interrupt
from django_reactor.state import causes, parts, rules
from django_reactor.state.causes import Cause
from django_reactor.state.history import RUN
from django_reactor.state.record import flights_in
from django_reactor.statuses import FINISHED, ElementStatus, Kind, Request, Status
from django_reactor.storage.db import clock
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.maps import lanes
from django_reactor.storage.queueing import timers
from django_reactor.storage.runs import failed_hooks, part_requests, queries
from django_reactor.storage.runs.queries import local_moment as local_moment

#: A map may leave one of these for each of its elements. A report has the first few.
MAX_ITEMS = 25
_MOST_NAMED = 5
# By shape, since the frames may come from a machine with other paths.
_LIBRARY = re.compile(r"^<|[/\\](site-packages|dist-packages|lib[^/\\]*[/\\]python[\d.]+)[/\\]")
_THIS_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True, slots=True)
class FailedHook:
    record_id: int | None
    path: str
    action: str
    cause: Cause | None


@dataclass(frozen=True, slots=True)
class FailedElement:
    id: int
    path: str
    failure: str

    @property
    def cause(self) -> Cause | None:
        return Cause.of(self.failure)


@dataclass
class Report:
    """Reads only what is asked for. Each list stops at one item more than `MAX_ITEMS`."""

    run: Execution

    #: A list shares one among its rows.
    shared: Hindsight | None = None
    #: The queues that are known to have no worker.
    unserved: Collection[str] = ()
    has_stalled_lanes: bool = False

    @cached_property
    def _hindsight(self) -> Hindsight:
        return self.shared or Hindsight([self.run])

    @cached_property
    def explanation(self) -> str:
        """The stored failure that explains it."""
        outlived = self._hindsight.outlived_its_crash(self.run)
        return causes.explanation(self.run, outlived_crash=outlived)

    @cached_property
    def cause(self) -> Cause | None:
        return Cause.of(self.explanation)

    @property
    def about(self) -> list[str]:
        """The first few rows and texts that it is about."""
        return self._hindsight.about[self.run.id]

    @property
    def is_about_a_crash(self) -> bool:
        return bool(self.explanation) and self.explanation != self.run.failure

    @property
    def pending_request(self) -> str:
        """What it has been asked, and has yet to begin on. Its `reason` belongs to that."""
        run = self.run
        if run.requests & Request.UNDO and run.status != Status.ROLLING_BACK:
            return words.UNDO_REQUESTED
        halting = run.requests & Request.HALT and not rules.rollback_has_begun(run)
        return words.HALT_REQUESTED if halting and run.status not in FINISHED else ""

    @property
    def has_lost_its_process(self) -> bool:
        return self.run.lease_until is not None and self.run.lease_until < clock.now()

    @property
    def is_stalled(self) -> bool:
        run = self.run
        if run.due_at is not None and run.queue in self.unserved:
            return run.due_at <= clock.now() + search.CLOCK_LAG
        return self.has_lost_its_process or self.has_stalled_lanes

    @property
    def queues(self) -> set[str]:
        """Its own, and those of its fan-outs."""
        steps = self.excerpt.plan.all_steps() if self.excerpt.plan else ()
        fanned_out = (step for _, step in steps if step.fan_out)
        children = (child for step in fanned_out for child in step.children)
        return {self.run.queue, *(x.meta.queue for x in children if x.meta.queue)}

    @property
    def queues_awaited(self) -> set[str]:
        """Those whose workers it needs in order to move, now or when a timer ends."""
        run = self.run
        live = lanes.live(run.id) if run.has_side_rows and not rules.is_at_rest(run) else []
        return {
            x.queue for x in (run, *live) if x.due_at is not None or Report(x).has_lost_its_process
        }

    @property
    def step(self) -> str:
        """The steps in flight, or else a hook that has failed, or the step at which it stopped."""
        if flights := flights_in(self.run.current):
            named = [x.path if x.action == RUN else f"{x.action} {x.path}" for x in flights]
            return ", ".join(named[:_MOST_NAMED] + ["…"] * (len(named) > _MOST_NAMED))
        if hook := self._hindsight.failed_hook(self.run):
            return f"{hook.action} {hook.path.removesuffix('.')}"
        return self.cause.path if self.cause else ""

    @property
    def why(self) -> str:
        run = self.run
        if hook := self._hindsight.failed_hook(run):
            return str(Cause.of(hook.failure))
        waits = run.waiting_for and not rules.has_ended(run)
        return str(
            self.cause or run.reason or (_("Waiting for %s") % run.waiting_for if waits else "")
        )

    @property
    def age(self) -> float:
        return (timezone.now() - self.run.created_at).total_seconds()

    @property
    def duration(self) -> float | None:
        """So far, if it has not finished, and without the time until someone undid it.

        Nobody knows how long an aborted run lived.
        """
        run = self.run
        is_late = Hindsight.ended_late(run)
        if ended_at := self._hindsight.last_activity(run) if is_late else run.finished_at:
            return (ended_at - run.created_at).total_seconds()
        return None if is_late or run.status in rules.STUCK else self.age

    @property
    def deadline(self) -> datetime | None:
        """For as long as it applies."""
        run = self.run
        is_over = run.ending or run.status in FINISHED
        return None if run.deadline_at is None or is_over else local_moment(run.deadline_at)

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
        return Cause.of(first) if first != self.explanation else None

    @cached_property
    def failed_hooks(self) -> list[FailedHook]:
        if not self.run.rollback_failed:
            return []
        return [
            FailedHook(pk, record.path.removesuffix("."), record.action, Cause.of(record.failure))
            for pk, record in failed_hooks.outstanding(self.run, "element_id", MAX_ITEMS + 1)
        ]

    @cached_property
    def failed_elements(self) -> list[FailedElement]:
        """Also while their map is still going."""
        failing = [x for x in self.excerpt.maps.values() if x.counts[ElementStatus.FAILED]]
        found: list[FailedElement] = []
        for progress in failing:
            rows = ElementOutcome.objects.filter(
                map_id=progress.map_id, status=ElementStatus.FAILED
            ).order_by("index")
            first = rows.values_list("id", "index", "failure")[: MAX_ITEMS + 1 - len(found)]
            found += (FailedElement(pk, f"{progress.path}[{n}]", text) for pk, n, text in first)
        return found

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

    @property
    def may_change(self) -> bool:
        """Whether it, or a unit of it, has yet to end. Someone else may resume or recover it."""
        if not all(map(rules.has_ended, [self.run, *self.units])):
            return True
        others = Execution.objects.filter(parent_id=self.run.id, kind=Kind.UNIT)
        return len(self.units) > MAX_ITEMS and others.exclude(status__in=FINISHED).exists()

    @property
    def has_timers(self) -> bool:
        """Whether `wake()` would end a sleep, a snooze or a retry delay."""
        is_idle = rules.has_ended(self.run) or self.run.status in rules.STUCK
        return (
            not is_idle
            and queries.records(self.run.id)
            .filter(timers._TIMERS, wake_at__gt=clock.now())
            .exists()
        )

    @property
    def parts_asked(self) -> list[str]:
        """The paths of the parts whose undo is under way."""
        run = self.run
        if not parts.is_pending(run.outline) or rules.is_undone_whole(run):
            return []
        return [x.path for x in parts.open_in(part_requests.of_run(run.id), run.round)]


@dataclass(frozen=True, slots=True)
class BacktraceLine:
    frame: Frame
    #: Whether it is in the project's code, rather than a library's.
    own: bool
    omitted_before: int


def exceptions(stored: str) -> list[tuple[Link, list[BacktraceLine]]]:
    """The chain, first cause first, each with its frames, innermost last."""
    if not stored:
        return []
    failure = failures.loads(stored)
    frames, links = failure.backtrace, getattr(failure.backtrace, "links", None)
    if links:
        gaps = {
            sum(x.frames for x in links[:n]) + x.frames // 2: x.omitted for n, x in enumerate(links)
        }
    else:  # A lone exception, or a chain of which 0.1.0 kept only the frames.
        classes = groupby(frames, lambda frame: frame.exception_class)
        links = [Link(name, "", len(list(own)), 0) for name, own in classes]
        gaps = {len(frames) // 2: failure.frames_omitted}
    lines = (BacktraceLine(x, _is_own(x), gaps.get(place, 0)) for place, x in enumerate(frames))
    return [(link, list(islice(lines, link.frames))) for link in links]


def backtrace(stored: str) -> list[BacktraceLine]:
    return [line for _, lines in exceptions(stored) for line in lines]


def _is_own(frame: Frame) -> bool:
    return not (_LIBRARY.search(frame.file) or Path(frame.file).is_relative_to(_THIS_PACKAGE))
