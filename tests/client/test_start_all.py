"""`start_all` gives what a loop of `start()` would, all or none, with a few statements."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Barrier

import django_rq
import pytest
from django.db import connections, transaction
from django.utils import translation

from django_reactor import (
    InputError,
    KeyConflict,
    OrderedLock,
    Propagator,
    Reactor,
    Run,
    astart_all,
    interrupt,
    start_all,
    step,
)
from django_reactor.models import Execution, Hold, Reference
from django_reactor.signals import run_status_changed
from django_reactor.storage.db import database
from django_reactor.testing import drain
from tests.support.costs import counting
from tests.testapp.models import Account, Effect

pytestmark = pytest.mark.django_db


class BatchBill(Reactor):
    number: int
    note: str = ""

    @step
    def bill(self, number):
        return number, translation.get_language()


class BatchEntry(Reactor):
    class Meta:
        limits = (OrderedLock(lambda account: account.pk),)

    account: Account
    number: int

    @step
    def post(self, number):
        Effect.objects.record(number, self.account.name)


class BatchPayout(Reactor):
    number: int

    paid = interrupt(str, correlation_id=lambda number: f"batch-{number}", early=True)


class BatchAudit(Reactor):
    of: Run

    @step
    def audit(self, of):
        return of.value


def bills(*numbers):
    return [BatchBill(number=number) for number in numbers]


def by_number(reactor):
    return reactor.number


def test_runs_come_back_in_order_and_are_carried_out():
    runs = start_all(iter(bills(3, 1, 2)))
    assert [run.status for run in runs] == ["queued"] * 3
    drain()
    assert [run.refresh().value[0] for run in runs] == [3, 1, 2]
    assert start_all([]) == []


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    "options", [{}, {"delay": 60, "deadline": 5, "priority": 4, "queue": "other"}]
)
def test_its_rows_are_those_of_start(size, options):
    def key(reactor):
        return f"\0\ud800'%s\"\\😀{reactor.number}"

    def rows():
        stored = list(Execution.objects.order_by("id").values())
        Execution.objects.all().delete()
        return stored

    reactors = [BatchBill(number=n, note=f"\0'%s😀{n}") for n in range(size)]
    for reactor in reactors:
        reactor.start(key(reactor), **options)
    singly = rows()
    start_all(reactors, key, **options)
    for one, other in zip(singly, rows(), strict=True):
        assert 0 < (other["created_at"] - one["created_at"]).total_seconds() < 30
        for timer in ("due_at", "deadline_at"):
            assert other.pop(timer) == pytest.approx(one.pop(timer), abs=30)
        assert {name for name in one if one[name] != other[name]} == {"id", "created_at"}


def test_a_key_that_is_taken_or_repeated_gives_the_first_run():
    first = BatchBill(number=2).run(key=2)
    runs = start_all(bills(1, 2, 1, 0, 0), key=lambda bill: bill.number or None)
    assert (runs[1], runs[1].status, runs[2]) == (first, "completed", runs[0])
    assert Execution.objects.count() == len(set(runs)) == 4


@pytest.mark.parametrize("taken", [True, False], ids=["stored", "in the batch"])
def test_a_conflict_starts_none(taken):
    other = BatchBill(number=1200, note="other")
    before = [other.start(key=1200).id] if taken else []
    with pytest.raises(KeyConflict, match=r"'1200'.*another note"):
        start_all([*bills(*range(1201)), *([] if taken else [other])], key=by_number)
    assert [x.id for x in Execution.objects.all()] == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((BatchBill(number=1),), "found BatchBill"),
        (([BatchBill(number=1), BatchBill],), "found the class BatchBill"),
        ((bills(1), "key"), "a function of the reactor"),
        ((bills(1), lambda bill: 1.5), "not float"),
    ],
)
def test_bad_arguments_start_none(arguments, words):
    with pytest.raises(InputError, match=words):
        start_all(*arguments)
    assert not Execution.objects.exists()


def test_ordered_lines_are_joined_in_order_whatever_the_priority():
    one, two = Account.objects.create(name="one"), Account.objects.create(name="two")
    BatchEntry(account=one, number=0).start(priority=-1)
    start_all(BatchEntry(account=(one, two)[n % 2], number=n) for n in range(1, 7))
    BatchEntry(account=two, number=7).start(priority=1)
    drain()
    assert (Effect.objects.names("one"), Effect.objects.names("two")) == ([*"0246"], [*"1357"])
    assert not Hold.objects.exists()


def test_early_payloads_are_taken_from_the_start():
    runs = start_all(BatchPayout(number=n) for n in range(3))
    assert Run.deliver("batch-1", "paid") == runs[1]
    drain()
    assert [run.refresh().status for run in runs] == ["paused", "completed", "paused"]
    assert runs[0].execution.has_side_rows


def test_references_are_noted_and_one_that_has_gone_starts_none():
    kept, gone = (bill.run() for bill in bills(1, 2))
    audits = [BatchAudit(of=kept), BatchAudit(of=kept), BatchAudit(of=gone)]
    gone.execution.delete()
    with pytest.raises(InputError, match="has been deleted"):
        start_all(audits)
    assert Execution.objects.count() == 1
    runs = start_all(audits[:2])
    links = Reference.objects.values_list("execution_id", "target")
    assert set(links) == {(run.id, kept.id) for run in runs}


def in_each_language():
    for language in ("de", "fr"):
        with translation.override(language):
            yield BatchBill(number=1)


def test_each_has_the_surroundings_in_which_it_was_handed_over():
    runs = start_all(in_each_language())
    with translation.override("nl"):
        runs += start_all(bills(1))
    drain()
    assert [run.refresh().value[1] for run in runs] == ["de", "fr", "nl"]


customer = ContextVar("customer", default="nobody")


class Customer(Propagator[str]):
    def capture(self):
        return customer.get()

    @contextmanager
    def restore(self, value):
        token = customer.set(value)
        yield
        customer.reset(token)


def test_propagators_capture_for_each_run(settings):
    class Greets(Reactor):
        @step
        def greet(self):
            return customer.get()

    def for_each_customer():
        for name in ("one", "two"):
            with Customer().restore(name):
                yield Greets()

    settings.DJANGO_REACTOR = {"PROPAGATORS": [f"{__name__}.Customer"]}
    runs = start_all(for_each_customer())
    drain()
    assert [run.refresh().value for run in runs] == ["one", "two"]


@pytest.mark.django_db(transaction=True)
def test_the_async_twin(redis):
    runs = asyncio.run(astart_all(in_each_language(), priority=2))
    drain()
    assert [(x.refresh().value[1], x.execution.priority) for x in runs] == [("de", 2), ("fr", 2)]


@pytest.mark.django_db(transaction=True)
def test_it_joins_a_transaction_and_tells_of_the_runs_once_that_commits(redis):
    heard = []

    def hear(run_id, **_):
        heard.append(run_id)

    run_status_changed.connect(hear)
    try:
        with suppress(ZeroDivisionError), transaction.atomic():
            start_all(bills(1, 2))
            raise ZeroDivisionError
        with transaction.atomic():
            runs = start_all(bills(*range(40)), key=by_number)
            with pytest.raises(KeyConflict):
                start_all([*bills(41), BatchBill(number=1, note="other")], key=by_number)
            assert (heard, django_rq.get_queue().count) == ([], 0)
    finally:
        run_status_changed.disconnect(hear)
    assert heard == [run.id for run in runs]
    assert (Execution.objects.count(), django_rq.get_queue().count) == (40, 32)


@pytest.mark.django_db(transaction=True)
def test_racing_batches_start_one_run_for_each_key(redis):
    barrier = Barrier(3)

    def race(first):
        barrier.wait()
        try:
            return start_all(bills(*range(first, first + 200)), key=by_number)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(3) as pool:
        one, two, three = pool.map(race, (0, 0, 100))
    assert (one, one[100:]) == (two, three[:100])
    assert Execution.objects.count() == 300


@pytest.mark.django_db(transaction=True)
def test_a_commit_that_was_not_acknowledged_is_not_repeated(redis, monkeypatch):
    persistently = database.persistently

    def unheard_once(attempt, patience):
        attempt()
        monkeypatch.undo()
        return persistently(attempt, patience)

    monkeypatch.setattr(database, "persistently", unheard_once)
    runs = start_all(bills(1, 2))
    assert set(Execution.objects.values_list("id", flat=True)) == {run.id for run in runs}


@pytest.mark.django_db(transaction=True)
def test_statements_do_not_grow_with_the_batch(redis):
    account, audited = Account.objects.create(), BatchBill(number=0).run()

    def statements(numbers):
        reactors = [BatchAudit(of=audited) for _ in numbers]
        reactors += [BatchEntry(account=account, number=n) for n in numbers]
        reactors += [BatchPayout(number=n) for n in numbers]
        with counting() as cost:
            start_all(reactors, key=lambda x: getattr(x, "number", None))
        return cost["statements"]

    assert statements(range(5)) == statements(range(5, 55))
