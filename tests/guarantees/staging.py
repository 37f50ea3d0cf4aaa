"""Stages a race between two connections, once for each moment at which they can meet."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from unittest.mock import patch

from django.db import connection

from django_reactor import ReactorError
from django_reactor.engine.execute import execute_on_worker
from django_reactor.models import Execution
from django_reactor.storage.db.database import Now
from django_reactor.storage.queueing import claims
from django_reactor.storage.rescue import rescue
from tests.guarantees import effort
from tests.guarantees.simulator.wire import Fault, Wire

#: A rival that has not finished by then is taken to wait for a lock. Either way is a valid race.
_BLOCKED_AFTER = 0.06


class Race(Wire):
    def __init__(self, moment, number, pool):
        super().__init__(Fault("meet", moment, number), self._on_a_pause)
        self._pool, self._rival, self._started = pool, None, None

    def between(self, first, rival):
        """Stop `first` at this race's moment, while `rival` goes as far as it can in a thread.

        Returns what each returned, or the `ReactorError` that it raised.
        """
        self._rival = rival
        with self.installed(), self.process():
            outcome = _outcome(first)
        started = self._started or self._pool.submit(_outcome, rival)
        return outcome, started.result()

    def strike(self):
        self._started = self._pool.submit(_outcome, self._rival)
        wait([self._started], None if self.connection.autocommit else _BLOCKED_AFTER)

    def _on_a_pause(self):
        if self.is_due("pause"):
            self.strike()


def races(moments=("pause", "before", *["statement"] * effort.THOROUGH)):
    """One for each gap between transactions, and each commit with its locks still held."""
    with ThreadPoolExecutor(1) as pool:
        try:
            for moment in moments:
                for number in count():
                    yield (race := Race(moment, number, pool))
                    if not race.struck:
                        break
        finally:
            pool.submit(lambda: connection.close()).result()


def due(**which):
    rows = Execution.objects.filter(due_at__lte=Now(), **which).order_by("id")
    return list(rows.values_list("id", flat=True))


def carry(execution):
    execute_on_worker(execution, threading.Event())


def work(**which):
    """Be a worker for one job, if one of these executions is due."""
    for execution_id in due(**which):
        if execution := claims.claim(execution_id):
            return carry(execution)
    return None


def take_over(execution_id):
    """Let a lease lapse, and have the reaper look."""
    Execution.objects.filter(id=execution_id, token__isnull=False).update(lease_until=1)
    with patch.object(rescue, "beat_interval", return_value=0):
        rescue.Rescuer().sweep()


def _outcome(function):
    try:
        return function()
    except ReactorError as error:
        return error
