"""Turn a database's URL into an entry of Django's `DATABASES`."""

import json
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_SCHEMES = {"sqlite": "sqlite3", "postgresql": "postgresql", "mysql": "mysql"}


def database_settings(url: str) -> dict[str, Any]:
    """Read `postgresql://user:password@host:port/name`, `mysql://...` or `sqlite:///path`.

    An absolute path makes four slashes. In the query, upper-case keys are Django's own and the
    rest are `OPTIONS`: `?CONN_MAX_AGE=60`, `?pool=true`.
    """
    parts = urlsplit(url)
    if parts.scheme not in _SCHEMES:
        raise ValueError(f"A database URL starts with one of {', '.join(_SCHEMES)}, then ://.")
    entry: dict[str, Any] = {
        "ENGINE": f"django.db.backends.{_SCHEMES[parts.scheme]}",
        "NAME": unquote(parts.path.removeprefix("/")),
        "USER": unquote(parts.username or ""),
        "PASSWORD": unquote(parts.password or ""),
        "HOST": parts.hostname or "",
        "PORT": parts.port or "",
        "OPTIONS": {},
    }
    if parts.scheme == "sqlite":
        # Several processes share the file: readers must not block the writer, and writers queue.
        entry["OPTIONS"] = {"init_command": "PRAGMA journal_mode=WAL", "timeout": 30}
    for key, value in parse_qsl(parts.query):
        (entry if key.isupper() else entry["OPTIONS"])[key] = _literal(value)
    return entry


def _literal(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text
