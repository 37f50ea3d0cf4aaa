"""A short text for how a run stood when someone was shown it, so that consent can be held to it."""

from hashlib import blake2b
from typing import TYPE_CHECKING

from django_reactor.errors import InvalidState
from django_reactor.state import rules
from django_reactor.statuses import DECISIONS, FINISHED

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: All that a stamp reads.
COLUMNS = (
    *("status", "round", "ending", "requests", "rollback_failed"),
    *("version", "token", "due_at"),
)


class Changed(InvalidState):
    """The run is no longer as it was shown."""


def of(run: "Execution", *, exact: bool = False) -> str:
    """Unless it is `exact`, a run that is under way keeps its stamp from step to step.

    Nobody could confirm in time otherwise. It loses it on stopping, ending or turning back.
    """
    course = run.round, run.ending, int(run.requests) & DECISIONS, bool(run.rollback_failed)
    is_fixed = exact or rules.is_at_rest(run)
    place = (str(run.status), run.version) if is_fixed else run.status in FINISHED
    # Being woken changes nothing but its timer.
    timer = run.due_at if exact else None
    return blake2b(repr((course, place, timer)).encode(), digest_size=6).hexdigest()


def holds(run: "Execution", stamp: str) -> bool:
    return stamp in (of(run), of(run, exact=True))


def require(run: "Execution", stamp: str | None) -> None:
    """The run's row is locked. None asks for no check."""
    if stamp is not None and not holds(run, stamp):
        raise Changed(f"Run {run.id} has changed since it was shown, and is {run.status}.")
