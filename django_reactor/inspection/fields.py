"""The fields of a reactor's inputs or an interrupt's payload, for people who must fill them in."""

import re
from dataclasses import dataclass, is_dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel, RootModel
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from django_reactor.definition.validation import RequestUser


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: str
    required: bool
    #: As source code. Empty if there is none, or if a factory makes it.
    default: str
    description: str
    is_request_user: bool


def of_type(annotation: Any) -> list[Field]:
    """Empty unless it is a pydantic model, a dataclass or a TypedDict."""
    return [
        Field(
            name,
            type_name(info.annotation),
            info.is_required(),
            "" if info.is_required() or info.default_factory else repr(info.default),
            info.description or "",
            any(x is RequestUser or isinstance(x, RequestUser) for x in info.metadata),
        )
        for name, info in _infos(annotation).items()
    ]


def type_name(annotation: object) -> str:
    if isinstance(annotation, type):
        return annotation.__name__
    return re.sub(r"\b([A-Za-z_]\w*\.)+", "", str(annotation))


def _infos(annotation: Any) -> dict[str, FieldInfo]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {} if issubclass(annotation, RootModel) else annotation.model_fields
    if not (is_dataclass(annotation) or is_typeddict(annotation)):
        return {}
    declared = getattr(annotation, "__dataclass_fields__", {})
    return {
        name: FieldInfo.from_annotated_attribute(hint, declared.get(name, ...))
        for name, hint in get_type_hints(annotation, include_extras=True).items()
    }
