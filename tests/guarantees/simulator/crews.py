"""Parallel bodies with no threads: the seed says when each takes effect, and when it returns."""

from contextvars import ContextVar, copy_context
from copy import copy
from functools import partial

from django_reactor.engine.concurrent.runtime import ConcurrentRuntime
from django_reactor.engine.parallel.crews import crew_for

#: In a body that a crew was given: the `Moment` at which that was.
sent_off = ContextVar("sent_off", default=None)


class SeededCrew:
    """For a runtime that blocks."""

    def __init__(self, runtime, random):
        self._runtime, self._random = runtime, random
        self._away, self._ended = [], []

    def reserving(self, needs):
        return self._runtime.reserving(needs)

    def send_off(self, job):
        self._away.append((job, partial(copy_context().run, job.attempt, copy(self._runtime))))

    def returned(self, patience):
        random = self._random
        if patience is not None and random.random() < (0.3 if patience else 0.8):
            return None
        while self._away and (not self._ended or random.random() < 0.3):
            job, attempt = self._away.pop(random.randrange(len(self._away)))
            job.catching(attempt)
            self._ended.append(job)
        return self._ended.pop(random.randrange(len(self._ended)))

    def close(self, *, waiting):
        assert self._away == self._ended == [], "a group ended with a body in flight"


def crew_in(simulation, runtime):
    """Stands in for `crew_for`. A body counts as started from when its crew is given it."""
    if isinstance(runtime, ConcurrentRuntime):
        crew = crew_for(runtime)
    elif simulation.takes_turns:
        return None
    else:
        crew = SeededCrew(runtime, simulation.random)

    def send_off(job, send=crew.send_off):
        context = copy_context()
        context.run(sent_off.set, simulation.world.now())
        context.run(send, job)

    crew.send_off = send_off
    return crew
