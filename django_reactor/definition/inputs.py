"""A reactor's inputs: its annotated attributes, validated by pydantic."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, create_model
from pydantic._internal._decorators import PydanticDescriptorProxy
from pydantic.fields import FieldInfo

from django_reactor.definition.functions import allows_none
from django_reactor.definition.validation import CONFIG, Validator
from django_reactor.errors import DefinitionError, InputError, suggest


class Input:
    """Stands for an input on the class, and reads it only when a body asks for `self.<name>`."""

    def __init__(self, name: str, annotation: object, default: Any) -> None:
        self.name, self.annotation, self.default = name, annotation, default
        self.optional = allows_none(annotation)

    @property
    def required(self) -> bool:
        if isinstance(self.default, FieldInfo):
            return self.default.is_required()
        return self.default is ...

    def __get__(self, reactor: Any, owner: type) -> Any:
        if reactor is None:
            return self
        value = reactor.__dict__[self.name] = reactor._read(self.name, self.optional)
        return value


class Inputs:
    """Built on first use, so that annotations may name classes defined further down."""

    def __init__(self, reactor: type, fields: dict[str, Input], members: Mapping[str, Any]) -> None:
        self.reactor = reactor
        self.fields = fields
        self._validators: dict[str, Any] = {
            name: member
            for name, member in members.items()
            if isinstance(member, PydanticDescriptorProxy)
        }

    @cached_property
    def model(self) -> type[BaseModel]:
        with self._blaming_annotations():
            hints = get_type_hints(self.reactor, include_extras=True)
            fields: dict[str, Any] = {n: (hints[n], f.default) for n, f in self.fields.items()}
            return create_model(
                self.reactor.__name__,
                __config__=CONFIG,
                __module__=self.reactor.__module__,
                __validators__=self._validators,
                **fields,
            )

    @cached_property
    def validator(self) -> Validator:
        return Validator(self.model, f"input for {self.reactor.__name__}")

    @cached_property
    def independent(self) -> bool:
        """Whether each field is valid or not by itself, and has the same default every time."""
        return not self._validators and not self.generated

    @cached_property
    def generated(self) -> frozenset[str]:
        """The inputs whose default comes from a factory."""
        return frozenset(n for n, field in self.model.model_fields.items() if field.default_factory)

    def check(self) -> None:
        """Raise now what first use would raise about the annotations, without building a model."""
        with self._blaming_annotations():
            get_type_hints(self.reactor)

    @contextmanager
    def _blaming_annotations(self) -> Iterator[None]:
        try:
            yield
        except (NameError, TypeError, RuntimeError) as error:
            raise DefinitionError(
                f"The inputs of {self.reactor.__name__} cannot be validated: {error}. "
                "Each annotation must be importable at run time, at the top of its module."
            ) from error

    def validate(self, data: object) -> BaseModel:
        try:
            validated: BaseModel = self.validator.validate(data)
        except InputError as error:
            for name in error.errors.keys() - self.fields.keys():
                if isinstance(data, Mapping) and name in data and error.errors[name] == [_EXTRA]:
                    error.errors[name] = [f"There is no such input.{suggest(name, self.fields)}"]
            raise
        return validated


_EXTRA = "Extra inputs are not permitted."
