"""A webhook for a run that has yet to pause is never answered about an earlier run."""

from datetime import date

import pytest
from django.contrib.auth.models import Group
from django.db import connection, transaction
from pydantic import field_validator, model_validator

from django_reactor import (
    AlreadyResumed,
    Failure,
    InvalidState,
    Period,
    Reactor,
    Run,
    RunNotFound,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    step,
    switch,
)
from django_reactor.client import payloads
from django_reactor.models import Interrupt
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.journal.journal import Journal
from django_reactor.testing import drain
from tests.support.costs import captured_queries

pytestmark = pytest.mark.django_db
heard = []


def answer(number=1):
    try:
        Run.deliver(f"pay-{number}", "paid", background=True)
    except (InvalidState, RunNotFound) as refusal:
        return type(refusal)
    return "taken"


def by_number(number):
    return f"pay-{number}"


class Pays(Reactor):
    number: int
    note: str = ""

    @step
    def charge(self, number):
        heard.append(answer(number))

    paid = interrupt(correlation_id=by_number, timeout=60)


class Gated(Reactor):
    gate = interrupt()


@pytest.fixture(autouse=True)
def earlier_runs(db):
    for number in (1, 2):
        Pays(number=number).run().resume("paid")
    assert answer() is AlreadyResumed
    heard.clear()


@pytest.mark.parametrize("begin", ["run", "start"])
def test_a_webhook_during_the_step_before_is_told_to_try_again(begin):
    run = getattr(Pays(number=1), begin)()
    drain()
    assert (heard, answer(), answer()) == ([RunNotFound], "taken", AlreadyResumed)
    drain()
    assert run.refresh().value == "paid"
    assert set(Interrupt.objects.values_list("state", flat=True)) == {"resumed"}


class Composes(Reactor):
    order: str

    @step
    def note(self):
        return "known later"

    child = compose(Pays, args={"number": lambda order: order.removeprefix("order-")})


class Nests(Reactor):
    order: str
    outer = compose(Composes)


class Dispatches(Reactor):
    number: str
    unit = async_reactor(Pays)


class Maps(Reactor):
    numbers: list[str]
    each = map_each(Pays, over=ref("numbers"), item="number", fan_out=True)


class Switches(Reactor):
    number: int
    way: str
    chosen = switch(ref("way"), {"card": Pays, "cash": Gated})


@pytest.mark.parametrize(
    "reactor",
    [
        Pays(number=1),
        Composes(order="order-01"),
        Nests(order="order-01"),
        Dispatches(number="01"),
        Maps(numbers=["01"]),
        Switches(number=1, way="card"),
    ],
    ids=lambda reactor: type(reactor).__name__,
)
def test_an_id_that_reads_only_inputs_is_known_from_the_start(reactor):
    reactor.start()
    assert (answer(), answer(2)) == (RunNotFound, AlreadyResumed)
    drain()
    assert (heard, answer(), answer()) == ([RunNotFound], "taken", AlreadyResumed)


def test_a_childs_validators_and_defaults_are_applied():
    class Child(Reactor):
        number: int
        prefix: str = "pay"
        note: str

        @field_validator("number")
        @classmethod
        def less(cls, number):
            return number - 10

        @model_validator(mode="after")
        def has_a_note(self):
            assert self.note
            return self

        paid = interrupt(correlation_id=lambda prefix, number: f"{prefix}-{number}")

    class Parent(Reactor):
        number: int
        note = interrupt()
        child = compose(Child)

    Parent(number=11).start()
    assert answer() is RunNotFound


@pytest.mark.parametrize("atomic", [False, True])
def test_an_id_that_reads_a_step_is_known_from_that_steps_own_commit(atomic, monkeypatch):
    class Asks(Reactor):
        @step(atomic=atomic)
        def number(self):
            return 1

        @step
        def charge(self): ...

        paid = interrupt(correlation_id=by_number)

    def acknowledge(journal, batch, requests, real=Journal._acknowledge):
        real(journal, batch, requests)
        if "number" in [record.path for record in batch.records]:
            heard.append(answer())

    Asks().start()
    assert answer() is AlreadyResumed
    monkeypatch.setattr(Journal, "_acknowledge", acknowledge)
    drain()
    assert heard == [RunNotFound]


def test_an_id_that_a_step_saves_in_a_row_is_known_from_that_step():
    class Asks(Reactor):
        group: Group

        @step
        def register(self, group):
            group.name = "pay-1"
            group.save()

        @step
        def charge(self):
            heard.append(answer())

        paid = interrupt(correlation_id=ref("group", "name"))

    Asks(group=Group.objects.create(name="pay-2")).run()
    assert (heard, answer(2)) == ([RunNotFound], AlreadyResumed)


@pytest.mark.parametrize("place", ["", "child.", "each[0]."])
def test_an_id_that_reads_a_payload_is_known_from_its_delivery(place):
    class Asks(Reactor):
        item: int = 0
        number = interrupt(int)
        paid = interrupt(correlation_id=by_number)

    class Above(Reactor):
        child = compose(Asks)

    class Over(Reactor):
        each = map_each(Asks, over=[0], item="item")

    run = {"": Asks, "child.": Above, "each[0].": Over}[place]().run()
    assert answer() is AlreadyResumed
    run.resume(f"{place}number", 1, background=True)
    assert answer() is RunNotFound


def test_an_id_that_reads_a_unit_is_known_from_that_units_end():
    class Asks(Reactor):
        @async_step
        def unit(self):
            return 1

        gate = interrupt()
        paid = interrupt(correlation_id=lambda unit: f"pay-{unit.value}", after="gate")

    Asks().run()
    assert answer() is AlreadyResumed
    drain()
    assert answer() is RunNotFound


def test_every_element_is_known_once_a_computed_source_has_been_read_once():
    reads = []

    class Bills(Reactor):
        each = map_each(Pays, over=lambda: reads.append(1) or [3, 1], item="number")

    run = Bills().run()
    assert (run.interrupts, answer(), reads) == (["each[0].paid"], RunNotFound, [1])


def test_every_case_counts_until_one_is_chosen():
    class Chooses(Reactor):
        number: int
        way = interrupt()
        gate = interrupt(after="way")
        chosen = switch(ref("way"), {"card": Pays, "cash": Gated})

    run = Chooses(number=1).run()
    assert answer() is RunNotFound
    run.resume("way", "cash")
    assert answer() is AlreadyResumed


@pytest.mark.parametrize("end", ["halt", "undo"])
def test_the_old_answer_returns_when_the_new_run_ends_without_asking(end):
    getattr(Pays(number=1).start(), end)()
    assert (answer(), Interrupt.objects.count()) == (AlreadyResumed, 2)


def test_the_old_answer_returns_when_an_element_fails_or_a_child_is_skipped():
    class Declined(Pays):
        @step
        def charge(self):
            raise Failure("declined", retry=False)

    class Monthly(Pays):
        class Meta:
            limits = (Period("monthly", at=date(2999, 1, 1)),)

    class GoesOn(Reactor):
        each = map_each(Declined, over=[1], item="number", fail_fast=False)
        child = compose(Monthly, args={"number": 2})
        gate = interrupt()

    Monthly(number=3).run().resume("paid")
    run = GoesOn().start()
    assert (answer(), answer(2)) == (RunNotFound, RunNotFound)
    drain()
    assert run.refresh().interrupts == ["gate"]
    assert (answer(), answer(2)) == (AlreadyResumed, AlreadyResumed)


def test_a_start_that_is_rolled_back_or_repeated_leaves_nothing():
    Pays(number=1).run(key="k").resume("paid")
    Pays(number=1).run(key="k"), Pays(number=1).start(key="k")
    with transaction.atomic():
        Pays(number=1).start()
        transaction.set_rollback(True)
    assert (answer(), Interrupt.objects.count()) == (AlreadyResumed, 3)


def test_an_aborted_run_is_still_expected():
    class Dies(Pays):
        @step
        def charge(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Dies(number=1).run()
    assert answer() is RunNotFound


def test_an_interrupt_that_timed_out_does_not_answer_for_the_next():
    Pays(number=1).run()
    drain(advance=100)
    assert answer() is InvalidState
    Pays(number=1).start()
    assert answer() is RunNotFound


def test_a_timeout_past_a_pivot_is_expected_again():
    class Pivots(Pays):
        @step(pivot=True)
        def charge(self): ...

    run = Pivots(number=1).run()
    drain(advance=100)
    assert answer() is InvalidState
    run.recover(background=True)
    assert answer() is RunNotFound
    drain()
    assert answer() == "taken"


def test_two_runs_ask_in_turn():
    first, second = Pays(number=1).run(), Pays(number=1).start()
    assert (answer(), answer()) == ("taken", RunNotFound)
    drain()
    assert (answer(), answer()) == ("taken", AlreadyResumed)
    drain()
    assert first.refresh().value == second.refresh().value == "paid"


@pytest.mark.parametrize("how", ["overtaken", "overdue", "undone"])
def test_a_pending_interrupt_that_refuses_does_not_answer_for_the_next(how, monkeypatch):
    first, _ = Pays(number=1).run(), Pays(number=1).start()
    if how == "overtaken":
        stale = [interrupts.correlated("pay-1")]
        first.resume("paid")
        real = interrupts.correlated
        monkeypatch.setattr(interrupts, "correlated", lambda x: stale.pop() if stale else real(x))
    elif how == "overdue":
        Interrupt.objects.filter(state="pending").update(expires_at=0)
    else:
        first.undo(background=True)
    with pytest.raises(RunNotFound):
        payloads.deliver("pay-1", "paid", background=True, wait=0)


def test_wait_waits_for_the_new_run(monkeypatch):
    run = Pays(number=1).start()
    with pytest.raises(RunNotFound):
        Run.deliver("pay-1", "paid", wait=0.02)
    monkeypatch.setattr(payloads.time, "sleep", lambda seconds: drain())
    assert Run.deliver("pay-1", "paid", wait=60) == run


def test_a_process_that_leaves_the_expected_rows_behind_does_not_hide_a_duplicate(monkeypatch):
    class GoesOn(Pays):
        gate = interrupt(after="paid")

    run = GoesOn(number=1).start()
    monkeypatch.setattr(Journal, "expect", lambda journal, changes: None)
    drain()
    run.resume("paid")
    assert Interrupt.objects.filter(state="expected").exists()
    assert answer() is AlreadyResumed


def test_a_run_that_was_started_without_them_is_expected_from_its_first_step():
    Pays(number=1).start()
    Interrupt.objects.filter(state="expected").delete()
    drain()
    assert heard == [RunNotFound]


def bad_query(number):
    connection.cursor().execute("SELECT no_such_column FROM auth_group")


@pytest.mark.parametrize("function", [lambda number: 1 / 0, lambda number: None])
def test_a_function_that_raises_fails_the_interrupt_itself(function):
    class Asks(Pays):
        paid = interrupt(correlation_id=function)

    run = Asks(number=1).run()
    assert (list(run.results), run.failure.step) == (["charge"], "paid")


def test_a_bad_query_in_an_early_call_leaves_the_callers_transaction_sound():
    class Asks(Pays):
        paid = interrupt(correlation_id=bad_query)

    with transaction.atomic():
        run = Asks(number=1).start()
    assert Run.get(run.id).status == "queued"


def test_an_interrupt_with_no_correlation_id_pays_nothing():
    with captured_queries() as queries:
        Gated().run().resume("gate"), Gated().start().halt()
    assert not [query for query in queries if "expected" in query["sql"]]
