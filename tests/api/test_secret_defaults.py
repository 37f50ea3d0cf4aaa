"""A secret's default or example is in no description of a reactor."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from django.urls import include, path
from drf_spectacular.generators import SchemaGenerator
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    Json,
    Secret,
    SecretBytes,
    SecretStr,
    WithJsonSchema,
)
from typing_extensions import TypeAliasType, TypedDict

from django_reactor import Reactor, codec, interrupt
from django_reactor.api.routing import routes
from django_reactor.definition import registry
from django_reactor.engine.deploys import default_added_since
from tests.admin.visiting import url

HIDDEN = "sk_x91"


class Token(SecretStr):
    pass


class Login(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"key": HIDDEN}]})

    key: SecretStr = HIDDEN


class Chain(BaseModel):
    key: SecretStr = Field(default=HIDDEN, examples=[HIDDEN])
    next: "Chain | None" = None


@dataclass
class Card:
    pin: SecretStr = HIDDEN


class Header(TypedDict):
    key: SecretStr


FIELDS = {
    "plain": (SecretStr, HIDDEN),
    "bytes": (SecretBytes, HIDDEN.encode()),
    "optional": (SecretStr | None, Field(default=HIDDEN)),
    "examples": (SecretStr, Field(examples=[HIDDEN])),
    "extra": (SecretStr, Field(json_schema_extra={"example": HIDDEN})),
    "inner examples": (list[Annotated[SecretStr, Field(examples=[HIDDEN])]], [HIDDEN]),
    "subclass": (Token, HIDDEN),
    "generic": (Secret[str], HIDDEN),
    "alias": (TypeAliasType("Key", SecretStr), HIDDEN),
    "own schema": (Annotated[SecretStr, WithJsonSchema({"type": "string"})], HIDDEN),
    "own format": (SecretStr, Field(HIDDEN, examples=[HIDDEN], json_schema_extra={"format": "k"})),
    "mapping": (dict[str, SecretStr], {"live": HIDDEN}),
    "model": (Login, Login()),
    "model as a dict": (Login, {"key": HIDDEN}),
    "recursive": (Chain, {"next": {"key": HIDDEN}}),
    "dataclass": (Card, Card()),
    "typed dict": (Header, {"key": HIDDEN}),
    "json": (Json[Header], json.dumps({"key": HIDDEN})),
}


def having(base: type, annotation: Any, default: Any, **more: Any) -> Any:
    annotations = {"credential": annotation, "region": str}
    body = {"__annotations__": annotations, "credential": default, "region": "eu-west", **more}
    return type(base)("Keyed", (base,), {"__module__": __name__, **body})


def assert_described_without_it(text):
    assert "eu-west" in text
    assert HIDDEN not in text


@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
def test_an_input(admin_client, field, monkeypatch):
    monkeypatch.setattr(registry, "_plans", {})  # To describe all the others takes a second.
    having(Reactor, *field, Meta=type("Meta", (), {"api": True}))
    assert_described_without_it(admin_client.get(url("reactors")).text)
    for accept in ("application/json", "text/html"):
        answer = admin_client.get("/api/reactors/", headers={"Accept": accept})
        assert_described_without_it(answer.text)
    generator = SchemaGenerator(patterns=[path("", include((routes(), "sagas")))])
    assert_described_without_it(str(generator.get_schema(public=True)))


@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
def test_a_payload(admin_client, field):
    class Asks(Reactor):
        answer = interrupt(having(BaseModel, *field))

    assert_described_without_it(admin_client.get(url("change", Asks().run().id)).text)


@pytest.mark.parametrize(
    "field",
    [(SecretStr, HIDDEN), (Login, {}), (Chain, {"next": {}}), (Card, {}), FIELDS["alias"]],
)
def test_a_default_is_stored_as_a_secret(db, field):
    keyed = having(Reactor, *field)
    assert_described_without_it(keyed().run().execution.inputs)
    assert HIDDEN not in codec.dumps(default_added_since(keyed._plan, "credential"))
