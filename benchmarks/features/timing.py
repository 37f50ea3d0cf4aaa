import statistics
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from benchmarks.workloads import check, timed
from django_reactor import Run

ONLY = sys.argv[1] if sys.argv[1:] else ""


def print_row(title: str, seconds: float) -> None:
    print(f"  {title:66}{seconds * 1000:10.3f} ms", flush=True)


def show(
    title: str,
    work: Callable[..., object],
    repeats: int = 15,
    per: int = 1,
    given: Callable[[], Any] | None = None,
) -> None:
    """Print the median time of `work`, after one call to warm up, divided by `per`.

    Each call gets what `given` returns, which is not timed.
    """

    def once() -> float:
        arguments = [given()] if given else []
        return timed(lambda: work(*arguments))

    if ONLY in title:
        once()
        print_row(title, statistics.median(once() for _ in range(repeats)) / per)


def completes(make: Callable[..., Run]) -> Callable[..., None]:
    return lambda *arguments: check(make(*arguments).status, "completed")


def runs(reactor: type, **inputs: object) -> Callable[[], None]:
    return completes(lambda: reactor(**inputs).run())


@cache
def finished(reactor: type, **inputs: object) -> Run:
    return reactor(**inputs).run()
