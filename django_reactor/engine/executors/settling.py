"""What is written as a run parks or ends, and what must be tidied in the same commit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.utils import timezone

from django_reactor import codec
from django_reactor.codec import failures
from django_reactor.definition import registry
from django_reactor.definition.limits import Period
from django_reactor.definition.plan import Plan
from django_reactor.engine import run_rows
from django_reactor.engine.correlation import expecting, foresight
from django_reactor.engine.nodes.map.elements import report_unfinished_rollbacks
from django_reactor.engine.unit_results import UNIT
from django_reactor.errors import CodeMismatch
from django_reactor.state import parts
from django_reactor.state.answers import DONE, Answer, Halted, Wait
from django_reactor.statuses import AT_REST, FINISHED, Status
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.journal.batch import Shortcut
from django_reactor.storage.journal.free_keys import Swap
from django_reactor.storage.journal.journal import Journal
from django_reactor.storage.limits import holds
from django_reactor.storage.queueing import requests
from django_reactor.storage.runs import failed_hooks, part_requests

if TYPE_CHECKING:
    from django_reactor.models import Execution


@dataclass(frozen=True, slots=True)
class Settlement:
    columns: dict[str, Any]
    tidy: Callable[[], object] | None = None


def parking(journal: Journal, wait: Wait, *, turning_back: bool) -> Settlement:
    run = journal.execution
    status = Status.ROLLING_BACK if turning_back and wait.status not in AT_REST else wait.status
    columns = {"status": status.value}
    if status == Status.BLOCKED:
        columns["reason"] = wait.reason
    if wait.failure:
        columns["failure"] = failures.dumps(wait.failure)
    if status not in AT_REST or not run.has_holds:
        return Settlement(columns)
    return Settlement(columns, partial(holds.release, holds.mutexes(holds.of_run(run.id))))


def finishing(journal: Journal, answer: Answer, value: codec.Tree) -> Settlement:
    run, halted = journal.execution, isinstance(answer, Halted)
    columns: dict[str, Any] = {"finished_at": timezone.now()}
    if isinstance(answer, Halted):
        journal.flush()
        columns |= {"status": Status.HALTED.value, "reason": answer.reason, "waiting_for": ""}
    elif run.ending:
        columns |= {"status": run.ending}
    else:
        columns |= {"status": Status.COMPLETED.value, "value": codec.dumps(value)}

    has_side_rows = run.has_side_rows and (
        halted or bool(run.ending) or _declares(run, _has_interrupts)
    )

    def tidy() -> None:
        if run.has_holds:
            _release_holds(journal, answer)
        if has_side_rows:
            interrupts.close(run.id)
            if _declares(run, foresight.askers):
                journal.expect_nothing()
        if halted:
            report_unfinished_rollbacks(journal)
        if run.parent_id:
            _tell_parent(run, run.parent_id, columns)

    if halted or has_side_rows or run.parent_id:
        return Settlement(columns, tidy)
    return Settlement(columns, _cut_short(journal, tidy) if run.has_holds else None)


def _release_holds(journal: Journal, answer: Answer) -> None:
    run = journal.execution
    if isinstance(answer, Halted):
        holds.free_unused_periods(run.id)
    rolled_back_whole = run.ending and answer is DONE
    holds.release(holds.of_run(run.id), periods="free" if rolled_back_whole else "spend")
    if run.kept_until or _declares(run, _has_periods):
        _note_marks(journal)


def _note_marks(journal: Journal) -> None:
    journal.set(kept_until=holds.marks_ends(journal.run_id).get(journal.run_id, 0))


def _cut_short(journal: Journal, release: Callable[[], object]) -> Callable[[], object]:
    holdings = journal.holdings
    if holdings.in_lines or not holdings.has_found_any_free:
        return release
    freed = tuple(key for keys in holdings.untouched.values() for key in keys)
    return Shortcut(release, Swap(journal.run_id, freed))


def after_parts(journal: Journal) -> Settlement:
    """The run is as it was, but for its reason and the hooks that have failed."""
    journal.flush()
    run = journal.execution
    _, newest = part_requests.newest(run.id)
    columns = {
        "status": newest.status,
        "reason": newest.reason,
        "outline": parts.unmarked(run.outline),
        "rollback_failed": bool(failed_hooks.outstanding(run, most=1)),
        "stranded_at": None,
    }

    def tidy() -> None:
        if run.has_holds:
            holds.release(holds.mutexes(holds.of_run(run.id)))
        if run.kept_until:
            _note_marks(journal)
        if run.parent_id:  # Its reader may have found it aborted.
            requests.wake(run.parent_id, run.parent_element_id)

    return Settlement(columns, tidy)


def _tell_parent(unit: "Execution", parent_id: UUID, ending: dict[str, Any]) -> None:
    requests.wake(parent_id, unit.parent_element_id)
    if not expecting.is_read_for_an_id(unit.parent_path, registry.all_plans()):
        return
    parent = requests.lock(parent_id, whole=True)
    if parent and not parent.ending and parent.status not in FINISHED:
        # Ahead of the rest of this commit, so that the id can be read from the unit's value.
        requests.write_ahead(unit.id, ending)
        expecting.tell(parent, unit.parent_path, codec.handle(UNIT, str(unit.id)))


def _declares(run: "Execution", test: Callable[[Plan], object]) -> bool:
    try:
        return bool(test(run_rows.plan_of(run)))
    except CodeMismatch:  # A halt needs none of the run's code.
        return True


def _has_periods(plan: Plan) -> bool:
    return any(isinstance(limit, Period) for limit in plan.all_limits)


def _has_interrupts(plan: Plan) -> bool:
    return any(step.kind == "interrupt" for _, step in plan.all_steps())
