"""The part of a run's journal that one page shows: the run's own, or one map element's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from django.db.models import QuerySet
from django.db.models.functions import Substr

from django_reactor import codec
from django_reactor.codec import large
from django_reactor.codec.tree import Unread
from django_reactor.definition.plan import Plan, construct_class
from django_reactor.engine import run_rows
from django_reactor.errors import CodeMismatch
from django_reactor.inspection import hints
from django_reactor.inspection.descent import Level
from django_reactor.inspection.elements import Progress, progress_of_maps
from django_reactor.models import ElementOutcome, Execution, ProgressReport, StepRecord
from django_reactor.state import history
from django_reactor.state.history import STARTED, SUCCESSES
from django_reactor.state.record import COLUMNS, Record
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.reports.reports import Reported, of_attempts
from django_reactor.storage.runs import queries

_MAX_KEPT = 100
#: Longer values and arguments stay in the database until something reads them.
_LONGEST_READ = 4096
_MAY_BE_LONG = ("arguments", "value")
#: A page reads this many of those results, if they are no longer than that.
_MOST_ABRIDGED, _LONGEST_ABRIDGED = 5, 200_000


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

    @cached_property
    def succeeded(self) -> set[str]:
        return {
            x.path for _, x in self.records if x.action == history.RUN and x.status in SUCCESSES
        }

    @property
    def results(self) -> dict[str, codec.Tree]:
        """By path, in the order that they completed, with those of composed children."""
        return {path: codec.loads(text) for path, (_, text) in self._results.items()}

    @property
    def modest_results(self) -> dict[str, str | None]:
        """The same as they are stored, with None for each that is too much to read for a glance."""
        long = [pk for pk, text in self._results.values() if pk and type(text) is Unread]
        rows = StepRecord.objects.filter(id__in=long[:_MOST_ABRIDGED])
        heads = rows.values_list("id", Substr("value", 1, _LONGEST_ABRIDGED + 1))
        whole: dict[int | None, str] = {
            pk: text for pk, text in heads if len(text) <= _LONGEST_ABRIDGED
        }
        return {
            path: whole.get(pk) if type(text) is Unread else text
            for path, (pk, text) in self._results.items()
        }

    @cached_property
    def reports(self) -> dict[tuple[str, str], Reported]:
        """By path and action, what each latest attempt has said of its progress."""
        records = [*(record for _, record in self.records), *self.in_flight]
        latest = {(x.path, x.action): x for x in records if x.attempt}
        is_stored = hints.may_have(self.run, ProgressReport)
        return of_attempts(self.run.id, latest.values(), stored_too=is_stored)

    @property
    def reporting(self) -> list[tuple[str, Reported]]:
        """The same by name, for people. A run has those of the elements that are in flight."""
        return [
            (path if action == history.RUN else f"{action} {path}", reported)
            for (path, action), reported in self.reports.items()
            if path.startswith(self.prefix)
        ]

    @cached_property
    def _results(self) -> dict[str, tuple[int | None, str]]:
        return {
            record.path.removeprefix(self.prefix): (pk, record.value)
            for pk, record in self.records
            if record.action == history.RUN and record.status in SUCCESSES and record.value
        }


def read(records: QuerySet[StepRecord]) -> list[Numbered]:
    columns = (Substr(x, 1, _LONGEST_READ + 1) if x in _MAY_BE_LONG else x for x in COLUMNS)
    found: list[Numbered] = []
    # Sorted here, so that the planner is never tempted to walk the primary key.
    for pk, *row in sorted(records.values_list("id", *columns)):
        found.append((pk, record := Record(*row)))
        for column in _MAY_BE_LONG:
            if len(getattr(record, column)) > _LONGEST_READ:
                setattr(record, column, text := Unread(large.MARK))
                text.fetch = partial(_in_full, pk, column)
    return found


def _in_full(record_id: int, column: str) -> str:
    text: str = StepRecord.objects.values_list(column, flat=True).get(id=record_id)
    return text
