"""Fetches inputs before an `async def` starts, since a query on the loop holds up other bodies."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django_reactor.errors import ReactorError
from django_reactor.storage.sessions.lending import Sessions

_ONLY_READS = re.compile(
    r"\s*select\b(?!.*(\bfor\s|_lock\w*\())(?=.*\bfrom\b)", re.IGNORECASE | re.DOTALL
)


class Prefetch:
    """Stands in for a reactor's reader. A body that writes or locks reads afresh after that."""

    def __init__(self, reactor: object, names: Iterable[str], sessions: Sessions) -> None:
        self._reactor, self._sessions = reactor, sessions
        self._names = [name for name in names if name not in vars(reactor)]
        self._read_now = vars(reactor)["_read"]
        self._ready: dict[str, Any] = {}

    @contextmanager
    def fetched(self) -> Iterator[None]:
        vars(self._reactor)["_read"] = self._read
        try:
            with self._sessions.watched_by(self._watch):
                self._ready = self._sessions.serve(self._fetch) if self._names else {}
                yield
        finally:
            self._ready = {}

    def _fetch(self) -> dict[str, Any]:
        fetched = {}
        for name in self._names:
            # One that cannot be read fails where the body reads it, if it does.
            with suppress(ReactorError):
                fetched[name] = getattr(self._reactor, name)
                del vars(self._reactor)[name]
        return fetched

    def _read(self, name: str, optional: bool = False) -> Any:
        ready = self._ready
        return ready.pop(name) if name in ready else self._read_now(name, optional)

    def _watch(self, execute: Callable[..., Any], sql: object, *rest: Any) -> Any:
        if self._ready and not _ONLY_READS.match(str(sql)):
            self._ready = {}
        return execute(sql, *rest)
