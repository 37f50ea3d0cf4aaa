"""Who is working, across the threads and processes of one command."""

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager


class Activity:
    """A counter for each thread, odd while it works, in memory that forked processes share.

    Each counter has one writer, so there is no lock for a killed process to leave held.
    """

    def __init__(self, processes: int, threads: int) -> None:
        layout = ctypes.c_uint32 * threads * processes
        self._counters = layout.from_buffer(mmap.mmap(-1, ctypes.sizeof(layout)))

    @contextmanager
    def working(self, process: int, thread: int) -> Iterator[None]:
        self._counters[process][thread] += 1
        try:
            yield
        finally:
            self._counters[process][thread] += 1

    def mark_dead(self, process: int) -> None:
        counters = self._counters[process]
        counters[:] = [count + count % 2 for count in counters]

    def rest_mark(self) -> int | None:
        """None while any thread works. Two equal marks mean that none worked in between."""
        counts = [count for counters in self._counters for count in counters]
        return None if any(count % 2 for count in counts) else sum(counts)
