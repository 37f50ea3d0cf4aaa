"""Keeps a process on the list of live workers, for one write every few seconds."""

import os
import socket
import time
from contextlib import suppress
from uuid import uuid4

from django.db import Error as DatabaseError

from django_reactor.conf import config
from django_reactor.models import Worker
from django_reactor.storage import workers
from django_reactor.worker.activity import Board
from django_reactor.worker.options import WorkerOptions, database_is_in_memory
from django_reactor.worker.trouble import Trouble

_SHORTEST_TERM = 3.0
_REPORTS_IN_A_TERM = 3


class Presence:
    def __init__(self, options: WorkerOptions, board: Board) -> None:
        self._board = board
        self._row = Worker(
            id=uuid4(),
            host=socket.gethostname(),
            pid=os.getpid(),
            queues=list(options.queues),
            threads=options.threads,
            concurrency=options.concurrency,
            started_at=time.time(),
        )
        self._trouble = Trouble("Reporting to the list of workers")
        self._next_report = 0.0
        # No other process could look, and a write there would fail a step's rather than wait.
        self._is_wanted = not database_is_in_memory()

    def report_if_due(self) -> None:
        if not self._is_wanted or time.monotonic() < self._next_report:
            return
        term = max(config().lease / 3, _SHORTEST_TERM)
        self._next_report = time.monotonic() + term / _REPORTS_IN_A_TERM
        self._row.load = self._board.counts.taken
        with self._trouble.survived():
            workers.report(self._row, term)

    def sign_out(self) -> None:
        if self._is_wanted:
            with suppress(DatabaseError):  # Then it lapses.
                workers.sign_out(id=self._row.id)
