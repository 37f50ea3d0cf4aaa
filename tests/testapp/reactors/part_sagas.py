"""Reactors that have one part undone."""

import threading

from django_reactor import Lock, Period, Run, sleep, step
from django_reactor.engine.execute import execute_on_worker
from django_reactor.storage.queueing import claims
from tests.testapp.reactors.scenario_script import Act, chain


class AsksToUndoA(Act):
    def undo(self):
        Run(self.context.run_id).undo(only="a", background=True)


def carry(run):
    """As a worker would, but only until it parks."""
    execute_on_worker(claims.claim(run.id), threading.Event())


ON_ABORT = {x: chain(f"OnAbort_{x}", {"on_abort": x}) for x in ("manual", "undo", "resume")}
AsksForMore = chain("AsksForMore", c=step(AsksToUndoA))
HoldsTheLock = chain("HoldsTheLock", {"limits": [Lock("parts")]}, b=sleep(3600))
Impatient = chain("ImpatientPart", {"limits": [Lock("parts", rollback_wait=0)]})
Limited = chain(
    "LimitedPart",
    {"limits": [Lock("parts")]},
    a=step(Act, limits=[Period("part a", "month")]),
    b=step(Act, limits=[Period("part b", "month")]),
)
