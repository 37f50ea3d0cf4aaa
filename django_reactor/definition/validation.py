"""pydantic validation that understands Django models and reports an `InputError`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NewType, cast, get_type_hints

from django.core.exceptions import ObjectDoesNotExist
from django.core.exceptions import ValidationError as DjangoValidationError
from django.db import DataError
from django.db.models import Model
from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic_core import CoreSchema, PydanticCustomError, SchemaValidator, core_schema

from django_reactor.definition import excess
from django_reactor.errors import InputError

CONFIG = ConfigDict(
    arbitrary_types_allowed=True,
    extra="forbid",
    protected_namespaces=(),
    validate_by_name=True,
)
#: The key of errors that belong to no single field, as in Django's forms.
WHOLE = "__all__"
_TOO_LARGE = "It is too large to store. Pass a reference to it, or raise MAX_VALUE_SIZE."


class RequestUser:
    """`Annotated[User, RequestUser]`: over HTTP this field is the request's user."""

    _user: ContextVar[object] = ContextVar("request_user")

    @classmethod
    @contextmanager
    def being(cls, user: object) -> Iterator[None]:
        """Within this block every such field is `user`, whatever the data says."""
        token = cls._user.set(user)
        try:
            yield
        finally:
            cls._user.reset(token)

    @classmethod
    def substitute(cls, given: object) -> object:
        return cls._user.get(given)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(cls.substitute, handler(source))


class Validator:
    """Validates one type. Wherever it has a Django model, a primary key will do."""

    def __init__(self, annotation: Any, subject: str, whole: str = WHOLE) -> None:
        self.annotation, self.subject, self.whole = annotation, subject, whole

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        # Behind a NewType, since pydantic refuses a config for a model or a dataclass itself.
        return TypeAdapter(cast(Any, NewType)("Value", self.annotation), config=CONFIG)

    @cached_property
    def _core(self) -> SchemaValidator:
        schema = _adapted(self.adapter.core_schema)
        # A nested model's own validator would bypass the rewritten schema.
        return SchemaValidator(schema, _use_prebuilt=False)

    def validate(self, value: object) -> Any:
        return self._reporting(self._core.validate_python, value)

    def assign(self, instance: BaseModel, field: str, value: object) -> None:
        self._reporting(self._core.validate_assignment, instance, field, value)

    def _reporting(self, validate: Callable[..., Any], *arguments: object) -> Any:
        value = arguments[-1]
        for field, part in value.items() if isinstance(value, dict) else [(self.whole, value)]:
            if excess.has_too_many_items(part):
                raise InputError({str(field): [_TOO_LARGE]}, self.subject)
        try:
            return validate(*arguments)
        except ValidationError as error:
            errors = messages_by_field(error, self.whole)
        except DjangoValidationError as error:
            by_field = hasattr(error, "error_dict")
            errors = error.message_dict if by_field else {self.whole: error.messages}
        # Raised outside the handler: pydantic's own error holds the values, secrets included.
        raise InputError(errors, self.subject)


class AnnotationCheck:
    """`validate=True`: checks a function's arguments and result, and converts nothing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def _models(self) -> dict[str, type[BaseModel]]:
        hints = get_type_hints(self.function, include_extras=True)
        return {
            name: create_model("Checked", __config__=CONFIG, value=(hint, ...))
            for name, hint in hints.items()
        }

    def check(self, values: Mapping[str, object], subject: str) -> None:
        errors: dict[str, list[str]] = {}
        for name in values.keys() & self._models.keys():
            try:
                self._models[name].model_validate({"value": values[name]}, strict=True)
            except ValidationError as error:
                errors[name] = messages_by_field(error, name)["value"]
        if errors:
            raise InputError(errors, subject)


def messages_by_field(error: ValidationError, whole: str) -> dict[str, list[str]]:
    errors: dict[str, list[str]] = {}
    for problem in error.errors(include_input=False, include_url=False, include_context=False):
        field, *place = problem["loc"] or (whole,)
        prefix = f"{'.'.join(map(str, place))}: " if place else ""
        errors.setdefault(str(field), []).append(f"{prefix}{problem['msg'].rstrip('.')}.")
    return errors


def _adapted(schema: Any) -> Any:
    """pydantic's schema, taking primary keys for models and no collection past the size limit."""
    if type(schema) in (list, tuple):
        return type(schema)(map(_adapted, schema))
    if type(schema) is not dict:
        return schema
    if schema.get("type") == "is-instance" and issubclass(schema["cls"], Model):
        return core_schema.no_info_plain_validator_function(partial(_instance_of, schema["cls"]))
    if schema.get("type") in ("list", "tuple", "set", "frozenset"):
        # A generator given for one of these may be endless.
        schema = {"max_length": excess.most_items(), **schema}
    kept = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
    return {k: v if k in kept else _adapted(v) for k, v in schema.items()}


def _instance_of(model: type[Model], value: Any) -> Model:
    name = {"model": model.__name__}
    if isinstance(value, model):
        if value.pk is None or value._state.adding:
            raise PydanticCustomError("unsaved", "Save this {model} first", name)
        return value
    if value is None or isinstance(value, Model | bool | float | dict):
        raise PydanticCustomError(
            "model", "Input should be an instance of {model} or its primary key", name
        )
    try:
        return model._base_manager.get(pk=value)
    except (
        ObjectDoesNotExist,
        DjangoValidationError,
        DataError,
        TypeError,
        ValueError,
        OverflowError,
    ):
        raise PydanticCustomError("missing_row", "No {model} has this primary key", name) from None
