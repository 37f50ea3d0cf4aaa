"""A subclass inherits inputs, steps, hooks and Meta."""

import pytest
from pydantic import Field

from django_reactor import Failure, InputError, Reactor, Retry, step
from tests.testapp.models import Effect

pytestmark = pytest.mark.django_db


class Base(Reactor):
    amount: int
    fee: int = 1

    @step
    def price(self, amount, fee):
        return amount + fee

    @price.undo
    def unprice(self):
        Effect.objects.record("base undo")

    @step
    def describe(self, price):
        return f"costs {price}"

    class Meta:
        name = "inheritance.base"
        returns = "price"
        retries = Retry(max_attempts=2, base_delay=0)


def test_subclass_adds_inputs_and_steps_after_the_inherited_ones():
    class Gift(Base):
        message: str

        @step
        def wrap(self, describe, message):
            return f"{message}, {describe}"

    results = Gift(amount=2, message="hi").run().results
    assert list(results.items()) == [("price", 3), ("describe", "costs 3"), ("wrap", "hi, costs 3")]
    assert list(Base(amount=2).run().results) == ["price", "describe"]


def test_replaced_step_keeps_its_place_and_drops_the_old_hooks():
    class Free(Base):
        @step
        def price(self):
            return 0

    run = Free(amount=2).run()
    assert list(run.results.items()) == [("price", 0), ("describe", "costs 0")]
    run.undo()
    assert Effect.objects.names() == []


def test_subclass_changes_a_default_with_or_without_an_annotation():
    class Bare(Base):
        fee = 5

    class Typed(Base):
        fee: int = 7

    assert [kind(amount=0).run().value for kind in (Bare, Typed, Base)] == [5, 7, 1]
    assert Bare(amount=0, fee=2).run().value == 2
    with pytest.raises(InputError):
        Bare(amount=0, fee="much")


def test_hook_is_overridden_like_any_method():
    class Quiet(Base):
        def unprice(self):
            Effect.objects.record("quiet undo")

    Quiet(amount=1).run().undo()
    Base(amount=1).run().undo()
    assert Effect.objects.names() == ["quiet undo", "base undo"]


def test_hook_added_to_an_inherited_step_does_not_reach_the_parent_or_a_sibling():
    class Careful(Base):
        @Base.describe.undo
        def retract(self):
            Effect.objects.record("retract")

    class Sibling(Base):
        pass

    for kind in (Base, Sibling, Careful):
        kind(amount=1).run().undo()
    assert Effect.objects.names() == ["base undo", "base undo", "retract", "base undo"]


def test_meta_is_inherited_except_for_the_name():
    class Flaky(Base):
        @step
        def send(self):
            if self.context.attempt == 1:
                raise Failure("not yet")

        class Meta:
            on_abort = "undo"

    run = Flaky(amount=2).run()
    assert run.value == 3
    assert run.reactor == f"{__name__}.Flaky"


def test_name_and_api_are_not_inherited_even_from_the_parents_meta():
    class Open(Reactor):
        class Meta:
            name = "inheritance.open"
            api = True

    class Child(Open):
        class Meta(Open.Meta):
            pass

    assert (Child._plan.meta.api, Child().run().reactor) == (False, f"{__name__}.Child")


def test_plain_mixin_brings_inputs_steps_and_hooks():
    class Audited:
        actor: str = "system"

        @step
        def audit(self, actor):
            return f"by {actor}"

        @audit.undo
        def retract(self, result):
            Effect.objects.record(f"retract {result}")

    class First(Audited, Base):
        pass

    class Second(Audited, Reactor):
        pass

    assert First(amount=1, actor="me").run().results["audit"] == "by me"
    Second().run().undo()
    assert Effect.objects.names() == ["retract by system"]


def test_two_reactors_combine():
    class Notify(Reactor):
        address: str

        @step
        def notify(self, address):
            return address

    class Both(Base, Notify):
        pass

    results = Both(amount=1, address="a").run().results
    assert results == {"notify": "a", "price": 2, "describe": "costs 2"}


def test_new_default_keeps_the_inherited_constraints():
    class Positive(Reactor):
        amount: int = Field(gt=0)

    class Five(Positive):
        amount = 5

    assert Five().amount == 5
    with pytest.raises(InputError, match="greater than 0"):
        Five(amount=-1)
