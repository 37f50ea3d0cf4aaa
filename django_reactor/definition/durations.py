"""Every duration is seconds or a `timedelta`."""

import math
from collections.abc import Callable
from datetime import timedelta

Duration = float | timedelta


def seconds(duration: object, name: str, error: Callable[[str], Exception] = ValueError) -> float:
    amount = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise error(f"{name} must be seconds or a timedelta, not {type(duration).__name__}.")
    if not 0 <= amount < math.inf:
        raise error(f"{name} must be finite and not negative, but is {duration}.")
    return float(amount)


def optional_seconds(
    duration: object, name: str, error: Callable[[str], Exception] = ValueError
) -> float | None:
    return None if duration is None else seconds(duration, name, error)
