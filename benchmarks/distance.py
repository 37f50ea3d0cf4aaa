"""A loopback proxy that makes a server seem far away."""

import select
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from devtools.servers import HOST


@contextmanager
def far_away(port: int, delay: float) -> Iterator[int]:
    """A port that leads to `port`, with `delay` seconds added to each round trip."""
    with socket.create_server((HOST, 0)) as listener, selectors.DefaultSelector() as selector:
        proxy = _Proxy(listener, selector, port, delay)
        thread = threading.Thread(target=proxy.serve)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            proxy.stopping = True
            thread.join()


class _Proxy:
    """Holds back what clients send, without limiting how much is on its way at once.

    It is a bare loop, because it shares the processors with what is being measured.
    """

    def __init__(
        self, listener: socket.socket, selector: selectors.BaseSelector, port: int, delay: float
    ) -> None:
        self.listener, self.selector, self.port, self.delay = listener, selector, port, delay
        self.held: deque[tuple[float, socket.socket, bytes]] = deque()
        self.stopping = False

    def serve(self) -> None:
        self.selector.register(self.listener, selectors.EVENT_READ)
        while not self.stopping:
            patience = max(self.held[0][0] - time.monotonic(), 0) if self.held else 0.1
            # The selector's own timeout is rounded up to whole milliseconds.
            if select.select([self.selector], [], [], patience)[0]:
                for key, _ in self.selector.select(0):
                    if key.fileobj is self.listener:
                        self._accept()
                    else:
                        self._read(key.fileobj, *key.data)
            while self.held and self.held[0][0] <= time.monotonic():
                self._deliver(*self.held.popleft()[1:])
        for key in list(self.selector.get_map().values()):
            key.fileobj.close()

    def _accept(self) -> None:
        client, server = self.listener.accept()[0], socket.create_connection((HOST, self.port))
        for source, target in ((client, server), (server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.selector.register(source, selectors.EVENT_READ, (target, source is client))

    def _read(self, source: socket.socket, target: socket.socket, is_delayed: bool) -> None:
        data = b""
        with suppress(OSError):
            data = source.recv(65536)
        if not data:
            self.selector.unregister(source)
            source.close()
        if is_delayed:
            self.held.append((time.monotonic() + self.delay, target, data))
        else:
            self._deliver(target, data)

    def _deliver(self, target: socket.socket, data: bytes) -> None:
        """No data means that the other end has closed."""
        with suppress(OSError):
            if data:
                target.sendall(data)
            else:
                target.shutdown(socket.SHUT_RDWR)
