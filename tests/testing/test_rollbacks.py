import re
from collections import Counter

import pytest

from django_reactor import (
    Failure,
    Halt,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Reactor,
    Retry,
    Semaphore,
    Skipped,
    Step,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    sleep,
    step,
    switch,
)
from django_reactor.models import Execution, StepRecord
from django_reactor.testing import assert_rolls_back
from tests.testapp.models import Account

pytestmark = pytest.mark.django_db

#: A system outside the database: what each step has booked, by its key.
BOOKINGS = {}


@pytest.fixture(autouse=True)
def _no_bookings():
    BOOKINGS.clear()


def world():
    return {"booked": Counter(BOOKINGS.values()), "accounts": list(Account.objects.values("name"))}


class BookOnly(Step):
    def run(self):
        BOOKINGS[self.context.step_key] = self.context.path

    def cancel(self):
        BOOKINGS.pop(self.context.step_key, None)


class NoUndo(BookOnly):
    compensate = BookOnly.cancel


class NoCompensate(BookOnly):
    undo = BookOnly.cancel


class Book(NoUndo, NoCompensate):
    pass


class WrongUndo(Book):
    def undo(self):
        BOOKINGS.pop(self.context.idempotency_key, None)


class RaisingUndo(Book):
    undo_retries = Retry(base_delay=3600)

    def undo(self):
        raise OSError("no line")


class EagerCompensate(Book):
    def compensate(self):
        if BOOKINGS.pop(self.context.step_key, None) is None:
            BOOKINGS[self.context.idempotency_key] = "credit note"


class SkipsAfterBooking(Book):
    def run(self):
        super().run()
        return Skipped()


class AtomicOutsideTheDatabase(NoCompensate):
    atomic = True


class Open(Step):
    atomic = True

    def run(self):
        return Account.objects.create(name=self.context.path).pk

    def undo(self, result):
        Account.objects.filter(pk=result).delete()


def between_sound_steps(construct):
    class Trip(Reactor):
        first = step(Book)
        middle = construct
        last = step(Open)

    return Trip


def child_of(step_class):
    class Leg(Reactor):
        number: int = 0
        book = step(step_class)

        class Meta:
            name = f"leg.{step_class.__name__}"

    return Leg


def report_on(reactor, snapshot=world, **options):
    with pytest.raises(AssertionError) as caught:
        assert_rolls_back(reactor, snapshot, **options)
    return str(caught.value)


def verdicts(report):
    return re.findall(r"^\d+\. (.*)", report, re.MULTILINE)


def struck():
    """The paths at which a fault was put in."""
    records = StepRecord.objects.filter(failure__contains="made it fail", attempt__gt=0)
    return set(records.values_list("path", flat=True))


@pytest.mark.parametrize(
    ("step_class", "verdict"),
    [
        (NoUndo, "its undo is missing"),
        (WrongUndo, "its undo is wrong"),
        (RaisingUndo, "its undo fails"),
        (NoCompensate, "its compensate is missing"),
        (AtomicOutsideTheDatabase, "its compensate is missing"),
        (EagerCompensate, "its compensate is wrong"),
        (SkipsAfterBooking, "it returns Skipped after making a change"),
    ],
)
def test_each_mistake_is_named_and_no_other_step_is_blamed(step_class, verdict):
    assert verdicts(report_on(between_sound_steps(step(step_class)))) == [f"middle: {verdict}"]


NESTINGS = {
    "middle.book": lambda child: compose(child),
    "switch middle.book": lambda child: switch(on=lambda: 1, cases={1: child}),
    "middle[0].book": lambda child: map_each(child, over=[1, 2], item="number"),
    "fan-out middle[0].book": lambda child: map_each(
        child, over=[1, 2], item="number", fan_out=True
    ),
    "tolerant middle[1].book": lambda child: map_each(
        child, over=[1, 2], item="number", fail_fast=False
    ),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_sound_child_passes_and_each_of_its_steps_was_failed(nesting):
    assert_rolls_back(between_sound_steps(NESTINGS[nesting](child_of(Book))), world)
    inner = {"middle[0].book", "middle[1].book"} if "[" in nesting else {"middle.book"}
    assert struck() == {"first", *inner, "last"}
    assert world() == {"booked": {}, "accounts": []}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_mistake_in_a_child_is_named_once_by_its_path(nesting):
    report = report_on(between_sound_steps(NESTINGS[nesting](child_of(NoUndo))))
    assert verdicts(report) == [f"{nesting.split()[-1]}: its undo is missing"]


def test_a_mistake_that_only_one_element_makes_is_found():
    class WrongForTheSecond(Book):
        def undo(self):
            if self.context.index != 1:
                self.cancel()

    elements = map_each(child_of(WrongForTheSecond), over=[1, 2, 3], item="number")
    report = report_on(between_sound_steps(elements))
    assert verdicts(report) == ["middle[1].book: its undo is wrong"]


def test_the_report_has_every_mistake_with_its_evidence():
    till = {"cash": 100}

    class Sale(Reactor):
        @step(atomic=True)
        def open(self):
            Account.objects.create(name="new")

        @step
        def pay(self):
            till["cash"] += 30

        @pay.undo
        def refund(self):
            till["cash"] -= 25

        class Meta:
            name = "shop.Sale"

    report = report_on(Sale, lambda: {"accounts": Account.objects.count(), **till})
    assert re.sub(r"\S*test_rollbacks.py:\d+", "FILE", report).splitlines() == [
        "shop.Sale did not roll back cleanly in 4 of 7 trials.",
        "",
        "1. open: its undo is missing",
        "   When   pay fails before it has done anything",
        "   Left   snapshot['accounts'] was 0, is now 1",
        "   Trace  run:open run:pay(failed)",
        "   Code   open(), FILE",
        "   Fix    Add @open.undo, or give the step pivot=True if its work cannot be taken back.",
        "",
        "2. pay: its compensate is missing",
        "   When   pay does its work and then fails (and in 1 more trial)",
        "   Left   snapshot['accounts'] was 1, is now 2",
        "          snapshot['cash'] was 100, is now 130",
        "   Trace  run:open run:pay(failed)",
        "   Code   pay(), FILE",
        "   Fix    A step that does not complete is compensated, not undone. Add @pay.compensate,",
        "          or give the step atomic=True if it writes only to the database.",
        "",
        "3. pay: its undo is wrong",
        "   When   the run succeeds, and is then undone",
        "   Left   snapshot['accounts'] was 3, is now 4",
        "          snapshot['cash'] was 160, is now 165",
        "   Trace  run:open run:pay undo:pay",
        "   Code   refund(), FILE",
        "   Fix    It did not put back what the step changed.",
    ]


def test_a_compensate_that_needs_the_exception_is_caught_by_the_crash():
    class OnlyForFailures(Book):
        def compensate(self, error):
            if error.deliberate:
                self.cancel()

    report = report_on(between_sound_steps(step(OnlyForFailures)))
    assert verdicts(report) == ["middle: its compensate is wrong"]
    assert "When   the process dies as middle ends, and the run is undone\n" in report


def test_hand_overs_sleeps_retries_and_limits_take_no_time():
    class Flaky(Book):
        retries = Retry(base_delay=3600)
        limits = (Lock("a"), Semaphore("b", 1), RateLimit("c", "1/hour"), Period("d"))

        async def run(self):
            if self.context.attempt == 1:
                raise TimeoutError
            super().run()

    class Slow(Reactor):
        first = step(Flaky)
        nap = sleep(3600)
        last = step(Book)

        class Meta:
            background_after = "first"
            on_abort = "resume"
            limits = (Period("e"), OrderedLock("f", strict=True))

    assert_rolls_back(Slow, world)
    assert struck() == {"first", "last"}
    assert set(Execution.objects.values_list("status", flat=True)) == {"failed", "undone"}


def test_interrupts_are_cancelled_once_and_otherwise_given_their_payloads():
    seen = set()

    class Signed(Reactor):
        number: int
        book = step(Book)
        signature = interrupt(str, timeout=60)

        @step
        def file(self, number, signature):
            seen.add((number, signature))

    trip = between_sound_steps(map_each(Signed, over=[0, 1], item="number", fan_out=True))
    assert_rolls_back(trip, world, payloads={"middle.signature": "a", "middle[1].signature": "b"})
    assert seen == {(0, "a"), (1, "b")}


def test_a_missing_payload_is_asked_for():
    with pytest.raises(ValueError, match=re.escape("payloads={'middle': ...}")):
        assert_rolls_back(between_sound_steps(interrupt(int)), world)


def test_a_pivot_is_checked_up_to_its_own_failure_and_passed_only_once():
    class Shipped(Reactor):
        first = map_each(child_of(Book), over=[1], item="number", fail_fast=False)
        ship = step(NoUndo, pivot=True)
        tell = step(BookOnly)

    assert_rolls_back(Shipped, world)
    assert struck() == {"first[0].book", "ship"}
    assert world()["booked"] == {"first[0].book": 1, "ship": 1, "tell": 1}


def test_a_pivot_still_needs_its_compensate():
    report = report_on(between_sound_steps(step(BookOnly, pivot=True)))
    assert verdicts(report) == ["middle: its compensate is missing"]


def test_a_childs_pivot_does_not_protect_it_from_its_parent():
    class Ships(Reactor):
        ship = step(NoUndo, pivot=True)

    assert "A pivot protects only its own reactor" in report_on(between_sound_steps(compose(Ships)))
    assert_rolls_back(between_sound_steps(compose(Ships, pivot=True)), world)


def test_a_pivot_in_a_case_that_was_not_chosen_excuses_nothing():
    class Ships(Reactor):
        book = step(NoUndo, pivot=True)

    class Chooses(Reactor):
        way = switch(on=lambda: 1, cases={1: child_of(NoUndo), 2: Ships})

    assert verdicts(report_on(Chooses)) == ["way.book: its undo is missing"]


def test_the_fault_waits_for_the_attempt_that_does_the_work():
    class SecondTime(NoCompensate):
        retries = Retry()

        def run(self):
            return Failure("Busy.") if self.context.attempt == 1 else super().run()

    report = report_on(between_sound_steps(step(SecondTime)))
    assert verdicts(report) == ["middle: its compensate is missing"]


def test_async_units_are_failed_too_and_their_reader_may_clean_up():
    class Dispatching(Reactor):
        unit = async_step(NoUndo)

        @step
        def reader(self, unit):
            return unit.value

        @reader.undo
        @reader.compensate
        def clean_up(self):
            BOOKINGS.clear()

    assert_rolls_back(Dispatching, world)
    assert struck() >= {"unit", "reader"}


@pytest.mark.parametrize(
    ("unit", "path"),
    [
        (lambda: async_step(NoUndo), "middle"),
        (lambda: async_reactor(child_of(Book)), "middle.book"),
    ],
)
def test_the_work_that_an_async_unit_keeps_is_explained(unit, path):
    report = report_on(between_sound_steps(unit()))
    assert verdicts(report) == [f"{path}: it is async, so the rollback leaves it alone"]


def test_a_run_that_halts_is_undone():
    class Halts(Step):
        def run(self):
            return Halt("enough")

    assert_rolls_back(between_sound_steps(step(Halts)), world)
    assert struck() == {"first", "middle"}


def test_a_run_that_a_body_makes_gets_no_faults():
    class Nests(Step):
        def run(self):
            assert child_of(Book)().run().undo().status == "undone"

    assert_rolls_back(between_sound_steps(step(Nests)), world)
    assert struck() == {"first", "middle", "last"}


def test_rows_that_make_reactor_creates_are_not_leftovers():
    trip = between_sound_steps(step(Book))
    assert_rolls_back(lambda: Account.objects.create(name="customer") and trip(), world)
    assert Account.objects.count() == Execution.objects.count() == 10


def test_a_run_that_cannot_succeed_is_no_proof():
    class Declines(Step):
        def run(self):
            raise Failure("Declined.")

    report = report_on(between_sound_steps(step(Declines)))
    assert "stopped early" in report
    assert "failed at middle: Declined." in report


def test_a_snapshot_that_sees_nothing_is_no_proof():
    assert "proves nothing" in report_on(child_of(NoUndo), Account.objects.count)


def test_a_snapshot_may_be_the_very_object_that_steps_change():
    assert verdicts(report_on(child_of(NoUndo), lambda: BOOKINGS)) == ["book: its undo is missing"]


def test_wrong_arguments_are_named():
    leg = child_of(Book)
    for make_reactor in (leg(), lambda: leg().run()):
        with pytest.raises(TypeError, match="make_reactor must be a function"):
            assert_rolls_back(make_reactor, world)
    for snapshot in (world(), Account.objects.all):
        with pytest.raises(TypeError, match="snapshot must be a function"):
            assert_rolls_back(leg, snapshot)
