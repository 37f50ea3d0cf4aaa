"""What is written as a run parks or ends, and what must be tidied in the same commit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.utils import timezone

from django_reactor.engine.answers import DONE, Answer, Halted, Wait
from django_reactor.engine.elements import report_unfinished_rollbacks
from django_reactor.statuses import AT_REST, Status
from django_reactor.storage import codec, failures, holds, interrupts, requests
from django_reactor.storage.journal import Journal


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

    def tidy() -> None:
        if run.has_holds:
            if halted:
                holds.free_unused_periods(run.id)
            rolled_back_whole = run.ending and answer is DONE
            holds.release(holds.of_run(run.id), periods="free" if rolled_back_whole else "spend")
        if run.has_side_rows:
            interrupts.close(run.id)
        if halted:
            report_unfinished_rollbacks(journal)
        if run.parent_id:
            requests.wake(run.parent_id, run.parent_element_id)

    untidy = halted or run.has_holds or run.has_side_rows or run.parent_id
    return Settlement(columns, tidy if untidy else None)
