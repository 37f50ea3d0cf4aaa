"""`sleep`: a timer in the database."""

from datetime import datetime

from django_reactor.definition.constructs.sleep import SleepDefinition
from django_reactor.definition.durations import seconds, time_left
from django_reactor.engine import moments
from django_reactor.engine.node import Node
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import Answer
from django_reactor.state.history import STARTED


class SleepNode(Node[SleepDefinition], kinds=("sleep",)):
    def run(self, scope: Scope) -> Answer:
        runtime = scope.executor.runtime
        if (record := scope.history(self.step.name).opening) is None:
            record = scope.new_record(self.step)
            record.wake_at = _epoch_of(scope.evaluate(self.step.duration), runtime.now())
            scope.record(record, STARTED)
        wait = scope.executor.sleep(f"the sleep {record.path} to end", record.wake_at or 0)
        return wait or scope.complete(self.step, None, attempt=1)


def _epoch_of(when: object, now: float) -> float:
    if not isinstance(when, datetime):
        return now + seconds(time_left(when), "A sleep")
    return moments.epoch_of(when)
