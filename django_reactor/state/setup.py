"""`Execution.setup`: what an async step's unit, or a lane, knows of the step that made it."""

import json
from dataclasses import dataclass
from typing import Self

from django_reactor import codec


@dataclass(frozen=True)
class UnitSetup:
    step: str
    arguments: dict[str, codec.Tree]
    results: dict[str, codec.Tree]
    #: Of the element that it was started from.
    index: int | None

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**codec.loads(text))

    def dumps(self) -> str:
        return codec.dumps(vars(self))


@dataclass
class LaneSetup:
    """Each lane hands a copy to the next."""

    #: The reactor that declares the map, which tells the cases of a switch apart.
    declared_by: str
    #: In hexadecimal, each key that its run holds, with the stand-in that elements borrow.
    held: dict[str, str]
    past_pivot: bool
    surroundings: str | None = None
    #: The lowest and highest index of the elements that it has taken.
    batch: list[int] | None = None
    #: How many it takes next.
    size: int = 1
    #: The earliest of those around the map.
    deadline: float | None = None

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def dumps(self) -> str:
        return json.dumps(vars(self))
