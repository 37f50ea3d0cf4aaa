"""Makes a server seem far away."""

from collections.abc import Iterator
from contextlib import contextmanager

from devtools.proxy import Proxy


@contextmanager
def far_away(port: int, delay: float) -> Iterator[int]:
    """A port that leads to `port`, with `delay` seconds added to each round trip."""
    with Proxy(port, delay) as proxy:
        yield proxy.port
