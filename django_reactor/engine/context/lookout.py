"""`context.cancelled`. One thread looks, for all the bodies in this process that have asked."""

import logging
import os
import threading
import time
from collections.abc import Sequence

from django.utils import timezone

from django_reactor.engine.executor import Executor
from django_reactor.engine.moments import earliest
from django_reactor.internals import running_loop
from django_reactor.offloop import off_loop
from django_reactor.state.record import Record
from django_reactor.storage.db import clock
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.storage.queueing import requests

logger = logging.getLogger("django_reactor")

_LOOK_EVERY, _LEAST_PAUSE = 0.25, 0.05
#: How long the first read waits for an answer, if the body has been running for a while.
_PATIENCE = 1.0
_IDS_AT_ONCE = 400


class Vigil:
    """Call it to learn whether one call of a body is cancelled. Until then it does nothing."""

    is_cancelled = False
    looked: threading.Event | None = None
    _looked_at = 0.0

    def __init__(self, executor: Executor, record: Record) -> None:
        self.executor, self._record = executor, record

    def __call__(self) -> bool:
        if self.executor.is_called_off:
            return True
        if not self.executor.journal.is_visible:
            self._look_from_here()
        elif self.looked is None:
            looked = self.begin()
            # The commit that named this call has read the requests.
            age = (timezone.now() - self._record.started_at).total_seconds()
            if age > _LOOK_EVERY and running_loop() is None:
                looked.wait(_PATIENCE)
        return self.is_cancelled

    def begin(self) -> threading.Event:
        looked = self.looked = threading.Event()
        if self.executor.journal.is_visible:
            _lookout.add(self)
        return looked

    @property
    def is_over(self) -> bool:
        return self.is_cancelled or not self.executor.is_in_flight(self._record)

    def _look_from_here(self) -> None:
        """Within a test's transaction, which no other connection can see into."""
        if not self.is_over and time.perf_counter() - self._looked_at > _LOOK_EVERY:
            self._looked_at = time.perf_counter()
            off_loop(lambda: _look([self]))


def _look(vigils: Sequence[Vigil]) -> None:
    executions = [vigil.executor.execution for vigil in vigils]
    ids = {pk for execution in executions for pk in (execution.id, execution.run_id)}
    found = {
        pk: x for some in chunks(ids, _IDS_AT_ONCE) for pk, x in requests.standing(some).items()
    }
    now = clock.now()
    for vigil, execution in zip(vigils, executions, strict=True):
        deadline = earliest(vigil.executor.deadline, vigil.executor.outer_deadline)
        token, stops = found.get(execution.id, (None, True))
        vigil.is_cancelled = (
            stops
            or token != execution.token
            or found.get(execution.run_id, (None, True))[1]
            or (deadline is not None and now >= deadline)
        )
        if vigil.looked:
            vigil.looked.set()


class _Lookout:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._vigils: list[Vigil] = []
        self._lock = threading.Lock()
        self._is_looking = False
        self._has_news = threading.Event()

    def add(self, vigil: Vigil) -> None:
        with self._lock:
            self._vigils.append(vigil)
            self._has_news.set()
            if not self._is_looking:
                threading.Thread(target=self._keep, name="reactor-lookout", daemon=True).start()
                self._is_looking = True

    def _keep(self) -> None:
        failing, lifeline = False, Lifeline("telling bodies that they are cancelled")
        while vigils := self._live():
            try:
                with lifeline.in_use():
                    _look(vigils)
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning(
                        "Could not look for cancellations, and will try again: %r", error
                    )
                failing = True
                lifeline.close()
            time.sleep(_LEAST_PAUSE)
            self._has_news.wait(_LOOK_EVERY)
        lifeline.close()

    def _live(self) -> list[Vigil]:
        with self._lock:
            self._vigils = [vigil for vigil in self._vigils if not vigil.is_over]
            self._has_news.clear()
            self._is_looking = bool(self._vigils)
            return [*self._vigils]


_lookout = _Lookout()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lookout.reset)
