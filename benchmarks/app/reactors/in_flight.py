"""A run that outlasts its lease."""

import asyncio
import time
from pathlib import Path

from django_reactor import Reactor, step


class LongWait(Reactor):
    n: int
    seconds: float
    #: A file with a line for each body that began, whatever became of its process or its record.
    tally: str

    @step
    async def linger(self, n: int, seconds: float, tally: str) -> dict[str, float]:
        _append(tally, n)
        began = time.time()
        await asyncio.sleep(seconds)
        return {"began": began, "ended": time.time()}


def _append(tally: str, n: int) -> None:
    with Path(tally).open("a") as file:
        file.write(f"{n}\n")
