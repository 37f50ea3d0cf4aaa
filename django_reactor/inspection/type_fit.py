"""Whether no value of one annotation fits another. In any doubt, it may."""

from collections import abc
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin
from uuid import UUID

from django.db.models import Model
from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from typing_extensions import is_protocol, is_typeddict

from django_reactor.definition.outcomes import Skipped

_OF_ONE_KIND = (list, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable, abc.Set)
_PLAIN = (
    *(NoneType, bool, int, float, str, bytes, list, tuple, set, frozenset, dict),
    *(Decimal, UUID, date, time, timedelta),
)
#: A later step gets these as the class that they were. It may get others as something else.
_KEPT = (*_PLAIN, Enum, Model, BaseModel, Secret, SecretBytes, SecretStr)
#: What a type checker lets pass for these.
_PROMOTED = {float: (int,), complex: (int, float), bytes: (bytearray, memoryview)}


def cannot_accept(wanted: Any, given: Any) -> bool:
    return all(_excludes(one, other) for one in members(wanted) for other in members(given))


def members(annotation: Any) -> list[Any]:
    """The alternatives of a union, each without what does not change its class."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [member for argument in arguments for member in members(argument)]
    if origin is Annotated:
        converts = any(map(_is_up_to_pydantic, arguments[1:]))
        return [Any] if converts else members(arguments[0])
    if origin is Literal:
        return list(dict.fromkeys(map(type, arguments)))
    if isinstance(annotation, NewType):
        return members(annotation.__supertype__)
    return [NoneType if annotation is None else annotation]


def _excludes(wanted: Any, given: Any) -> bool:
    outer, inner = _class_of(wanted), _class_of(given)
    if outer is None or inner is None or not _arrives_as_itself(inner):
        return False
    if issubclass(inner, _PROMOTED.get(outer, ())) or issubclass(outer, inner):
        return outer is inner and _contents_differ(wanted, given)
    if issubclass(inner, outer):
        return _contents_differ(wanted, given)
    # Others may have the methods of a collection without being registered as one.
    return inner in _PLAIN or outer.__module__ != abc.__name__


def _contents_differ(wanted: Any, given: Any) -> bool:
    origins = get_origin(wanted), get_origin(given)
    are_mappings = all(origin in (dict, abc.Mapping) for origin in origins)
    if not are_mappings and not all(origin in _OF_ONE_KIND for origin in origins):
        return False
    return any(map(cannot_accept, get_args(wanted), get_args(given)))


def _class_of(annotation: Any) -> type | None:
    cls = get_origin(annotation) or annotation
    if is_typeddict(cls):
        return dict
    if cls is Any or not isinstance(cls, type) or is_protocol(cls):
        return None
    if _is_up_to_pydantic(cls) and not issubclass(cls, _KEPT):
        return None  # Such as `EmailStr`, whose values are plain text.
    if issubclass(cls, BaseModel):  # `Page[int]` is a class of its own.
        return cls.__pydantic_generic_metadata__["origin"] or cls
    return cls


def _is_up_to_pydantic(thing: object) -> bool:
    return hasattr(thing, "__get_pydantic_core_schema__")


def _arrives_as_itself(cls: type) -> bool:
    is_ours = cls.__module__.startswith("django_reactor.")
    return cls is not Skipped and (is_ours or issubclass(cls, _KEPT) or is_dataclass(cls))
