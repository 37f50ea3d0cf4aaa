"""Reading an async unit: a step that names one waits until it has finished."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor import codec
from django_reactor.conf import config
from django_reactor.engine import run_rows
from django_reactor.engine.limits import deadlocks
from django_reactor.engine.scope import Scope
from django_reactor.errors import LimitTimeout
from django_reactor.state.answers import Wait
from django_reactor.state.holders import Holder
from django_reactor.statuses import FINISHED, StepStatus
from django_reactor.storage.limits import holds, waits
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: The tag of a unit that a step has started. A `Run` that a step merely returns is not waited for.
UNIT = "unit"


def wait_for(scope: Scope, names: Iterable[str]) -> Wait | None:
    for name in names:
        unit_id = codec.handle_text(scope.results.get(name), UNIT)
        if unit_id and (wait := _wait_for(scope, name, UUID(unit_id))):
            return wait
    return None


def _wait_for(scope: Scope, name: str, unit_id: UUID) -> Wait | None:
    executor = scope.executor
    patience = executor.runtime.patience(None, config().async_wait)
    deadline = None if patience is None else executor.runtime.now() + patience
    wait = Wait(f"the async result {name} (run {unit_id})", until=deadline)
    while (unit := requests.read(unit_id)).status not in FINISHED:
        if scope.held:
            _refuse_deadlock(scope, name, unit)
        # A unit that comes to wait in a line wakes its reader, which then looks again.
        if unit.has_holds and (scope.held or executor.execution.parent_id):
            _give_way_if_deadlocked(scope, unit_id, wait)
        if deadline and executor.runtime.now() >= deadline:
            raise TimeoutError(
                f"The async result {name!r} did not come within ASYNC_WAIT, {patience:g} s. "
                "Is a worker running? A run begun with start() waits as long as it takes."
            )
        if executor.wait(wait):
            return wait
    executor.done_waiting()
    return None


def _give_way_if_deadlocked(scope: Scope, unit_id: UUID, wait: Wait) -> None:
    journal = scope.journal
    journal.flush()
    if not waits.is_reading(journal.run_id, scope.element_id, unit_id):
        # A reader has no place in a line, so this is how others see that it waits.
        record = scope.new_record(None)
        record.value = codec.dumps(wait.reason)
        scope.record(record, StepStatus.WAITING)
        # If this is a unit too, its own reader now waits for a line through it.
        journal.mark("has_holds")
        journal.transact(partial(requests.wake_reader, journal.run_id))
    place = Holder(journal.run_id, scope.element_id, scope.prefix)
    if reason := deadlocks.verdict(journal, place, unit_id):
        raise LimitTimeout(reason)


def _refuse_deadlock(scope: Scope, name: str, unit: "Execution") -> None:
    waiting = holds.waiting(unit.id)
    wanted = [
        *waiting,
        *(scope.executor.host(partial(run_rows.first_demands, unit)) if unit.version == 0 else ()),
    ]
    for demand in wanted:
        if (
            demand.digest in scope.held
            and demand.capacity == 1
            and demand.kind in holds.TAKING_ORDER
        ):
            raise LimitTimeout(
                f"Deadlock: this run holds the {demand.kind} {demand.key!r} and reads {name!r}, an "
                "async unit that needs it too. Use compose(), which shares its parent's locks, "
                "or do not read the result."
            )
