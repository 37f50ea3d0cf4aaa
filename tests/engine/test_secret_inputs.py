"""A map gives a child with secret inputs what `compose` would."""

import io
import re
from typing import Annotated, NewType

import pytest
from django.core.management import call_command
from django.urls import reverse
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
)
from typing_extensions import TypeAliasType, TypedDict

from django_reactor import Reactor, compose, map_each, step
from tests.engine.test_child_values import tables_with

pytestmark = pytest.mark.django_db
each_way = pytest.mark.parametrize("how", ["composed", "shared", "item"])


def given(how, child, value):
    class Billing(Reactor):
        if how == "composed":
            charges = compose(child, args={"given": lambda: value})
        elif how == "shared":
            charges = map_each(
                child, over=[0], item="n", args={"given": lambda: value}, collect=list
            )
        else:
            charges = map_each(child, over=lambda: [value], item="given", collect=list)

    return Billing().run()


def value_of(run):
    assert run.status == "completed", run.failure
    return run.value[0] if isinstance(run.value, list) else run.value


class Payment(TypedDict):
    card: SecretStr
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]


@each_way
def test_a_validator_beside_a_secret_runs_once(how):
    class Charge(Reactor):
        given: Payment
        n: int = 0
        charge = step(lambda self, given: given["cents"])

    assert value_of(given(how, Charge, {"card": "tok_4242", "cents": 5})) == 500


@each_way
@pytest.mark.parametrize("style", ["annotated", "method"])
def test_a_before_validator_gets_the_text_that_was_given(how, style):
    class Charge(Reactor):
        n: int = 0
        if style == "annotated":
            given: Annotated[SecretStr, BeforeValidator(lambda text: text.replace(" ", ""))]
        else:
            given: SecretStr

            @field_validator("given", mode="before")
            @classmethod
            def without_spaces(cls, text):
                return text.replace(" ", "")

        charge = step(lambda self, given: len(given.get_secret_value()))

    assert value_of(given(how, Charge, "4242 4242")) == 8


@each_way
def test_a_strict_input_with_a_secret_stays_strict(how):
    class Charge(Reactor):
        given: tuple[SecretStr, int] = Field(strict=True)
        n: int = 0
        charge = step(lambda self: None)

    assert given(how, Charge, [SecretStr("tok"), 5]).status == "failed"


class Account(BaseModel):
    token: SecretStr
    currency: Annotated[str, AfterValidator(lambda code: {"eur": "EUR"}[code])]


def test_a_validator_that_raises_for_one_item_fails_only_its_element():
    class Charge(Reactor):
        account: Account
        charge = step(lambda self, account: account.currency)

    items = [{"token": "a", "currency": "eur"}, {"token": "b", "currency": "xxx"}]

    class Billing(Reactor):
        charges = map_each(Charge, over=items, item="account", fail_fast=False)

    run = Billing().run()
    assert run.status == "completed", run.failure
    assert (run.value, [x.index for x in run.value.failures]) == (["EUR"], [1])


class Customer(BaseModel):
    card: "Card"


class Card(BaseModel):
    number: SecretStr


@pytest.mark.parametrize("how", ["composed", "item"])
@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Customer, {"card": {"number": "tok_4242"}}),
        (NewType("Token", SecretStr), "tok_4242"),
        (TypeAliasType("Token", SecretStr), "tok_4242"),
    ],
    ids=["forward reference", "NewType", "type statement"],
)
def test_a_secret_is_in_no_table_however_its_type_is_named(how, hint, value):
    class Charge(Reactor):
        given: hint
        n: int = 0
        charge = step(lambda self: None)

    assert given(how, Charge, value).status == "completed"
    assert tables_with("tok_4242") == []


@pytest.mark.parametrize("how", ["shared", "item"])
def test_text_given_for_a_secret_is_masked_in_the_admin_and_on_the_command_line(how, admin_client):
    class Charge(Reactor):
        given: Payment
        n: int = 0
        charge = step(lambda self: None)

    run, shown = given(how, Charge, {"card": "tok_" + "4242", "cents": "bad"}), io.StringIO()
    assert tables_with("tok_4242") == []
    call_command("reactor", "show", str(run.id), stdout=shown)
    pages, texts = [reverse("admin:django_reactor_execution_change", args=[run.id])], []
    for page in pages:
        texts.append(admin_client.get(page).content.decode())
        links = re.findall(r'href="([^"#?]*/(?:maps|elements)/[^"#?]*)"', texts[-1])
        pages += set(links) - set(pages)
    assert len(pages) > 2
    assert "tok_4242" not in "".join([shown.getvalue(), *texts])


def test_an_outcome_that_a_step_returns_keeps_its_items_secret():
    class Charge(Reactor):
        given: Payment
        charge = step(lambda self: 1 / 0)

    class Billing(Reactor):
        items = [{"card": "tok_" + "4242", "cents": 5}]
        charges = map_each(Charge, over=items, item="given", fail_fast=False)
        declined = step(lambda self, charges: list(charges.failures))

    assert [x.item["card"] for x in Billing().run().value] == [SecretStr("tok_4242")]
    assert tables_with("tok_4242") == []
