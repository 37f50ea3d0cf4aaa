"""A TCP proxy in front of the test's own database, which can go silent or turn newcomers away."""

import os
import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Line:
    sent: bytes = b""
    silent: bool = False


class DatabaseProxy:
    def __init__(self):
        self.lines = []
        self.full, self.refused = False, 0
        self._target = url = urlsplit(os.environ["DATABASE_URL"])
        self._server = socket.create_server(("127.0.0.1", 0))
        self._closed = threading.Event()
        address = f"{url.netloc.rpartition(':')[0]}:{self._server.getsockname()[1]}"
        self.url = url._replace(netloc=address).geturl()
        self._threads = [threading.Thread(target=self._accept)]
        self._threads[0].start()

    def close(self):
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self._server.close()

    def _accept(self):
        while not self._closed.is_set():
            if select.select([self._server], [], [], 0.05)[0]:
                client, _ = self._server.accept()
                if self.full:
                    self.refused += 1
                    client.close()
                    continue
                self.lines.append(line := Line())
                self._threads.append(threading.Thread(target=self._relay, args=(client, line)))
                self._threads[-1].start()

    def _relay(self, client, line):
        address = self._target.hostname, self._target.port
        with client, socket.create_connection(address) as server, suppress(OSError):
            while not self._closed.is_set():
                for source in select.select([client, server], [], [], 0.05)[0]:
                    if not (data := source.recv(65536)):
                        return
                    if source is client:
                        line.sent += data
                    if not line.silent:
                        (server if source is client else client).sendall(data)
