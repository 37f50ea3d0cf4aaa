"""pydantic validation that understands Django models and reports an `InputError`."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import chain
from typing import Any, NewType, cast

from django.core.exceptions import ValidationError as DjangoValidationError
from django.db.models import Model
from django.utils.functional import Promise
from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic_core import CoreSchema, SchemaValidator, core_schema

from django_reactor import internals
from django_reactor.conf import config
from django_reactor.definition.inputs import annotations, rows, secrecy
from django_reactor.errors import InputError

CONFIG = ConfigDict(
    arbitrary_types_allowed=True,
    extra="forbid",
    protected_namespaces=(),
    validate_by_name=True,
)
#: The key of errors that belong to no single field, as in Django's forms.
WHOLE = "__all__"
_BUILTIN = frozenset(
    {"any", "bool", "dict", "float", "int", "list", "none", "str"}
    | {"default", "model-field", "nullable", "union"}
)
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
        return internals.compiled(_adapted(self.adapter.core_schema, self.adapter.core_schema))

    @cached_property
    def _core_for_lazy_text(self) -> SchemaValidator:
        """Apart, since it costs a call for every text."""
        schema = self.adapter.core_schema
        return internals.compiled(_taking_lazy_text(_adapted(schema, schema)))

    @property
    def makes_secrets(self) -> bool:
        """Whether text at any depth of a value may become a secret."""
        # A type that names a class not yet defined has no schema, and might.
        schema = self.adapter.core_schema
        # A URL with a password is one too.
        return type(schema) is not dict or secrecy.holds_secrets(schema, schema, urls=True)

    @cached_property
    def runs_no_code(self) -> bool:
        """For a model: whether pydantic does all of it, and gives only JSON's types."""
        schema: Any = self.adapter.core_schema
        if type(schema) is not dict or schema["type"] != "model" or schema.get("post_init"):
            return False
        fields = schema["schema"].get("fields")
        return fields is not None and _is_builtin([*fields.values()])

    def validate(self, value: object) -> Any:
        return self._reporting("validate_python", value)

    def assign(self, instance: BaseModel, field: str, value: object) -> None:
        self._reporting("validate_assignment", instance, field, value)

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._core, method)(*arguments)
        except ValidationError as error:
            if not any(isinstance(problem["input"], Promise) for problem in error.errors()):
                raise
        return getattr(self._core_for_lazy_text, method)(*arguments)

    def _reporting(self, method: str, *arguments: object) -> Any:
        value = arguments[-1]
        # Validation copies a value, which may expand it beyond any size that could be stored.
        for field, part in value.items() if isinstance(value, dict) else [(self.whole, value)]:
            if _count(part, 0, {}) > _most_items():
                raise InputError({str(field): [_TOO_LARGE]}, self.subject)
        try:
            return self._call(method, *arguments)
        except ValidationError as error:
            errors = messages_by_field(error, self.whole)
        except DjangoValidationError as error:
            by_field = hasattr(error, "error_dict")
            errors = error.message_dict if by_field else {self.whole: error.messages}
        # Raised outside the handler: pydantic's own error holds the values, secrets included.
        raise InputError(errors, self.subject)


class AnnotationCheck:
    """`validate=True`: checks a function's arguments and result, and converts nothing."""

    def __init__(self, function: Callable[..., Any], members: Container[str]) -> None:
        self.function, self.members = function, members

    @cached_property
    def _models(self) -> dict[str, type[BaseModel]]:
        hints = annotations.hints_of(self.function, self.members)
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


def _is_builtin(schema: Any) -> bool:
    if type(schema) is list:
        return all(map(_is_builtin, schema))
    if type(schema) is not dict:
        return not callable(schema)
    parts = [part for name, part in schema.items() if name != "metadata"]
    return schema.get("type") in _BUILTIN and _is_builtin(parts)


def _adapted(schema: Any, root: Any) -> Any:
    """pydantic's schema, taking primary keys for models and no collection past the size limit."""
    if type(schema) in (list, tuple):
        return type(schema)(_adapted(part, root) for part in schema)
    if type(schema) is not dict:
        return schema
    if model := _model_of(schema):
        return core_schema.no_info_plain_validator_function(partial(rows.instance_of, model))
    if schema.get("type") == "generator":  # An `Iterable` is read now, since it must be stored.
        schema = {**schema, "type": "list"}
    kept = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
    adapted: Any = {k: v if k in kept else _adapted(v, root) for k, v in schema.items()}
    has_default = schema.get("type") == "default" and schema.get("default", ...) is not None
    if has_default and secrecy.holds_secrets(schema, root):
        # pydantic passes a default through as it is, which would store a plain-text one in clear.
        adapted["validate_default"] = True
    if schema.get("type") not in ("list", "tuple", "set", "frozenset"):
        return adapted
    # A generator given for one of these may be endless.
    adapted.setdefault("max_length", _most_items())
    item: Any = schema.get("items_schema")
    if schema.get("variadic_item_index") == 0 and len(item) == 1:
        [item] = item
    if model := _model_of(item):
        fetch, ref = partial(rows.fetched_together, model), adapted.pop("ref", None)
        return core_schema.no_info_before_validator_function(fetch, adapted, ref=ref)
    return adapted


def _taking_lazy_text(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(map(_taking_lazy_text, schema))
    if type(schema) is not dict:
        return schema
    if schema.get("type") == "str":
        text = {key: part for key, part in schema.items() if key != "ref"}
        return core_schema.no_info_before_validator_function(
            _evaluated, text, ref=schema.get("ref")
        )
    kept = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
    return {k: v if k in kept else _taking_lazy_text(v) for k, v in schema.items()}


def _evaluated(value: object) -> object:
    return str(value) if isinstance(value, Promise) else value


def _model_of(schema: Any) -> type[Model] | None:
    is_class = type(schema) is dict and schema.get("type") == "is-instance"
    # For a Sequence, pydantic names the alias in `typing`, which is no class.
    cls = schema["cls"] if is_class else None
    return cls if isinstance(cls, type) and issubclass(cls, Model) else None


_CONTAINERS = (list, tuple, set, frozenset, dict)
#: Past this depth the codec refuses a value anyway, and says where.
_MAX_DEPTH = 200


def _most_items() -> int:
    """Each item takes at least two bytes to store."""
    return config().max_value_size // 2


def _count(part: object, depth: int, counted: dict[int, int]) -> int:
    """Counts a shared part as often as it appears, but visits it once."""
    if not isinstance(part, _CONTAINERS) or depth > _MAX_DEPTH:
        return 1
    if id(part) not in counted:
        counted[id(part)] = 1  # In case it holds itself.
        inside = chain(part, part.values()) if isinstance(part, dict) else part
        nested = [item for item in inside if isinstance(item, _CONTAINERS)]
        counted[id(part)] = len(part) + sum([_count(x, depth + 1, counted) for x in nested])
    return counted[id(part)]
