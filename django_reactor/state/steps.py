"""How far a run has come, as `run.steps` gives it."""

from dataclasses import dataclass, field
from typing import Literal

Standing = Literal["pending", "running", "waiting", "completed", "skipped", "failed", "undone"]


@dataclass(frozen=True, slots=True)
class StepProgress:
    """One construct of a run, whether or not it has been reached."""

    path: str
    status: Standing
    #: What its body has reported. For a map, the elements that have ended, and all of them.
    done: float | None = None
    total: float | None = None
    note: str = ""
    #: How many of a map's elements have failed.
    failed: int = 0
    #: Those of a composed child, or of the case that a switch chose.
    steps: list["StepProgress"] = field(default_factory=list)
