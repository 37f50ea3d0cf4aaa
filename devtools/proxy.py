"""A loopback proxy in front of one of our own servers, which can be slow, silent or shut."""

import select
import selectors
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Literal, Self, cast

from devtools.servers import HOST, free_port

_LOOK_EVERY = 0.05


class Proxy:
    """Within a `with` block, its `port` leads to `target`, and each round trip takes `delay` more.

    It is a bare loop, because it shares the processors with what is being measured.
    """

    def __init__(self, target: int, delay: float = 0) -> None:
        self.port = free_port()
        #: While "silent", nothing passes and nobody is told. What was sent arrives afterwards.
        #: "refusing" drops every connection, and takes no new one.
        self.state: Literal["open", "silent", "refusing"] = "open"
        self._target, self._delay = target, delay
        self._held: deque[tuple[float, socket.socket, bytes]] = deque()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self) -> Self:
        self._selector = selectors.DefaultSelector()
        self._listen()
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._hang_up()
        self._selector.close()

    def _serve(self) -> None:
        while not self._stopping.is_set():
            if self.state == "open":
                self._listen()
                self._relay()
                continue
            if self.state == "refusing":
                self._hang_up()
            self._stopping.wait(_LOOK_EVERY)

    def _listen(self) -> None:
        if not self._selector.get_map():
            self._listener = socket.create_server((HOST, self.port))
            self._selector.register(self._listener, selectors.EVENT_READ)

    def _hang_up(self) -> None:
        self._held.clear()
        for key in list(self._selector.get_map().values()):
            self._close(cast(socket.socket, key.fileobj))

    def _close(self, end: socket.socket) -> None:
        self._selector.unregister(end)
        end.close()

    def _relay(self) -> None:
        patience = max(self._held[0][0] - time.monotonic(), 0) if self._held else _LOOK_EVERY
        # The selector's own timeout is rounded up to whole milliseconds.
        if select.select([self._selector], [], [], patience)[0] and self.state == "open":
            for key, _ in self._selector.select(0):
                if key.fileobj is self._listener:
                    self._accept()
                else:
                    self._read(cast(socket.socket, key.fileobj), *key.data)
        while self._held and self._held[0][0] <= time.monotonic():
            self._deliver(*self._held.popleft()[1:])

    def _accept(self) -> None:
        client = self._listener.accept()[0]
        try:
            server = socket.create_connection((HOST, self._target))
        except OSError:
            client.close()
            return
        for source, target in ((client, server), (server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(source, selectors.EVENT_READ, (target, source is client))

    def _read(self, source: socket.socket, target: socket.socket, is_client: bool) -> None:
        data = b""
        with suppress(OSError):
            data = source.recv(65536)
        if not data:
            self._close(source)
        if is_client and self._delay:
            self._held.append((time.monotonic() + self._delay, target, data))
        else:
            self._deliver(target, data)

    def _deliver(self, target: socket.socket, data: bytes) -> None:
        """No data means that the other end has closed."""
        with suppress(OSError):
            if data:
                target.sendall(data)
            else:
                target.shutdown(socket.SHUT_RDWR)
