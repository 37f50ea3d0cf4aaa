"""`self.context`: where in which run a body or hook finds itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID, uuid4, uuid5

from django.utils import timezone

_NUMBERS = (int, float, Decimal, Real)
_LARGEST = 1e300


@dataclass(slots=True)
class Context:
    """The defaults serve a step class that a unit test calls directly."""

    run_id: UUID = field(default_factory=uuid4)
    started_at: datetime = field(default_factory=timezone.now)
    step: str = ""
    path: str = ""
    action: str = "run"
    attempt: int = 1
    index: int | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    results: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _is_cancelled: Callable[[], bool] = field(default=bool, repr=False, compare=False)
    _report: Callable[[float | None, float | None, str], None] | None = field(
        default=None, repr=False, compare=False
    )

    def report(self, done: float | None = None, total: float | None = None, note: str = "") -> None:
        """Say how far this body has come. A number that is left out stays as it was."""
        numbers = _checked(done, "done"), _checked(total, "total")
        if self._report:
            self._report(*numbers, str(note or ""))

    @property
    def cancelled(self) -> bool:
        """Whether an undo, a halt, a deadline or a sibling's failure has come. Never in a hook."""
        return self._is_cancelled()

    @property
    def step_key(self) -> str:
        """Unique to this step of this run or element; the same in its body and its hooks."""
        return str(uuid5(self.run_id, self.path))

    @property
    def idempotency_key(self) -> str:
        """`step_key` in the body, and another stable value in each hook."""
        if self.action == "run":
            return self.step_key
        return str(uuid5(self.run_id, f"{self.action}:{self.path}"))


def _checked(number: object, name: str) -> float | None:
    if number is None:
        return None
    if not isinstance(number, _NUMBERS):
        raise TypeError(f"report() takes a number for {name}, not a {type(number).__name__}.")
    if not 0 <= (checked := float(number)) < _LARGEST:
        raise ValueError(f"report() takes a finite number from 0 for {name}, not {number}.")
    return checked
