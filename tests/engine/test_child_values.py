"""Secrets and rows that pass into and out of children."""

from dataclasses import dataclass

import pytest
from django.apps import apps
from pydantic import BaseModel, SecretStr

from django_reactor import (
    Reactor,
    async_reactor,
    compose,
    interrupt,
    map_each,
    step,
)
from tests.engine.limits.places import drained
from tests.testapp.models import Effect

pytestmark = pytest.mark.django_db


def tables_with(text):
    models = apps.get_app_config("django_reactor").get_models()
    return [model.__name__ for model in models if text in str([*model.objects.values_list()])]


@pytest.mark.parametrize("how", ["composed", "shared", "item"])
def test_a_childs_secret_input_is_in_no_table(how):
    class Charge(Reactor):
        token: SecretStr
        n: int = 0
        charge = step(lambda self, token: len(token.get_secret_value()))

    class Billing(Reactor):
        if how == "composed":
            charges = compose(Charge, args={"token": lambda: "tok_4242"})
        elif how == "shared":
            charges = map_each(Charge, over=[0], item="n", args={"token": lambda: "tok_4242"})
        else:
            charges = map_each(Charge, over=lambda: ["tok_4242"], item="token")

    assert Billing().run().status == "completed"
    assert tables_with("tok_4242") == []


@dataclass
class Card:
    number: SecretStr


class Customer(BaseModel):
    cards: list[Card]


def test_a_secret_deep_within_an_item_is_in_no_table():
    class Charge(Reactor):
        customer: Customer
        charge = step(lambda self, customer: customer.cards[0].number.get_secret_value()[-2:])

    class Billing(Reactor):
        charges = map_each(
            Charge,
            over=[{"cards": [{"number": "tok_4242"}]}, {"cards": 1}],
            item="customer",
            fail_fast=False,
        )

    results = Billing().run().value
    assert (results, [x.index for x in results.failures]) == (["42"], [1])
    assert tables_with("tok_4242") == []


@pytest.mark.parametrize("through", ["step", "map", "unit"])
def test_a_secret_that_a_step_read_is_masked_in_its_failure(through):
    class Issue(Reactor):
        n: int = 0
        issue = step(lambda self: SecretStr("tok_" + "4242"))

    class Pay(Reactor):
        token = {
            "step": compose(Issue),
            "map": map_each(Issue, over=[0], item="n"),
            "unit": async_reactor(Issue),
        }[through]

        @step
        def pay(self, token):
            secret = token[0] if through == "map" else token.value if through == "unit" else token
            raise ValueError(f"{secret.get_secret_value()} was declined")

    assert drained(Pay().start()).status == "failed"
    assert tables_with("tok_4242") == []


def test_a_row_that_is_gone_from_a_maps_results_fails_the_step_that_reads_it():
    class Make(Reactor):
        n: int
        make = step(lambda self, n: Effect.objects.create(name="row"))

    class Batch(Reactor):
        rows = map_each(Make, over=[0], item="n")
        approval = interrupt()
        keys = step(lambda self, rows: [type(row).__name__ for row in rows])

    run = Batch().run()
    Effect.objects.all().delete()
    run = run.resume("approval", None)
    assert (run.status, run.failure.exception_class) == ("failed", "MissingRow")
    assert [type(row).__name__ for row in run.results["rows"]] == ["Missing"]
