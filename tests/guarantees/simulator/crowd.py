"""The concurrent runtime with no threads: the seed says who goes next, and who shares a commit."""

from contextlib import nullcontext, suppress
from functools import partial
from unittest.mock import patch

from django.db import InterfaceError, OperationalError, connections

from django_reactor.engine.concurrent import committer
from django_reactor.engine.concurrent.household import Household
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.engine.concurrent.runtime import ConcurrentRuntime
from django_reactor.engine.execute import execute_with
from django_reactor.storage.journal.group_commits import write
from django_reactor.storage.sessions.desks import Desk
from django_reactor.worker.activity import Board
from tests.guarantees.simulator.wire import Interrupted, Killed


class Seat:
    """Keeps what it is given until the crowd picks it."""

    thread_id, native_id, lending_its_caches = 0, 0, nullcontext

    def __init__(self, seats, databases):
        self.sessions, self.jobs = Desk(databases), []
        self.give = self.jobs.append
        seats.append(self)

    def do(self, job):
        return job()


class Crowd:
    def __init__(self, random, stopping, group_sizes):
        self._random, self._stopping, self._group_sizes = random, stopping, group_sizes
        self._seats, own = [], connections.all()
        self._household = household = Household(threads=1)
        seat = partial(Seat, self._seats, own)
        household.threads = Pool(seat, random.choice([1, 3]))
        household.clerks = Pool(seat, random.choice([1, 2]))
        household.helpers, household.extras = Pool(seat), Pool(seat)
        household.desks = Pool(partial(Desk, own), 2)

    def carry(self, executions, alive):
        """Until all have ended or parked. Each then leaves the set `alive`."""
        household, random = self._household, self._random
        alive &= {execution.id for execution in executions}

        def execute(execution):
            runtime = ConcurrentRuntime(execution, household, self._stopping, Board(1).take())
            try:
                with suppress(Killed, Interrupted, OperationalError, InterfaceError):
                    execute_with(execution, runtime)
            finally:
                alive.remove(execution.id)

        for execution in executions:
            household.start(partial(execute, execution))
        while alive:
            busy = [seat for seat in self._seats if seat.jobs]
            if random.random() < 0.01:
                household.threads.turn_away(everyone=True)
            elif busy and random.random() < 0.6:
                random.choice(busy).jobs.pop(0)()
            elif random.random() < 0.7:
                household.scheduler.run_ready(0)
            else:
                with patch.object(committer.group_commits, "write", self._write):
                    household.committer.send()
        household.scheduler.dismiss()

    def _write(self, members):
        self._group_sizes.append(len(members))
        try:
            return write(members)
        except (Killed, Interrupted) as error:
            # So that every member unwinds. Nothing that a killed one sends from now on arrives.
            raise OperationalError from error
