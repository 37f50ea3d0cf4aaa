"""`Cron` and `Every`: when a reactor starts by itself. A tick is seconds since the epoch."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from django.conf import settings

from django_reactor.definition.durations import LATEST, Duration, optional_seconds, seconds
from django_reactor.definition.inputs.functions import refuse_lazy
from django_reactor.errors import DefinitionError

Inputs = Mapping[str, Any] | Callable[[datetime], Mapping[str, Any]] | None

_MICROSECONDS = 1_000_000
_SHORTEST_INTERVAL = 0.01


class Schedule(ABC):
    def __init__(self, inputs: Inputs, overlap: bool, within: Duration | None) -> None:
        if callable(inputs):
            _check_function(inputs)
        elif not isinstance(inputs, Mapping | None):
            raise DefinitionError(
                f"A schedule's inputs are a dict or a function, not {type(inputs).__name__}."
            )
        if not isinstance(overlap, bool):
            raise DefinitionError("overlap must be True or False.")
        self.inputs, self.overlap = {} if inputs is None else inputs, overlap
        self.within = optional_seconds(within, "within", DefinitionError)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(settings.TIME_ZONE or "UTC")

    @property
    @abstractmethod
    def timing(self) -> str:
        """Says when it ticks. Its state is stored under this text."""

    @abstractmethod
    def tick_after(self, moment: float) -> float:
        """Infinite if there is none."""

    def newest_tick(self, after: float, until: float) -> float | None:
        """By halving, since an outage may have missed millions."""
        if (tick := self.tick_after(after)) > until:
            return None
        while (following := self.tick_after(tick)) <= until:
            middle = (following + until) / 2
            later = self.tick_after(middle)
            tick, until = (later, until) if later <= until else (following, middle)
        return tick

    def moment_of(self, tick: float) -> datetime:
        return datetime.fromtimestamp(tick, self.zone)

    def inputs_at(self, tick: float) -> object:
        given = self.inputs(self.moment_of(tick)) if callable(self.inputs) else self.inputs
        return dict(given) if isinstance(given, Mapping) else given


class Cron(Schedule):
    """Ticks as Debian's cron would for these five fields, clock changes included."""

    def __init__(
        self,
        expression: str,
        timezone: str | ZoneInfo | None = None,
        *,
        inputs: Inputs = None,
        overlap: bool = False,
        within: Duration | None = None,
    ) -> None:
        super().__init__(inputs, overlap, within)
        self.expression = _checked_expression(expression)
        self._zone = None if timezone is None else _checked_zone(timezone)

    @property
    def zone(self) -> ZoneInfo:
        return self._zone or super().zone

    @property
    def timing(self) -> str:
        return f"{self.expression} {self.zone.key}"

    def tick_after(self, moment: float) -> float:
        ticks = (tick.timestamp() for tick in CronSim(self.expression, self.moment_of(moment)))
        # From within an hour that is being repeated, cronsim offers ticks of its first passing.
        return next((tick for tick in ticks if tick > moment), math.inf)


class Every(Schedule):
    """Ticks on the multiples of a duration since the epoch."""

    def __init__(
        self,
        duration: Duration,
        *,
        inputs: Inputs = None,
        overlap: bool = False,
        within: Duration | None = None,
    ) -> None:
        super().__init__(inputs, overlap, within)
        interval = seconds(duration, "The duration of Every", DefinitionError)
        if interval < _SHORTEST_INTERVAL:
            raise DefinitionError(
                f"The duration of Every must be {_SHORTEST_INTERVAL} s or more, not {duration}."
            )
        # Whole numbers, so that every process works out the very same ticks.
        self._microseconds = round(interval * _MICROSECONDS)

    @property
    def timing(self) -> str:
        return f"every {self._microseconds / _MICROSECONDS:.15g} s"

    def tick_after(self, moment: float) -> float:
        count = round(moment * _MICROSECONDS) // self._microseconds + 1
        tick = count * self._microseconds / _MICROSECONDS
        return tick if tick < LATEST else math.inf


def checked_schedules(given: object) -> tuple[Schedule, ...]:
    if isinstance(given, list | tuple) and all(isinstance(x, Schedule) for x in given):
        return tuple(given)
    raise DefinitionError('schedules takes a tuple of Cron and Every, as in (Cron("0 6 * * *"),).')


def _check_function(inputs: Callable[..., object]) -> None:
    refuse_lazy(inputs, "A schedule's inputs")
    try:
        inspect.signature(inputs).bind(None)
    except (TypeError, ValueError):
        raise DefinitionError(
            "A schedule's inputs function is given the tick, as in lambda at: {'day': at.date()}."
        ) from None


def _checked_expression(given: object) -> str:
    if not isinstance(given, str) or len(given.split()) != 5:
        raise DefinitionError(
            f"The cron expression {given!r} must have five fields: minute, hour, day of the month, "
            'month and day of the week, as in "0 6 * * *".'
        )
    expression = " ".join(given.upper().split())
    try:
        first = next(CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC)), None)
    except (CronSimError, ValueError, TypeError, AssertionError) as error:
        raise DefinitionError(f"The cron expression {given!r} is not valid. {error}.") from None
    if first is None:
        raise DefinitionError(f"The cron expression {given!r} matches no date.")
    return expression


def _checked_zone(given: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(given))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise DefinitionError(
            f'There is no time zone {given!r}. Give a name such as "Europe/Berlin".'
        ) from None
