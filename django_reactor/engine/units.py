"""Reading an async unit: a step that names one waits until it has finished."""

from collections.abc import Iterable
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor.conf import config
from django_reactor.engine import run_rows
from django_reactor.engine.answers import Wait
from django_reactor.engine.frame import Frame
from django_reactor.errors import InvalidState
from django_reactor.statuses import FINISHED
from django_reactor.storage import codec, holds, lines, requests

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: The tag of a dispatched unit. A `Run` that a step merely returns is not waited for.
UNIT = "unit"


def wait_for(frame: Frame, names: Iterable[str]) -> Wait | None:
    for name in names:
        unit_id = codec.handle_text(frame.results.get(name), UNIT)
        if unit_id and (wait := _wait_for(frame, name, UUID(unit_id))):
            return wait
    return None


def _wait_for(frame: Frame, name: str, unit_id: UUID) -> Wait | None:
    owner, patience = frame.owner, config().async_wait
    deadline = owner.now() + patience if owner.in_caller else None
    while (unit := requests.row(unit_id).get()).status not in FINISHED:
        if frame.held:
            _refuse_deadlock(frame, name, unit)
        if deadline and owner.now() >= deadline:
            raise TimeoutError(
                f"The async result {name!r} did not come within ASYNC_WAIT, {patience:g} s. "
                "Is a worker running? A run begun with start() waits as long as it takes."
            )
        if wait := owner.wait(Wait(f"the async result {name} (run {unit_id})", until=deadline)):
            return wait
    owner.done_waiting()
    return None


def _refuse_deadlock(frame: Frame, name: str, unit: "Execution") -> None:
    waiting = holds.of_run(unit.id).filter(state=lines.WAITING).objects()
    wanted = [*waiting, *(run_rows.first_claims(unit) if unit.version == 0 else ())]
    for claim in wanted:
        if claim.digest in frame.held and claim.capacity == 1 and claim.kind in holds.TAKING_ORDER:
            raise InvalidState(
                f"Deadlock: this run holds the {claim.kind} {claim.key!r} and reads {name!r}, an "
                "async unit that needs it too. Use compose(), which shares its parent's locks, "
                "or do not read the result."
            )
