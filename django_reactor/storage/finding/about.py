"""What a run is about: the rows among its inputs, and what `Meta.about` gives."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from uuid import UUID

from django.db.models import Model
from django.utils.functional import Promise
from pydantic import Secret, SecretBytes, SecretStr

from django_reactor import codec
from django_reactor.codec import values
from django_reactor.codec.refusals import Refusal
from django_reactor.codec.types import rows
from django_reactor.codec.values import Trees
from django_reactor.definition.plan import Plan
from django_reactor.definition.sources import Reader
from django_reactor.errors import CodeMismatch, InputError
from django_reactor.storage.db import subjects
from django_reactor.storage.db.subjects import Subject

_TEXTS = (str, Promise, int, UUID, Decimal, date)
_SECRETS = (SecretStr, SecretBytes, Secret)
#: As a PIN or a card's code, which a longer number contains by mere chance.
_FEW_DIGITS = re.compile(r"\d{1,6}")


def of_inputs(inputs: Trees, *, may_name_replicas: bool = False) -> list[Subject]:
    """The rows among them, with no query. Older releases stored the database that was read."""
    found = []
    for tree in filter(codec.is_row, inputs.values()):
        with suppress(CodeMismatch):  # Only a step that reads it needs its model.
            model, key = rows.find_model(tree), tuple(codec.decode(tree["v"]))
            database = rows.home(model, tree["db"], key) if may_name_replicas else tree["db"]
            found.append(subjects.of_row(model, database, key))
    return found


def declared(plan: Plan, inputs: Trees, read: Reader | None = None) -> list[Subject]:
    """It calls the user's code."""

    def stored(name: str, optional: bool = False) -> object:
        return values.decode(inputs[name], optional)

    if plan.meta.about is None:
        return []
    given = plan.meta.about.evaluate(read or stored)
    secrets = [subjects.folded(secret) for secret in codec.secrets_in([*inputs.values()])]
    return [
        subject_of(item, f"Meta.about of {plan.name} gave")
        for item in _flattened(given)
        if not _reveals(item, secrets)
    ]


def subject_of(given: object, source: str) -> Subject:
    if isinstance(given, Model):
        try:
            return subjects.of_instance(given)
        except Refusal:
            found = f"a {given._meta.label} that is not in the database"
    elif isinstance(given, _TEXTS) and not isinstance(given, bool):
        return subjects.of_text(str(given))
    else:
        found = f"a {type(given).__name__}"
    raise InputError.about("about")(f"{source} {found}. Give saved rows, texts or numbers.")


def _flattened(given: object) -> Iterator[object]:
    if isinstance(given, Model | str | Promise | bytes | dict) or not isinstance(given, Iterable):
        if given is not None and given != "":
            yield given
    else:
        for item in given:
            yield from _flattened(item)


def _reveals(item: object, secrets: list[str]) -> bool:
    if isinstance(item, _SECRETS):
        return True
    # A row's key may be the secret, as that of a session or an API token is.
    texts = [item.pk] * isinstance(item.pk, str | UUID) if isinstance(item, Model) else [item]
    return any(_has(subjects.folded(str(x)), secret) for x in texts for secret in secrets if secret)


def _has(text: str, secret: str) -> bool:
    return secret in (re.findall(r"\d+", text) if _FEW_DIGITS.fullmatch(secret) else text)
