"""When a `datetime` comes, on the clock that timers follow."""

from collections.abc import Callable
from datetime import datetime

from django.utils import timezone

_lead: Callable[[], float] = float


def epoch_of(moment: datetime) -> float:
    """A naive one is read in `TIME_ZONE`."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.get_default_timezone())
    return aware.timestamp() - _lead()


def epoch_at(when: float | datetime, now: float) -> float:
    """`when` may also be seconds from `now`."""
    return epoch_of(when) if isinstance(when, datetime) else now + when


def earliest(*moments: float | None) -> float | None:
    return min((moment for moment in moments if moment is not None), default=None)


def follow(lead: Callable[[], float]) -> None:
    """For the test kit: `lead` says by how many seconds the present test has moved its clock."""
    global _lead
    _lead = lead
