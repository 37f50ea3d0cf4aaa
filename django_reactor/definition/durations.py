"""Every duration is seconds or a `timedelta`."""

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from django_reactor.errors import DefinitionError

Duration = float | timedelta

#: The last moment that a `datetime` can show in every zone, in seconds since the epoch.
LATEST = datetime(9999, 12, 30, tzinfo=UTC).timestamp()


def seconds(duration: object, name: str, error: Callable[[str], Exception] = ValueError) -> float:
    amount = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise error(f"{name} must be seconds or a timedelta, not {type(duration).__name__}.")
    if not 0 <= amount < math.inf:
        raise error(f"{name} must be finite and not negative, but is {duration}.")
    return float(min(amount, LATEST))


def optional_seconds(
    duration: object, name: str, error: Callable[[str], Exception] = ValueError
) -> float | None:
    return None if duration is None else seconds(duration, name, error)


def checked_deadline(given: object, error: Callable[[str], Exception]) -> float | datetime | None:
    """Seconds, or an aware `datetime`."""
    if not isinstance(given, datetime):
        return optional_seconds(given, "A deadline that is no datetime", error)
    if given.utcoffset() is None:
        raise error("A deadline must be aware. Give it a tzinfo, or use timezone.make_aware().")
    return given


def declared_deadline(given: object) -> float | datetime | None:
    if (deadline := checked_deadline(given, DefinitionError)) == 0:
        raise DefinitionError("A deadline must be more than zero. Leave it out for no deadline.")
    return deadline


def overdue_as_zero(duration: object) -> object:
    """`due - now()` is negative once that time has passed, which is no mistake."""
    return max(duration, timedelta(0)) if isinstance(duration, timedelta) else duration


def time_left(duration: object) -> object:
    """Within a run, where a refusal would roll it back, the same goes for seconds."""
    return 0 if isinstance(duration, int | float) and duration < 0 else overdue_as_zero(duration)


def moment_at(epoch_seconds: float) -> datetime:
    """A timer as people read it."""
    return datetime.fromtimestamp(min(max(epoch_seconds, 0), LATEST), UTC)
