"""Inputs and payloads, from `name=value` arguments and from JSON files."""

import json
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from django.core.management.base import CommandError

from django_reactor.errors import InputError

T = TypeVar("T")

#: Stands for the name of a payload that is given whole, as in `resume ID approval true`.
_WHOLE = "payload"


def supply(accept: Callable[[Any], T], arguments: Sequence[str], file: str | None, empty: Any) -> T:
    """Call `accept` with the file's data, and the arguments on top.

    An argument's value is JSON where `accept` takes it as that, and otherwise text, so `zip=12345`
    suits a `str` as well as an `int`.
    """
    data = empty if file is None else _read(file)
    if not arguments:
        return accept(data)
    whole = empty is None and file is None and len(arguments) == 1 and not _name(arguments[0])
    texts = {_WHOLE: arguments[0]} if whole else _pairs(arguments)
    if file is not None and not isinstance(data, dict):
        raise CommandError(f"{file} must hold a JSON object, for name=value to add to.")
    values = {name: _json_or_text(text) for name, text in texts.items()}

    def attempt() -> T:
        return accept(values[_WHOLE] if whole else {**(data or {}), **values})

    try:
        return attempt()
    except InputError as error:
        refused = error.errors
    as_text = {name: texts[name] for name in refused if name in texts}
    structures = [name for name in as_text if isinstance(values[name], list | dict)]
    values |= as_text
    try:
        return attempt()
    except InputError as error:
        # What is wrong within a list says more than that its text is no list.
        error.errors |= {name: refused[name] for name in structures if name in error.errors}
        raise


def _name(argument: str) -> str | None:
    name, equals, _ = argument.partition("=")
    return name if equals and name.replace("-", "_").isidentifier() else None


def _pairs(arguments: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for place, argument in enumerate(arguments, 1):
        # The argument is not quoted back, since it may be a secret.
        if (name := _name(argument)) is None:
            raise CommandError(f"Value {place} has no name. Write name=value, or use --input FILE.")
        if name in pairs:
            raise CommandError(f"{name} is given twice. For a list, write {name}='[1, 2]'.")
        pairs[name] = argument.partition("=")[2]
    return pairs


def _read(file: str) -> Any:
    name = "Standard input" if file == "-" else file
    try:
        return _loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CommandError(f"{name} is not UTF-8 or UTF-16. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{name} is not valid JSON: {error}.") from None


def _json_or_text(text: str) -> Any:
    try:
        return _loads(text)
    except (ValueError, RecursionError):
        return text


def _loads(source: str | bytes) -> Any:
    return json.loads(source, parse_float=_exact, parse_constant=_refuse, object_pairs_hook=_object)


def _exact(text: str) -> float | Decimal:
    """An amount with more digits than a float holds must not be rounded on its way in."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found
