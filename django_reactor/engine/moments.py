"""When a `datetime` comes, on the clock that timers follow."""

from collections.abc import Callable
from datetime import datetime

from django.utils import timezone

_lead: Callable[[], float] = float


def epoch_of(moment: datetime) -> float:
    """A naive one is read in `TIME_ZONE`."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.get_default_timezone())
    return aware.timestamp() - _lead()


def follow(lead: Callable[[], float]) -> None:
    """For the test kit: `lead` says by how many seconds the present test has moved its clock."""
    global _lead
    _lead = lead
