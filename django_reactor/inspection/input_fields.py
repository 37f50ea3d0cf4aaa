"""The fields of a reactor's inputs or an interrupt's payload, for people who must fill them in."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import reduce
from itertools import takewhile
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, SecretStr
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from django_reactor.definition.inputs.validation import RequestUser, Validator

_MOST_CHOICES = 30
_BOUNDS = {
    "gt": ">",
    "ge": "≥",
    "lt": "<",
    "le": "≤",
    "multiple_of": "a multiple of",
    "min_length": "length ≥",
    "max_length": "length ≤",
    "pattern": "matching",
}


@dataclass(frozen=True, slots=True)
class InputField:
    #: Where it goes in the data, which is by its alias if it has one.
    place: tuple[str | int, ...]
    type: str
    required: bool
    #: As source code, or masked. Empty if there is none, or if a factory makes it.
    default: str
    description: str
    is_request_user: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.place))


def of_type(annotation: Any) -> list[InputField]:
    """Empty unless it is a pydantic model, a dataclass or a TypedDict."""
    options = getattr(annotation, "model_config", getattr(annotation, "__pydantic_config__", {}))
    return [
        InputField(
            _place(name, info, options),
            type_name(info.rebuild_annotation()),
            info.is_required(),
            _default(name, info),
            info.description or "",
            any(x is RequestUser or isinstance(x, RequestUser) for x in info.metadata),
        )
        for name, info in _infos(annotation).items()
    ]


def blank(fields: list[InputField]) -> dict[str, Any]:
    """Data with a None for each field that must be given."""
    data: dict[str, Any] = {}
    for field in fields:
        if field.required and not field.is_request_user:
            *outer, last = takewhile(lambda key: isinstance(key, str), field.place)
            reduce(lambda at, key: at.setdefault(str(key), {}), outer, data)[str(last)] = None
    return data


def _place(name: str, info: FieldInfo, options: Any) -> tuple[str | int, ...]:
    alias = info.validation_alias or info.alias
    if not alias and (generator := options.get("alias_generator")):
        generate = getattr(generator, "generate_aliases", lambda x: [generator(x)] * 2)
        alias = generate(name)[1] or generate(name)[0]
    if not alias or options.get("validate_by_alias") is False:
        return (name,)
    first = alias.choices[0] if isinstance(alias, AliasChoices) else alias
    return tuple(first.path) if isinstance(first, AliasPath) else (first,)


def _default(name: str, info: FieldInfo) -> str:
    if info.is_required() or info.default_factory:
        return ""
    is_secret = (
        info.default is not None and Validator(info.rebuild_annotation(), name).makes_secrets
    )
    return str(SecretStr("hidden")) if is_secret else _literal(info.default)


def type_name(annotation: object) -> str:
    """Of what `Annotated` adds, only the bounds: the rest may be a secret's default or examples."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        bounds = ", ".join(_bounds(arguments[1:]))
        return type_name(arguments[0]) + f" ({bounds})" * bool(bounds)
    if origin in (Union, UnionType):
        return " | ".join(map(type_name, arguments))
    if origin is Literal:
        return f"Literal[{', '.join(map(_literal, arguments))}]"
    if origin and arguments:
        return f"{type_name(origin)}[{', '.join(map(type_name, arguments))}]"
    if isinstance(annotation, list):
        return f"[{', '.join(map(type_name, annotation))}]"
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        choices = [*map(_literal, annotation)]
        listed = ", ".join(choices[:_MOST_CHOICES] + ["…"] * (len(choices) > _MOST_CHOICES))
        return f"{annotation.__name__} ({listed})"
    if isinstance(annotation, ForwardRef | str):
        text = getattr(annotation, "__forward_arg__", str(annotation))
        return re.sub(r"Annotated\[.*", "…", text)
    if annotation in (None, NoneType, ...):
        return "..." if annotation is ... else "None"
    return str(getattr(annotation, "__name__", annotation))


def _literal(value: object) -> str:
    """A member of an enum is given by its value."""
    return repr(value.value if isinstance(value, Enum) else value)


def _bounds(metadata: Iterable[object]) -> Iterator[str]:
    for item in metadata:
        if isinstance(item, FieldInfo):
            yield from _bounds(item.metadata)
            continue
        for name, sign in _BOUNDS.items():
            if (bound := getattr(item, name, None)) is not None:
                yield f"{sign} {getattr(bound, 'pattern', bound)}"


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
