"""Fires schedules. Every worker tries every tick, and `storage/schedules.py` lets one succeed."""

import logging
import math
import threading
import time
from dataclasses import dataclass, field

from django.db import connections

from django_reactor.conf import config
from django_reactor.definition import timetable
from django_reactor.definition.timetable import Entry
from django_reactor.storage import schedules, workers
from django_reactor.storage.db import clock, database
from django_reactor.worker.trouble import Trouble

logger = logging.getLogger("django_reactor")

#: A tick that a running worker notices this soon was not missed, whatever `within` says.
_ON_TIME = 1.0
#: So many attempts have a thread and a connection at once, not counting those that are slow.
_AT_ONCE, _SLOW = 4, 0.5
_MOST_STUCK = 4
_SOON = 0.01
_AFTER_AN_OUTAGE, _FIRST_RETRY, _LONGEST_RETRY = 1.0, 10.0, 3600.0


class TickAttempt(threading.Thread):
    """A thread for each, since `inputs` is the user's code, and may never return."""

    def __init__(self, watch: "_Watch", tick: float, pause: float) -> None:
        """`pause` is how long to wait before the next, should this one fail."""
        super().__init__(name="reactor-schedule", daemon=True)
        self.entry, self.tick, self.pause = watch.entry, tick, pause
        self._since, self._enrolled_at = watch.since, watch.enrolled_at
        self.began = time.monotonic()
        self.retry_at = math.inf
        self.subject = f"the tick of {self.entry.schedule.moment_of(tick).isoformat(' ')}"

    def run(self) -> None:
        try:
            self._fire()
        except BaseException as error:
            is_outage = isinstance(error, database.TRANSIENT)
            self.retry_at = time.monotonic() + (_AFTER_AN_OUTAGE if is_outage else self.pause)
            logger.error(
                "Schedule %s could not start %s, and will try again. %s: %s",
                *(self.entry.name, self.subject, type(error).__name__, error),
                exc_info=not is_outage,
            )
        finally:
            connections.close_all()

    def _fire(self) -> None:
        entry, tick = self.entry, self.tick
        state = schedules.State.read(entry)
        if state.own.since is None and not workers.any_started_after(self._enrolled_at):
            schedules.enrol_again(entry, self._since)
        if not state.is_open(tick) or self._gives_up():
            return
        start = entry.prepare(tick)
        if self._gives_up():
            return
        outcome = schedules.fire(entry, tick, start)
        if outcome.started:
            logger.info(
                "Schedule %s started run %s for %s.", entry.name, outcome.started, self.subject
            )
        elif outcome.skipped_for:
            logger.warning(
                "Schedule %s skipped %s, since its run %s is unfinished.",
                *(entry.name, self.subject, outcome.skipped_for),
            )

    def _gives_up(self) -> bool:
        is_hopeless = _is_hopeless(self.entry, self.tick)
        if is_hopeless and schedules.give_up(self.entry, self.tick):
            logger.warning(
                "Schedule %s missed %s, which is older than its within of %g s.",
                *(self.entry.name, self.subject, self.entry.schedule.within),
            )
        return is_hopeless


@dataclass(slots=True)
class _Watch:
    entry: Entry
    #: Its ticks after this count.
    since: float
    #: By this machine's clock, as in the list of workers.
    enrolled_at: float
    #: Its ticks up to this have been looked at.
    seen: float
    next_tick: float
    newest: TickAttempt | None = None
    attempts: list[TickAttempt] = field(default_factory=list)


class Scheduler:
    """Between ticks it costs no statement but the clock's."""

    def __init__(self, *, burst: bool) -> None:
        self.until_next_look = math.inf
        self._burst = burst
        self._watches: list[_Watch] | None = None
        self._trouble = Trouble("Firing schedules")
        self._began = math.inf

    @property
    def is_busy(self) -> bool:
        """Whether a run may be about to start. What is stuck does not keep a burst from ending."""
        return self.until_next_look <= _SOON or bool(self._younger_than(config().lease))

    def look(self) -> None:
        self.until_next_look = math.inf
        with self._trouble.survived():
            if self._watches is None:
                self._watches = self._enrol()
            if self._watches:
                self._look(self._watches)

    def finish(self) -> None:
        """An attempt that is cut off commits nothing, and the next worker finds its tick missed."""
        for attempt in self._younger_than(_SLOW):
            attempt.join(_SLOW)

    def _enrol(self) -> list[_Watch]:
        entries = timetable.entries()
        since = schedules.enrol(entries)
        self._began = clock.now() if entries else math.inf
        return [
            _Watch(entry, seen, time.time(), seen, entry.schedule.tick_after(seen))
            for entry, seen in zip(entries, since, strict=True)
        ]

    def _look(self, watches: list[_Watch]) -> None:
        # A burst takes only what was due as it began, or it might never end.
        now = self._began if self._burst else clock.now()
        room = _AT_ONCE - len(self._younger_than(_SLOW))
        for watch in sorted(watches, key=lambda watch: watch.next_tick):
            newest = watch.newest
            if watch.next_tick > now and not (newest and newest.retry_at <= time.monotonic()):
                continue
            if room <= 0:
                self.until_next_look = _SOON
                return
            room -= 1
            self._advance(watch, now)
        if not self._burst:
            self.until_next_look = max(min(watch.next_tick for watch in watches) - now, _SOON)

    def _advance(self, watch: _Watch, now: float) -> None:
        entry, failed, watch.newest = watch.entry, watch.newest, None
        if (tick := entry.schedule.newest_tick(watch.seen, now)) is not None:
            watch.seen, watch.next_tick = tick, entry.schedule.tick_after(tick)
            self._attempt(watch, TickAttempt(watch, tick, _FIRST_RETRY))
        elif failed:
            self._attempt(
                watch, TickAttempt(watch, failed.tick, min(2 * failed.pause, _LONGEST_RETRY))
            )

    def _attempt(self, watch: _Watch, attempt: TickAttempt) -> None:
        entry, tick = watch.entry, attempt.tick
        grace = _ON_TIME if tick > self._began else 0
        if _is_too_old(entry, tick, grace) and not _is_hopeless(entry, tick):
            return  # Another worker may have been on time, and be starting it.
        watch.attempts = [x for x in watch.attempts if x.is_alive()]
        if len(watch.attempts) >= _MOST_STUCK:
            logger.error(
                "Schedule %s cannot start %s here: its inputs, or the database, have not answered "
                "for %d earlier ticks.",
                *(entry.name, attempt.subject, _MOST_STUCK),
            )
            return
        attempt.start()
        watch.newest = attempt
        watch.attempts.append(attempt)

    def _younger_than(self, seconds: float) -> list[TickAttempt]:
        attempts = (attempt for watch in self._watches or () for attempt in watch.attempts)
        return [x for x in attempts if x.is_alive() and time.monotonic() - x.began < seconds]


def _is_hopeless(entry: Entry, tick: float) -> bool:
    """Even for a worker that noticed it in time."""
    return _is_too_old(entry, tick, grace=config().lease)


def _is_too_old(entry: Entry, tick: float, grace: float) -> bool:
    within = entry.schedule.within
    return within is not None and clock.now() - tick > max(within, grace)
