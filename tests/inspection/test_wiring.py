"""The warning about a parameter that cannot accept what it is wired to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NewType, Protocol, TypedDict, TypeVar

import pytest
from django.core import checks
from django.db.models import Model, QuerySet
from django.utils.functional import Promise
from django.views.decorators.debug import sensitive_variables
from pydantic import AfterValidator, FutureDate, PositiveInt, SecretStr

from django_reactor import (
    Failure,
    Halt,
    MapResults,
    Reactor,
    Run,
    Skipped,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    step,
    switch,
)
from django_reactor.definition import registry
from tests.testapp.models import Account, Widget


@dataclass
class Receipt:
    cents: int


class Row(TypedDict):
    cents: int


class HasCents(Protocol):
    cents: int


@pytest.fixture(autouse=True)
def _only_this_tests_reactors(monkeypatch):
    monkeypatch.setattr(registry, "_plans", {})


def giving(annotation):
    def body(self) -> annotation: ...

    return body


def child(annotation):
    class Child(Reactor):
        item: int = 0

        value = step(giving(annotation))

    return Child


def warnings_of(construct, wanted, **options):
    class Wired(Reactor):
        made = construct

        @step(**options)
        def use(self, made: wanted): ...

    return reported()


def reported():
    found = checks.run_checks(tags=["django_reactor"])
    assert all(x.id == "django_reactor.W002" and x.level == checks.WARNING for x in found)
    return [x.msg for x in found]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (str, int),
        (None, str),
        (Decimal, float),
        (Account, Widget),
        (Receipt, dict),
        (Row, Receipt),
        (SecretStr, str),
        (str | Failure | Halt, int | None),
        (list[int], list[str]),
        (list[Account], Sequence[Widget]),
        (dict[str, int], Mapping[str, str]),
        (int, Iterable[int]),
        (Literal["a"], PositiveInt),
        (NewType("Code", str), int),
    ],
    ids=str,
)
def test_it_warns_where_no_value_would_fit(given, wanted):
    assert len(warnings_of(step(giving(given)), wanted)) == 1


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (int, float),
        (bool, int),
        (datetime, date),
        (Model, Account),
        (str | None, str),
        (str | Skipped, int),
        (Failure, int),
        (Any, int),
        (int, object),
        (int, TypeVar("T")),
        (int, "OnlyForTypeCheckers"),
        (Receipt, HasCents),
        (Row, Mapping[str, object]),
        (dict[str, int], Row),
        (list, list[str]),
        (list[int], Sequence[float]),
        (tuple[int, str], Iterable[object]),
        (Iterable[int], list[int]),
        (QuerySet, list[Account]),
        (Promise, str),
        (FutureDate, date),
        (Annotated[str, AfterValidator(int)], int),
    ],
    ids=str,
)
def test_it_is_silent_where_a_value_may_fit(given, wanted):
    assert warnings_of(step(giving(given)), wanted) == []


@pytest.mark.parametrize(
    ("make", "right", "wrong"),
    [
        (lambda: compose(child(str)), str, int),
        (lambda: switch(lambda: 1, {1: child(str), 2: child(date)}), date, int),
        (lambda: map_each(child(str), [1], "item"), Sequence[str], str),
        (lambda: map_each(child(str), [1], "item"), MapResults[str], Receipt),
        (lambda: async_step(giving(str)), Run[str], str),
        (lambda: interrupt(Receipt, timeout=1, default=0), int, str),
    ],
)
def test_it_knows_what_each_construct_gives(make, right, wrong):
    assert warnings_of(make(), right) == []
    assert len(warnings_of(make(), wrong)) == 1


def test_it_leaves_alone_what_is_worked_out_or_decorated():
    assert warnings_of(step(giving(str)), int, args={"made": ref("made", transform=len)}) == []
    assert warnings_of(step(sensitive_variables()(giving(str))), int) == []


def test_it_names_the_step_the_parameter_and_both_types():
    class Payout(Reactor):
        account: Account

        @step(args={"number": ref("account")})
        def pay(self, number: int | None): ...

    assert reported() == [
        "Step 'pay' takes 'number' as int | None, but gets the input 'account', which is Account."
    ]
