"""Who stands in line at a limit, and what for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import UUID

if TYPE_CHECKING:
    from django_reactor.models import Hold


@dataclass(frozen=True, slots=True)
class Holder:
    """A step or a reactor within a run."""

    run_id: UUID
    element_id: int | None
    path: str

    @classmethod
    def of(cls, hold: "Hold") -> "Holder":
        return cls(hold.execution_id, hold.element_id, hold.path)

    @property
    def is_reactor(self) -> bool:
        return self.path[-1:] in ("", ".")

    @property
    def hook(self) -> str:
        """The action, if it is a step's hook."""
        return self.path.partition(":")[2]


@dataclass(frozen=True, slots=True)
class Demand:
    kind: str
    key: str
    digest: UUID
    capacity: int = 1
    strict: bool = False
    keep_until: float | None = None
