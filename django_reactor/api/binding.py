"""Reads a request's key, inputs or payload, giving away no secret and no one else's row."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from itertools import islice
from typing import Any

from django.http import QueryDict
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.request import Request
from rest_framework.settings import api_settings

from django_reactor.api import access
from django_reactor.api.access import Gate
from django_reactor.api.parsers import BoundedJSONParser
from django_reactor.client.finding import first_key_used
from django_reactor.codec.failures import readable
from django_reactor.definition.inputs.fields import Inputs
from django_reactor.definition.inputs.validation import WHOLE, RequestUser
from django_reactor.definition.plan import Plan
from django_reactor.errors import InputError
from django_reactor.inspection.json_schema import Shape, shape_of

Errors = dict[str, list[str]]

_KEY_HEADER, _MAX_KEY_LENGTH = "Idempotency-Key", 255
_QUOTED = re.compile(r'\s*"((?:[^"\\]|\\["\\])*)"\s*')
#: Malformed or not. But "[urgent] call back" is an item.
_MEANT_AS_LIST = re.compile(r"""\[(\s*["'\[{]|.*\]$)""", re.DOTALL)
_MOST_FIELDS, _MOST_MESSAGES = 100, 20
#: That a row is missing, or what a validator says after reading one.
_ABOUT_A_ROW = re.compile(r"has this primary key\.$|(^|: )(Value error|Assertion failed), ")


def key_of(request: Request, plan: Plan) -> str | None:
    """The idempotency key, which may be bare or a quoted string of RFC 8941."""
    if (sent := request.headers.get(_KEY_HEADER)) is None:
        return None
    quoted = _QUOTED.fullmatch(sent)
    key = re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else sent
    if not (starter := access.starter(request)):
        raise ValidationError({_KEY_HEADER: ["A key belongs to a user. Sign in, or leave it out."]})
    if not key.strip() or len(key) > _MAX_KEY_LENGTH:
        raise ValidationError({_KEY_HEADER: [f"It must have 1 to {_MAX_KEY_LENGTH} characters."]})
    # Version 0.1.0 stored a key with its quotes, and may have a run under each spelling.
    spellings = (sent, key, '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", key)))
    return first_key_used(plan, starter, spellings) or key


def reactor_from(plan: Plan, gate: Gate) -> Any:
    """The reactor that the request's body describes, once `gate` has admitted it."""
    shape, data = shape_of(plan.inputs.validator), gate.view.request.data
    if isinstance(data, QueryDict):
        data = _from_form(shape, data)
    with _as_user(shape, data, gate) as filled:
        try:
            reactor = plan.reactor.parse(filled)  # type: ignore[attr-defined]
        except InputError as error:
            errors = error.errors
            if gate.checks_objects and shape.fields_with_rows:
                errors = _errors_for_a_stranger(plan, gate, filled, errors)
            raise ValidationError(_served(errors, shape.secrets_in(data), WHOLE)) from None
    gate.check_object(reactor)
    return reactor


@contextmanager
def payload_from(shape: Shape, data: Any, gate: Gate) -> Iterator[Any]:
    """The payload to resume with. An `InputError` in the block is answered as its fault."""
    with _as_user(shape, {} if data is None and shape.is_object else data, gate) as filled:
        try:
            yield filled
        except InputError as error:
            errors = _served(error.errors, shape.secrets_in(data), "payload")
            whole = errors.get(api_settings.NON_FIELD_ERRORS_KEY) if len(errors) == 1 else None
            raise ValidationError({"payload": whole or errors}) from None


@contextmanager
def _as_user(shape: Shape, data: Any, gate: Gate) -> Iterator[Any]:
    request = gate.view.request
    # copy() takes a session's user out of its lazy wrapper, which could not be stored.
    user = copy(request.user) if access.signed_in(request) else None
    if user is None and shape.needs_user:
        gate.refuse()
    with RequestUser.being(user):
        yield shape.with_user(data, user)


def _from_form(shape: Shape, form: QueryDict) -> dict[str, Any]:
    """A blank field counts as left out, and a list is given as JSON or by repeating its field."""
    data: dict[str, Any] = {}
    for name, texts in form.lists():
        if name.lstrip().startswith("{"):
            # As from `curl -d`. It must not pass for a blank field, nor be quoted as a name.
            raise ParseError("This form looks like JSON. Send Content-Type: application/json.")
        if name != "csrfmiddlewaretoken" and (given := [text for text in texts if text != ""]):
            data[name] = _from_texts(
                name, given, [x.get("type") for x in shape.fields.get(name, ())]
            )
    return data


def _from_texts(name: str, texts: list[Any], types: list[object]) -> Any:
    text = texts[0].strip() if len(texts) == 1 and isinstance(texts[0], str) else ""
    is_list = "array" in types and _MEANT_AS_LIST.match(text)
    if is_list or ("object" in types and "string" not in types and text.startswith("{")):
        try:
            return BoundedJSONParser().read(text)
        except ParseError as error:
            raise ValidationError({name: [error.detail]}) from None
    return texts if "array" in types else texts[-1]


def _errors_for_a_stranger(plan: Plan, gate: Gate, data: Any, errors: Errors) -> Errors:
    """Until the object check has passed, the answer must not depend on what a named row holds."""
    try:
        typed = _without_validators(plan).validate(data)
    except InputError as error:
        with_rows = shape_of(plan.inputs.validator).fields_with_rows
        errors = {
            name: [text for text in texts if not (name in with_rows and _ABOUT_A_ROW.search(text))]
            for name, texts in error.errors.items()
        }
        if not any(errors.values()):
            gate.refuse_object()
        return {name: texts for name, texts in errors.items() if texts}
    gate.check_object(plan.instance(lambda name, optional=False: getattr(typed, name)))
    return errors


@lru_cache(maxsize=1024)
def _without_validators(plan: Plan) -> Inputs:
    return Inputs(plan.reactor, plan.inputs.fields, {})


def _served(errors: Errors, secrets: list[str], whole: str) -> Errors:
    """In DRF's shape, and short. A validator's own message may quote a secret."""
    return {
        api_settings.NON_FIELD_ERRORS_KEY if name == whole else readable(name): [
            readable(text, secrets) for text in texts[:_MOST_MESSAGES]
        ]
        for name, texts in islice(errors.items(), _MOST_FIELDS)
    }
