"""Every schedule that this code declares, each with its reactor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django_reactor.definition.plan import Plan
from django_reactor.definition.registry import all_plans
from django_reactor.definition.schedules import Schedule


@dataclass(frozen=True, slots=True)
class Entry:
    plan: Plan
    schedule: Schedule
    #: For people: its reactor's, with a number if that has several.
    name: str
    #: What it is stored under, among its reactor's.
    key: str
    #: The keys of all its reactor's schedules, in order.
    lineup: tuple[str, ...]

    def prepare(self, tick: float) -> Callable[[], UUID]:
        """Works out and validates the inputs. What it returns starts the run."""
        reactor: Any = self.plan.reactor
        bound = reactor.parse(self.schedule.inputs_at(tick))
        return lambda: bound.start().id


def entries() -> list[Entry]:
    return [entry for plan in all_plans() for entry in entries_of(plan)]


def entries_of(plan: Plan) -> list[Entry]:
    schedules = plan.meta.schedules
    timings = [schedule.timing for schedule in schedules]
    lineup = tuple(f"{x} #{timings[:place].count(x) + 1}" for place, x in enumerate(timings))
    return [
        Entry(plan, schedule, f"{plan.name}#{number}" if lineup[1:] else plan.name, key, lineup)
        for number, (schedule, key) in enumerate(zip(schedules, lineup, strict=True), 1)
    ]
