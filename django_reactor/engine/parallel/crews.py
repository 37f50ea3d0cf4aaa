"""Where the bodies of parallel steps run: on threads of their own, or among a worker's runs."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from django_reactor import internals
from django_reactor.engine.bodies import loop
from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.runtime import ConcurrentRuntime
from django_reactor.engine.concurrent.seats import CallersSeat, GuestSeat
from django_reactor.engine.runtime import Needs, Runtime
from django_reactor.storage.db import database

_taking_turns = False


@dataclass(slots=True, eq=False)
class Job:
    path: str
    needs: Needs
    #: Makes one attempt, with the runtime that it is given.
    attempt: Callable[[Runtime], None]
    error: BaseException | None = None

    def catching(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            self.error = error


class Crew(Protocol):
    def reserving(self, needs: Needs) -> AbstractContextManager[None]:
        """As `Runtime.reserving`. Siblings share one place."""

    def send_off(self, job: Job) -> None:
        """Within `reserving`."""

    def returned(self, patience: float | None) -> Job | None:
        """The next job to end, if one does within so many seconds."""

    def close(self, *, waiting: bool) -> None:
        """Once every job has returned, or else without `waiting` for those that have not."""


@contextmanager
def taking_turns() -> Iterator[None]:
    """For the test kit: no bodies of one run overlap in this process."""
    global _taking_turns
    before, _taking_turns = _taking_turns, True
    try:
        yield
    finally:
        _taking_turns = before


def crew_for(runtime: Runtime) -> Crew | None:
    """None where bodies must take turns."""
    if isinstance(runtime, ConcurrentRuntime):
        return _WorkersCrew(runtime)
    # Under gevent, Django would refuse every query while an `async def` sibling's loop ran.
    can_overlap = not _taking_turns and loop.can_be_shared() and not database.is_private()
    return _Threads(runtime) if can_overlap else None


class _Threads:
    """They and their connections last as long as the group, so a web process keeps none."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._seats = Pool[GuestSeat](lambda: CallersSeat().started())
        self._ended: SimpleQueue[tuple[Job, float]] = SimpleQueue()

    def reserving(self, needs: Needs) -> AbstractContextManager[None]:
        return nullcontext()

    def send_off(self, job: Job) -> None:
        runtime, context = copy(self._runtime), copy_context()
        runtime.seconds_in_bodies = 0

        def sit(seat: GuestSeat) -> None:
            internals.adopt_locals()
            runtime.sessions = seat.sessions
            with seat.lending_its_caches():
                seat.do(partial(job.attempt, runtime))

        def work(seat: GuestSeat) -> None:
            job.catching(partial(context.run, sit, seat))
            self._seats.release(seat)
            self._ended.put((job, runtime.seconds_in_bodies))

        self._seats.ask(lambda seat: seat.give(partial(work, seat)))

    def returned(self, patience: float | None) -> Job | None:
        with suppress(Empty):
            job, seconds = self._ended.get(timeout=patience)
            self._runtime.seconds_in_bodies += seconds
            return job
        return None

    def close(self, *, waiting: bool) -> None:
        for seat in self._seats.made:
            seat.give(None)
        for seat in self._seats.made if waiting else ():
            seat.join()


@dataclass(slots=True)
class _Place:
    """The one seat that a run takes from `--threads`, however many of its bodies overlap."""

    kept: ExitStack = field(default_factory=ExitStack)
    users: int = 0
    #: None while a body is on it.
    seat: GuestSeat | None = None


class _WorkersCrew:
    """Each job is a fiber, so all of this stays on the engine's thread."""

    def __init__(self, runtime: ConcurrentRuntime) -> None:
        self._runtime, self._household = runtime, runtime.household
        self._places = {Needs.THREAD: _Place(), Needs.LOOP_AND_THREAD: _Place()}
        self._ended: deque[Job] = deque()
        self._wake: Callable[[object], None] | None = None
        self._away = 0

    @contextmanager
    def reserving(self, needs: Needs) -> Iterator[None]:
        if (place := self._places.get(needs)) is None:
            yield
            return
        if not place.users:
            taking = self._runtime.seat_for(needs, has_company=bool(self._away))
            place.seat = place.kept.enter_context(taking)
        place.users += 1
        try:
            yield
        finally:
            place.users -= 1
            if not place.users:
                place.kept.close()

    def send_off(self, job: Job) -> None:
        def work() -> None:
            with self._seat(job.needs) as seat, self._runtime.sibling(job.path, seat) as runtime:
                job.catching(partial(job.attempt, runtime))
            self._ended.append(job)
            self._ring(self._wake)

        self._away += 1
        self._household.scheduler.spawn(work, copy_context())

    def returned(self, patience: float | None) -> Job | None:
        if not self._ended and patience != 0:
            wake, wait = fibers.waiter()
            self._wake = wake
            if patience is not None:
                self._household.scheduler.call_in(patience, lambda _: self._ring(wake))
            with self._runtime.watch.display.leaving_it_to_siblings():
                wait()
        self._away -= bool(self._ended)
        return self._ended.popleft() if self._ended else None

    def close(self, *, waiting: bool) -> None:
        """Its seats are the worker's."""

    def _ring(self, wake: Callable[[object], None] | None) -> None:
        if wake and wake is self._wake:
            self._wake = None
            wake(None)

    @contextmanager
    def _seat(self, needs: Needs) -> Iterator[GuestSeat | None]:
        if (place := self._places.get(needs)) is None:
            yield None
        elif seat := place.seat:
            place.seat = None
            yield seat
            place.seat = seat
        else:
            wake, wait = fibers.waiter()
            self._household.extras.ask(wake)
            yield (extra := wait())
            self._household.extras.release(extra)
