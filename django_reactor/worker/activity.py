"""What each process of one command is doing, in memory that they share.

Each field has one writer at a time, so there is no lock for a killed process to leave held.
"""

import ctypes
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django_reactor.engine.runtime import MOST_SIBLINGS
from django_reactor.storage.queueing.leases import Lease
from django_reactor.storage.rescue.orphans import mark

_Id = ctypes.c_uint8 * 16


class Slot(ctypes.Structure):
    """One execution's, parallel step's or job's. The supervisor can read it even after a death."""

    _fields_ = (
        ("is_taken", ctypes.c_bool),
        ("is_in_a_call", ctypes.c_bool),
        ("is_paused", ctypes.c_bool),
        ("blocks_the_loop", ctypes.c_bool),
        ("locks_sqlite", ctypes.c_bool),  # Kept up only while it has a timeout.
        ("waits_for_siblings", ctypes.c_bool),
        ("_holds_a_lease", ctypes.c_bool),
        ("_execution_id", _Id),
        ("_token", _Id),
        ("native_id", ctypes.c_uint64),  # Of the thread that makes the call, or 0 for the loop.
        ("mark", ctypes.c_uint64),  # Of its path, if it is a parallel step's. Otherwise 0.
        ("calls", ctypes.c_uint32),  # Tells one call that has a timeout from the next.
        ("timeout", ctypes.c_double),  # Of the call in progress, or else 0.
        ("excused", ctypes.c_double),  # Seconds of it that another body took.
    )
    board: "Board"
    excused: float
    _holds_a_lease: bool
    _execution_id: "ctypes.Array[ctypes.c_uint8]"
    _token: "ctypes.Array[ctypes.c_uint8]"

    @property
    def lease(self) -> Lease | None:
        if not self._holds_a_lease:
            return None
        return Lease(UUID(bytes=bytes(self._execution_id)), UUID(bytes=bytes(self._token)))

    def hold(self, execution_id: UUID, token: UUID) -> None:
        self._execution_id = _Id.from_buffer_copy(execution_id.bytes)
        self._token = _Id.from_buffer_copy(token.bytes)
        self._holds_a_lease = True

    def enter(self, native_id: int) -> None:
        self.native_id, self.is_in_a_call = native_id, True

    def leave(self) -> None:
        self.is_in_a_call = False

    @contextmanager
    def timing(self, timeout: float) -> Iterator[None]:
        self.calls += 1
        self.is_paused = self.locks_sqlite = False
        self.excused, self.timeout = 0, timeout
        try:
            yield
        finally:
            self.timeout = 0

    def pause(self, is_paused: bool) -> None:
        self.is_paused = is_paused

    def excuse(self, seconds: float) -> None:
        self.excused += seconds

    @contextmanager
    def for_sibling(self, path: str) -> Iterator["Slot"]:
        slot = self.board.take()
        slot.mark, slot._execution_id, slot._token = mark(path), self._execution_id, self._token
        slot._holds_a_lease = self._holds_a_lease
        yield slot
        self.waits_for_siblings = False  # It has an outcome to commit.
        self.board.give_back(slot)

    @contextmanager
    def leaving_it_to_siblings(self) -> Iterator[None]:
        self.waits_for_siblings = True
        yield
        self.waits_for_siblings = False

    def clear(self) -> None:
        self._holds_a_lease = self.is_in_a_call = self.blocks_the_loop = self.is_taken = False
        self.timeout, self.mark, self.waits_for_siblings = 0, 0, False


class _Counts(ctypes.Structure):
    _fields_ = (
        ("pulse", ctypes.c_uint32),  # Goes up for as long as Python lets its threads run.
        ("megabytes", ctypes.c_uint32),  # The most that it has had.
        ("turns", ctypes.c_uint32),  # How often a slot has been taken.
        ("taken", ctypes.c_uint32),
        ("used", ctypes.c_uint32),  # No slot past these has ever been.
    )


class Board:
    """One process's."""

    def __init__(self, size: int) -> None:
        self.counts: _Counts = _shared(_Counts)
        # Pages that no parallel step has needed take no memory.
        self._all = _shared(Slot * (size * (1 + MOST_SIBLINGS)))
        self._used: list[Slot] = []
        self._free: list[Slot] = []
        self._lock = threading.Lock()

    @property
    def slots(self) -> list[Slot]:
        """Those that may be taken."""
        if len(self._used) != (used := self.counts.used):
            self._used = self._all[:used]
        return self._used

    def take(self) -> Slot:
        with self._lock:
            counts = self.counts
            slot: Slot = self._free.pop() if self._free else self._all[counts.used]
            counts.taken += 1
            counts.used = max(counts.used, counts.taken)
            counts.turns += 1
        slot.is_taken, slot.board = True, self
        return slot

    def give_back(self, slot: Slot) -> None:
        slot.clear()
        with self._lock:
            self._free.append(slot)
            self.counts.taken -= 1

    def clear(self) -> None:
        """For the supervisor, once the process has ended."""
        for slot in self.slots:
            slot.clear()
        self.counts.taken = self.counts.used = self.counts.megabytes = 0


class Activity:
    def __init__(self, processes: int, slots: int) -> None:
        self.boards = [Board(slots) for _ in range(processes)]

    def rest_mark(self) -> int | None:
        """None while any process works. Two equal marks mean that none worked in between."""
        counts = [board.counts for board in self.boards]
        return None if any(x.taken for x in counts) else sum(x.turns for x in counts)


def _shared(layout: Any) -> Any:
    return layout.from_buffer(mmap.mmap(-1, ctypes.sizeof(layout)))
