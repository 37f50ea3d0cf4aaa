"""Checks of arguments that several calls take."""

from collections.abc import Iterable
from typing import Any

from django_reactor.errors import InputError, suggest
from django_reactor.statuses import Status


def checked_statuses(given: Any, argument: str) -> list[str] | None:
    if given is None:
        return None
    statuses = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for status in statuses:
        if status not in Status.values:
            hint = suggest(str(status), Status.values)
            raise InputError.about(argument)(f"There is no status {status!r}.{hint}")
    return [str(status) for status in statuses]
