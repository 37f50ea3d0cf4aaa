"""Values on their way through a run."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Optional
from zoneinfo import ZoneInfo

import pytest
from pydantic import SecretStr

from django_reactor import InputError, Missing, Reactor, Retry, Run, interrupt, ref, step
from django_reactor.models import Execution, StepRecord
from tests.testapp.models import Account, Effect, Widget

pytestmark = pytest.mark.django_db


@dataclass
class Price:
    amount: Decimal
    since: datetime


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def holding_itself():
    value = {"lines": []}
    value["lines"].append(value)
    return value


def test_value_is_the_same_inline_after_a_resume_and_in_the_record():
    moment = datetime(2030, 1, 1, 0, 0, 0, 5, ZoneInfo("Asia/Tokyo"))
    value = {(1, 2): {b"\0"}, "z": Price(Decimal("1.10"), moment), "$": "decimal", "a": "\0\ud800"}
    seen = []

    class Carrying(Reactor):
        given: object
        made = step(lambda self, given: given)
        inline = step(lambda self, made: seen.append(made))
        approval = interrupt()
        resumed = step(lambda self, made, given: seen.extend([made, given]))

    run = Run.get(Carrying(given=value).run().id).resume("approval", None)
    copies = [*seen, run.inputs["given"], run.results["made"]]
    assert [repr(copy) for copy in copies] == [repr(value)] * 5


def test_each_attempt_and_step_gets_its_own_copy():
    seen = []

    class Meddling(Reactor):
        items: list[int]
        made = step(lambda self: [1])

        @step(retries=Retry(base_delay=0))
        def meddle(self, made):
            seen.append((list(made), list(self.items)))
            made.clear()
            self.items.clear()
            self.context.results["made"].clear()
            if self.context.attempt == 1:
                raise ValueError

        later = step(lambda self, made, items: seen.append((made, items)))

    items = [2]
    assert Meddling(items=items).run().succeeded
    assert (seen, items) == ([([1], [2])] * 3, [2])


def test_state_set_on_self_does_not_reach_the_next_step():
    class Stateful(Reactor):
        first = step(lambda self: setattr(self, "scratch", 1))
        second = step(lambda self: hasattr(self, "scratch"))

    assert Stateful().run().value is False


def test_row_is_fetched_fresh_past_the_default_manager():
    class Hiding(Reactor):
        widget: Widget
        hide = step(lambda self: Widget.objects.update(hidden=True, name="new"))
        read = step(lambda self, widget: widget.name)

    assert Hiding(widget=Widget.objects.create(name="old")).run().value == "new"


class Closing(Reactor):
    account: Account

    @step
    def close(self, account):
        account.delete()


@pytest.mark.parametrize(
    "annotation",
    [
        Account | None,
        Optional[Account],  # noqa: UP045
        "Account|None",
        Annotated[Account | None, "gone"],
        "Annotated[Account | None, 'gone']",
    ],
    ids=str,
)
def test_gone_row_is_none_for_an_optional_parameter(annotation):
    class Asking(Closing):
        @step
        def ask(self, account: annotation):
            return account

    assert Asking(account=Account.objects.create()).run().value is None


def test_gone_row_fails_only_the_step_that_asks_and_shows_as_missing():
    class Asking(Closing):
        unconcerned = step(lambda self: "fine")

        @step
        def ask(self, account: Account):
            Effect.objects.record("run")

        @ask.compensate
        def clean(self):
            Effect.objects.record("compensate")

    account = Account.objects.create()
    run = Asking(account=account).run()
    assert (run.failure.step, run.failure.exception_class) == ("ask", "MissingRow")
    assert Effect.objects.names() == []
    assert isinstance(missing := run.inputs["account"], Missing)
    assert missing.pk == account.pk


def test_gone_row_fails_only_the_hook_that_asks():
    class Hooked(Reactor):
        account: Account
        first = step(lambda self, account: None)
        second = step(lambda self, account: None)
        first.undo(lambda self: Effect.objects.record("undo first"))
        second.undo(lambda self, account: Effect.objects.record("undo second"))

    run = Hooked(account=Account.objects.create()).run()
    Account.objects.all().delete()
    assert [failure.step for failure in run.undo().rollback_failures] == ["second"]
    assert Effect.objects.names() == ["undo first"]


UNSTORABLE = {
    "too large": (lambda: {"blob": "x" * (8 * 1024 * 1024 + 1)}, "MAX_VALUE_SIZE"),
    "too deep": (lambda: nested(201), "200"),
    "far too deep": (lambda: nested(5000), "200"),
    "holds itself": (holding_itself, "['lines'][0]"),
    "odd type": (lambda: {"lines": [1, object()]}, "['lines'][1]"),
    "unsaved": (lambda: [Account()], "[0]"),
}


@pytest.mark.parametrize(("make", "detail"), UNSTORABLE.values(), ids=UNSTORABLE)
def test_unstorable_result_fails_its_step_at_once_and_rolls_back(make, detail):
    class Making(Reactor):
        first = step(lambda self: None)
        first.undo(lambda self: None)
        build = step(lambda self: make(), retries=Retry(base_delay=0))
        build.compensate(lambda self: None)

    run = Making().run()
    assert " ".join(map(str, run.trace)) == "run:first run:build compensate:build undo:first"
    assert "build" in str(run.failure)
    assert detail in run.failure.reason


@pytest.mark.parametrize(("make", "detail"), UNSTORABLE.values(), ids=UNSTORABLE)
def test_unstorable_input_is_refused_before_anything_is_written(make, detail):
    class Taking(Reactor):
        given: object

    with pytest.raises(InputError) as caught:
        Taking(given=make()).run()
    assert detail in caught.value.errors["given"][0]
    assert not Execution.objects.exists()


def test_size_limit_is_a_setting(settings):
    class Sized(Reactor):
        size: int
        make = step(lambda self, size: "x" * size)

    settings.DJANGO_REACTOR = {"MAX_VALUE_SIZE": 100}
    assert [Sized(size=size).run().status for size in (50, 150)] == ["completed", "failed"]


def test_secret_reaches_the_steps_and_no_table():
    secret, seen = "hunter" + "2", []

    class Paying(Reactor):
        card: SecretStr
        token = step(lambda self, card: {"token": card})

        @step(args={"token": ref("token", "token")})
        def pay(self, token):
            seen.append(token.get_secret_value())
            raise ValueError(f"declined {token.get_secret_value()}")

        @pay.compensate
        def void(self, token):
            raise ValueError(f"unknown {token.get_secret_value()}")

    run = Paying(card=secret).run(key="once")
    assert seen == [secret]
    assert run.failure.reason == "declined **********"
    tables = [*Execution.objects.values(), *StepRecord.objects.values()]
    assert secret not in repr([tables, run.inputs, run.results, run.rollback_failures])
