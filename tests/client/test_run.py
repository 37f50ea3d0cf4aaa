"""What a `Run` says about a run."""

import pickle
from uuid import uuid4

import pytest

import django_reactor
from django_reactor import (
    Failure,
    Halt,
    InvalidState,
    Reactor,
    ReactorError,
    Run,
    RunNotFound,
    interrupt,
    step,
)
from django_reactor.models import Execution
from django_reactor.testing import drain

pytestmark = pytest.mark.django_db


class Booking(Reactor[str]):
    outcome: str = "booked"

    @step
    def hold(self):
        return 1

    @hold.undo
    def release(self):
        pass

    @step
    def book(self, outcome):
        if outcome == "declined":
            raise Failure("Card declined", data={"code": 51})
        if outcome == "closed":
            raise Halt("We are closed")
        return outcome


class Approving(Reactor):
    approval = interrupt(int)


@pytest.fixture(params=["as returned", "read back"])
def seen(request):
    return (lambda run: run) if request.param == "as returned" else (lambda run: Run.get(run.id))


def test_completed_run(seen):
    run = seen(Booking().run())
    assert (run.status, run.succeeded, run.failed) == ("completed", True, False)
    assert (run.reactor, run.inputs) == (f"{__name__}.Booking", {"outcome": "booked"})
    assert list(run.results.items()) == [("hold", 1), ("book", "booked")]
    assert (run.value, run.failure, run.waiting_for) == ("booked", None, None)
    assert run.rollback_failures == run.interrupts == []
    assert run.execution == Execution.objects.get()


def test_failed_run_is_returned_and_its_value_raises(seen):
    run = seen(Booking(outcome="declined").run())
    assert (run.status, run.succeeded, run.failed) == ("failed", False, True)
    with pytest.raises(Failure, match="Booking failed at book: Card declined") as caught:
        _ = run.value
    failure = caught.value
    assert failure is run.failure
    assert (failure.reactor, failure.step, failure.path) == (run.reactor, "book", "book")
    assert (failure.reason, failure.data, failure.index) == ("Card declined", {"code": 51}, None)


def test_trace_has_every_attempt_and_hook_in_order(seen):
    trace = seen(Booking(outcome="declined").run()).trace
    assert [(entry.action, entry.path, entry.status, entry.attempt) for entry in trace] == [
        ("run", "hold", "completed", 1),
        ("run", "book", "failed", 1),
        ("undo", "hold", "completed", 1),
    ]
    times = [time for entry in trace for time in (entry.started_at, entry.finished_at)]
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda: Booking(outcome="closed").run(), "halted"),
        (lambda: Booking().run().undo(), "undone"),
        (lambda: Booking().start(), "queued"),
        (lambda: Approving().run(), "paused"),
    ],
)
def test_run_with_no_value_says_why(make, status, seen):
    run = seen(make())
    assert (run.status, run.succeeded, run.failed) == (status, False, False)
    with pytest.raises(InvalidState, match=status):
        _ = run.value


def test_waiting_run_says_what_for(seen):
    assert "approval" in seen(Approving().run()).waiting_for
    assert "worker" in seen(Booking().start()).waiting_for


def test_refresh_reads_again():
    run = Booking().start()
    assert (run.status, run.results) == ("queued", {})
    drain()
    assert run.status == "queued"
    assert run.refresh() is run
    assert (run.status, run.results) == ("completed", {"hold": 1, "book": "booked"})


def test_step_sees_its_own_run_in_progress():
    class Curious(Reactor):
        first = step(lambda self: None)

        @step
        def look(self):
            run = Run.get(self.context.run_id)
            return run.status, [(entry.path, entry.status) for entry in run.trace]

    assert Curious().run().value == ("running", [("first", "completed"), ("look", "running")])


def test_one_reactor_object_makes_a_new_run_each_time():
    booking = Booking()
    assert booking.run().id != booking.run().id


def test_get_takes_the_id_as_text():
    run = Booking().run()
    assert Run.get(str(run.id)) == run


@pytest.mark.parametrize("run_id", [uuid4(), "nonsense", "", None, 7, "\0"])
def test_get_raises_for_an_unknown_id(run_id):
    with pytest.raises(RunNotFound):
        Run.get(run_id)


def test_wait_returns_a_run_that_has_ended_or_paused():
    assert Booking().run().wait(0).status == "completed"
    assert Approving().run().wait().status == "paused"


def test_wait_times_out_and_leaves_the_run_alone():
    run = Booking().start()
    with pytest.raises(TimeoutError, match="still queued"):
        run.wait(0.01)
    assert run.refresh().status == "queued"


@pytest.mark.parametrize(
    "call",
    [
        lambda: Booking().start(delay=-1),
        lambda: Booking().run().wait("soon"),
        lambda: Run.deliver("id", None, wait=-1),
    ],
)
def test_bad_duration_is_a_reactor_error(call):
    with pytest.raises(ReactorError, match="must be"):
        call()


def test_finished_run_cannot_be_halted_or_recovered():
    run = Booking().run()
    for call in (run.halt, run.recover):
        with pytest.raises(InvalidState, match="completed"):
            call()


def test_every_error_derives_from_reactor_error():
    exported = [getattr(django_reactor, name) for name in django_reactor.__all__]
    errors = [kind for kind in exported if isinstance(kind, type) and issubclass(kind, Exception)]
    assert [kind for kind in errors if not issubclass(kind, ReactorError)] == [
        Halt,
        django_reactor.Snooze,
    ]


def test_failure_survives_the_pickling_of_a_parallel_test_runner():
    failure = pickle.loads(pickle.dumps(Booking(outcome="declined").run().failure))
    assert (failure.step, failure.data) == ("book", {"code": 51})
    assert failure.backtrace[-1].function == "book"
