"""Finds the runs that the code at hand could not continue or undo. It only reads."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from django_reactor import codec
from django_reactor.definition.plan import Plan
from django_reactor.engine import deploys, run_rows
from django_reactor.engine.node import of_record
from django_reactor.errors import CodeMismatch
from django_reactor.inspection.descent import Level, RecordedStep
from django_reactor.models import Execution
from django_reactor.state import history
from django_reactor.state.history import SUCCESSES
from django_reactor.statuses import FINISHED, Kind, Status
from django_reactor.storage.db import database, tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.journal import records
from django_reactor.storage.maps import maps

PAGE_SIZE = 200


def stranded_runs() -> Iterator[tuple[Execution, list[str]]]:
    """Each run with work outstanding that this code could not do, and the reasons."""
    for run in _with_work_outstanding():
        try:
            reasons = _Check(run).reasons()
        except tables.Map.DoesNotExist:
            continue  # It ended and was pruned while it was being read.
        if reasons:
            yield run, reasons


def _with_work_outstanding() -> Iterator[Execution]:
    """A page at a time, each one a range of the index on status."""
    runs = tables.Execution.objects.exclude(kind=Kind.LANE).order_by("id")
    # The check comes before `migrate` in a deploy.
    runs = runs.defer(*database.columns_to_come(tables.Execution))
    for status, rollback_failed in product(Status, (False, True)):
        if status in FINISHED and not rollback_failed:
            continue
        # Django writes `= False` as `NOT column`, for which SQLite uses no index.
        alike = rest = runs.filter(status=status, rollback_failed__in=[rollback_failed])
        while page := list(rest[:PAGE_SIZE]):
            yield from page
            rest = alike.filter(id__gt=page[-1].id)
    # A finished run is due or leased only while a part of it is undone.
    for moving in ("due_at__gte", "lease_until__gte"):
        states = (
            runs.filter(**{moving: 0}).order_by().values_list("id", "status", "rollback_failed")
        )
        for chunk in chunks(
            pk for pk, status, failed in states if status in FINISHED and not failed
        ):
            yield from runs.filter(id__in=chunk)


class _Check:
    """Asks of a run's records the questions that the engine would."""

    def __init__(self, run: Execution) -> None:
        self.run = run
        #: In order and without repeats, since every element of a map gives the same ones.
        self.found: dict[str, None] = {}

    def reasons(self) -> list[str]:
        run = self.run
        if plan := self._ask(run_rows.plan_of, run):
            is_live = run.status not in FINISHED
            if is_live and self._ask(deploys.outline_to_go_on, run.outline, plan) is None:
                self._ask(deploys.outline_accepting_losses, run, plan)
            histories_by_prefix = history.fold(records.of_run(run.id))
            self._level(plan, Level(plan, histories_by_prefix, inputs=codec.loads(run.inputs)))
        self._stored(run.inputs, run.setup)
        if run.has_side_rows:
            answered = tables.Interrupt.objects.filter(execution_id=run.id).exclude(payload="")
            self._stored(*answered.values_list("payload", flat=True))
        return list(self.found)

    def _level(self, plan: Plan, level: Level) -> None:
        for name, field in plan.inputs.fields.items():
            if field.required and name not in level.inputs and name not in level.histories:
                self._ask(deploys.default_added_since, plan, name)
        recorded_steps = level.recorded_steps()
        for name, past in level.histories.items():
            if past.owed and not past.outstanding:
                continue
            for record in past.records:
                self._stored(record.arguments, record.value)
            if recorded := recorded_steps.get(name):
                self._step(plan, recorded)

    def _step(self, plan: Plan, recorded: RecordedStep) -> None:
        past, last = recorded.history, recorded.history.last()
        if recorded.namesake and not (last and last.status in SUCCESSES) and not self.run.ending:
            self._ask(deploys.require_kind, recorded.namesake, recorded.kind)
        if past.owed:
            self._ask(of_record(plan, recorded.name, past).require_hook, past, past.owed)
        if recorded.step and recorded.mismatch:
            self.found[str(recorded.mismatch)] = None
        if recorded.step and recorded.child_plan:
            for level in recorded.below(self._elements(recorded.path)):
                self._level(recorded.child_plan, level)

    def _elements(self, path: str) -> Iterator[maps.Element]:
        for element in maps.owing(maps.get(self.run.id, path), self.run.round + 1):
            self._stored(element.item)
            yield element

    def _stored(self, *texts: str) -> None:
        for text in filter(None, texts):
            self.found |= dict.fromkeys(codec.unreadable(codec.loads(text)))

    def _ask(self, question: Callable[..., Any], *arguments: object) -> Any:
        """Its answer, or None once its objection is noted."""
        try:
            return question(*arguments)
        except CodeMismatch as objection:
            self.found[str(objection)] = None
            return None
