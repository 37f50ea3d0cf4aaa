"""The part of a run's journal that one page shows: the run's own, or one map element's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet

from django_reactor import codec
from django_reactor.definition.plan import Plan, construct_class
from django_reactor.engine import run_rows
from django_reactor.errors import CodeMismatch
from django_reactor.inspection.descent import Level
from django_reactor.inspection.elements import Progress, progress_of_maps
from django_reactor.models import ElementOutcome, Execution, StepRecord
from django_reactor.state import history
from django_reactor.state.history import STARTED, SUCCESSES
from django_reactor.state.record import COLUMNS, Record
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.runs import queries

_MAX_KEPT = 100


#: A record with the id of its row. One that is still in flight has none.
Numbered = tuple[int | None, Record]


@dataclass
class Excerpt:
    run: Execution
    element: ElementOutcome | None = None

    @property
    def prefix(self) -> str:
        return f"{self.element.map.path}[{self.element.index}]." if self.element else ""

    @cached_property
    def plan(self) -> Plan | None:
        """None if this code no longer has it."""
        with suppress(CodeMismatch):
            plan = run_rows.plan_of(self.run)
            if self.element is None:
                return plan
            found = plan.steps_at(self.element.map.path)
            return next((step.children[0] for _, step in found if step.has_elements), None)
        return None

    @cached_property
    def records(self) -> list[Numbered]:
        """Oldest first, ending with what is running now."""
        element_id = self.element.id if self.element else None
        stored = read(queries.records(self.run.id).filter(element_id=element_id).order_by())
        return stored + [(None, e) for e in self.in_flight if e.element_id == element_id]

    @cached_property
    def in_flight(self) -> list[Record]:
        return queries.in_flight(self.run.id)

    @cached_property
    def top(self) -> Level:
        return Level(self.plan, history.fold(record for _, record in self.records), self.prefix)

    @cached_property
    def maps(self) -> dict[str, Progress]:
        openings = (record for _, record in self.records if record.status == STARTED)
        begun = [record.path for record in openings if construct_class(record.kind).has_elements]
        return progress_of_maps(self.run, begun)

    @cached_property
    def kept_payloads(self) -> list[str]:
        """The paths of the first few interrupts that have had their payloads early."""
        if not (self.run.has_side_rows and self.plan and self.plan.takes_early):
            return []
        kept = interrupts.kept(self.run.id).filter(path__startswith=self.prefix)
        return list(kept.values_list("path", flat=True)[:_MAX_KEPT])

    @property
    def succeeded(self) -> set[str]:
        return {
            x.path for _, x in self.records if x.action == history.RUN and x.status in SUCCESSES
        }

    @property
    def results(self) -> dict[str, codec.Tree]:
        """By path, in the order that they completed, with those of composed children."""
        return {
            record.path.removeprefix(self.prefix): codec.loads(record.value)
            for _, record in self.records
            if record.action == history.RUN and record.status in SUCCESSES and record.value
        }


def read(records: QuerySet[StepRecord]) -> list[Numbered]:
    # Sorted here, so that the planner is never tempted to walk the primary key.
    return [(pk, Record(*row)) for pk, *row in sorted(records.values_list("id", *COLUMNS))]
