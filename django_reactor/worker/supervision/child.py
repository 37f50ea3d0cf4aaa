"""A worker process as its supervisor sees it, from the fork to the grave."""

import logging
import os
import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django_reactor.conf import config
from django_reactor.storage.queueing.leases import Pair
from django_reactor.storage.rescue.orphans import Orphan
from django_reactor.worker.activity import Activity
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.supervision import forking

logger = logging.getLogger("django_reactor")

#: How long a body has, past its timeout, to be interrupted from within and to clean up.
_GRACE = 2.0
#: A process sees within this that it is stopping, and hands back what has not started.
_SETTLING = 0.5
#: How long others get to finish beside a hung SQLite transaction, which only a kill can end.
_BESIDE_A_LOCK = 5.0
#: In hundredths of a second of processor time.
_CLEARLY_BUSY = 50


class ChildProcess:
    def __init__(self, options: WorkerOptions, activity: Activity, number: int) -> None:
        self.number, self.board = number, activity.boards[number]
        self._options, self._activity = options, activity
        self.born_at = time.monotonic()
        self.exit_code: int | None = None
        self.is_frozen = False
        #: When it was asked to stop, so that another can take its place.
        self.retired_at: float | None = None
        #: If it was killed to stop some bodies: their slots, with their timeouts.
        self.timed_out: dict[int, float] | None = None
        self._idle_for = self._overdue_for = 0.0
        self._ticks_at_stall: dict[int, int] = {}
        #: For each slot that is in a call with a timeout: which, and the seconds seen so far.
        self._timed: dict[int, tuple[int, float]] = {}
        self._pulse, self._still_for = 0, 0.0
        self._turns_at_birth = self.board.counts.turns

    def start(self, tether: forking.Tether) -> None:
        self.pid = forking.fork_worker(self._options, self._activity, self.number, tether)

    def signal(self, number: int) -> None:
        if self.exit_code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def look(self, elapsed: float) -> None:
        """Time is added up from short looks, so a pause of the whole machine does not count."""
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if pid and (os.WIFSTOPPED(status) or os.WIFCONTINUED(status)):
            self.is_frozen = os.WIFSTOPPED(status)
        elif pid:
            self.exit_code = os.waitstatus_to_exitcode(status)
        timed = {}
        for place, slot in enumerate(self.board.slots):
            if slot.timeout:
                call, seconds = self._timed.get(place, (None, 0.0))
                seconds += 0 if slot.is_paused else elapsed
                timed[place] = slot.calls, seconds if call == slot.calls else 0.0
        self._timed = timed
        pulse, self._pulse = self._pulse, self.board.counts.pulse
        self._still_for = self._still_for + elapsed if pulse == self._pulse else 0.0
        if self._still_for < _SETTLING:
            self._ticks_at_stall = {}
        elif not self._ticks_at_stall:
            self._ticks_at_stall = self._processor_ticks()
        self._idle_for = 0.0 if self.board.counts.taken else self._idle_for + elapsed
        self._overdue_for = self._overdue_for + elapsed if self.overdue() else 0.0

    @property
    def working(self) -> set[int]:
        slots = enumerate(self.board.slots)
        return {place for place, slot in slots if slot.is_taken and not slot.waits_for_siblings}

    def overdue(self, grace: float = _GRACE) -> dict[int, float]:
        """The slots whose bodies have outlasted their timeouts, with those timeouts."""
        slots = self.board.slots
        return {
            place: timeout
            for place, (_, seconds) in self._timed.items()
            if (timeout := slots[place].timeout)
            and seconds > timeout + slots[place].excused + grace
        }

    def orphans(self) -> Iterator[Orphan]:
        """Once it has ended. Any run may have caused a crash: by a body, a source or its size."""
        slots = self.board.slots
        is_alone = sum(slot.is_taken and not slot.mark for slot in slots) == 1
        overran: defaultdict[Pair | None, dict[int, float]] = defaultdict(dict)
        for place, timeout in (self.timed_out or {}).items():
            lease = slots[place].lease
            overran[lease.pair if lease else None][slots[place].mark] = timeout
        for lease in filter(None, (slot.lease for slot in slots if not slot.mark)):
            if self.timed_out is None:
                yield Orphan(lease, "sole" if is_alone else "shared")
            else:
                own = overran[lease.pair].pop(0, None)
                yield Orphan(lease, timeout=own, timeouts=(*overran[lease.pair].items(),))

    def enforce_limits(self) -> None:
        overdue, most = self.overdue(), self._options.megabytes
        if self.retired_at is None:
            megabytes = self.board.counts.megabytes
            # One that is too large from birth must get something done, or nothing ever would be.
            has_worked = self._turns_at_birth != self.board.counts.turns
            if overdue:
                self._retire("cannot interrupt a step that overran its timeout")
            elif most and megabytes > most and has_worked:
                self._retire(f"has taken {megabytes} MB, and --max-memory is {most}")
        elif self._overdue_for > _SETTLING:
            self._end_if_due(overdue)
        elif min(self._idle_for, time.monotonic() - self.retired_at) > max(config().lease, _GRACE):
            self.signal(signal.SIGKILL)  # A thread that a step left behind keeps it from exiting.

    def _end_if_due(self, overdue: dict[int, float]) -> None:
        if self._still_for > _SETTLING and len(self.working) > 1:
            # One body keeps the interpreter's lock. The others are late through no fault of theirs.
            if (hog := self._hog()) is not None and hog in overdue:
                self._kill({hog: overdue[hog]})
            elif hog is None and self._still_for > config().very_long:
                self._kill(None)  # As after a crash, they are tried apart.
            return
        slots, can_end, culprits = self.board.slots, self.working, self.overdue(grace=0)
        if blockers := {x for x in can_end if slots[x].blocks_the_loop}:
            # The others on the loop are as little at fault, and cannot end before it does.
            held_up = {x for x in can_end if slots[x].is_in_a_call and not slots[x].native_id}
            held_up -= blockers
            can_end, culprits = (
                can_end - held_up,
                {x: culprits[x] for x in culprits.keys() - held_up},
            )
        has_lock = any(slots[place].locks_sqlite for place in overdue)
        patience = _BESIDE_A_LOCK if has_lock else config().very_long
        if can_end <= overdue.keys() or self._overdue_for > patience:
            self._kill(culprits)

    def _kill(self, timed_out: dict[int, float] | None) -> None:
        self.timed_out = timed_out
        self.signal(signal.SIGKILL)

    def _hog(self) -> int | None:
        """The one thread that has been computing since the stall began, where Linux tells."""
        before = self._ticks_at_stall
        used = {x: ticks - before.get(x, ticks) for x, ticks in self._processor_ticks().items()}
        busy = [x for x, ticks in used.items() if ticks > max(used.values()) / 4]
        return busy[0] if len(busy) == 1 and used[busy[0]] > _CLEARLY_BUSY else None

    def _processor_ticks(self) -> dict[int, int]:
        ticks = {}
        with suppress(OSError):
            for place, slot in enumerate(self.board.slots):
                if slot.is_in_a_call and slot.native_id:
                    stat = Path(f"/proc/{self.pid}/task/{slot.native_id}/stat").read_bytes()
                    ticks[place] = sum(map(int, stat.rpartition(b")")[2].split()[11:13]))
        return ticks

    def _retire(self, reason: str) -> None:
        self.retired_at = time.monotonic()
        self.signal(signal.SIGTERM)
        logger.warning("Worker %d %s, so it is replaced.", self.pid, reason)
