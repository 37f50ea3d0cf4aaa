"""`interrupt(early=True)` and `interrupt(default=)`."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from django_reactor import (
    AlreadyResumed,
    DefinitionError,
    InputError,
    InvalidState,
    Reactor,
    Run,
    RunNotFound,
    interrupt,
    ref,
    step,
)
from django_reactor.inspection import graph, timeline
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.models import Execution
from django_reactor.testing import assert_rolls_back, drain
from tests.engine.scenarios.modes import did
from tests.testapp.models import Effect
from tests.testapp.reactors import early_sagas as e
from tests.testapp.reactors import scenarios as s


def states(run):
    return {x.name: x.state for x in graph.of_excerpt(Excerpt(run.execution)).nodes}


def test_a_webhook_that_comes_during_the_step_before_is_kept(mode):
    run = mode.run(e.CalledBack())
    assert (run.value, run.results["a"]) == ("during a", "running")


@pytest.mark.parametrize("second", ["resume", "deliver"])
@pytest.mark.parametrize("first", ["resume", "deliver"])
def test_a_payload_is_validated_and_taken_once_and_the_run_is_left_as_it_is(first, second):
    run = e.Early().start(delay=s.HOUR)
    due = run.execution.due_at
    send = {"resume": lambda x: run.resume("b", x), "deliver": lambda x: Run.deliver("early-0", x)}
    with pytest.raises(InputError):
        send[first](7)
    taken = send[first]("first")
    assert (taken, taken.status, taken.execution.due_at, did(run)) == (run, "queued", due, [])
    assert (taken.interrupts, states(taken)["b"]) == ([], "payload_kept")
    for _ in ("before it is reached", "after"):
        with pytest.raises(AlreadyResumed):
            send[second]("second")
        drain()
    assert run.refresh().value == "first"


@pytest.mark.parametrize("holder", s.HOLDERS)
def test_it_nests_in_every_construct(holder):
    run = e.Held[holder](items=[0, 1]).start()
    Run.deliver("early-0", "delivered")
    if is_map := holder in ("map", "fan_out"):
        run.resume("b[1].b", "resumed")
    drain()
    value = run.refresh().value
    assert value == (["delivered", "resumed"] if is_map else "delivered")


def test_a_parent_passes_a_payload_on_to_the_unit_that_it_starts():
    run = e.InAUnit().start()
    assert Run.deliver("early-0", "passed on") == run
    drain()
    assert run.refresh().value == "passed on"
    with pytest.raises(AlreadyResumed):
        Run.deliver("early-0", "again")


def test_a_delivery_is_taken_from_the_commit_that_makes_its_id_known():
    run = e.Second().run()
    with pytest.raises(RunNotFound):
        Run.deliver("after-x", "too soon")
    run.resume("a", "x", background=True)
    assert Run.deliver("after-x", "in time").status == "queued"
    both = e.BothEarly().start().resume("a", "y")
    Run.deliver("after-y", "both")
    drain()
    assert (run.refresh().value, both.refresh().value) == ("in time", "both")


def test_a_reused_id_goes_to_the_run_that_waits_and_then_to_the_oldest_to_come():
    e.Early().run().resume("b", "long ago")
    runs = [e.Early().run(), e.Early().start(), e.Early().start()]
    assert [Run.deliver("early-0", str(n)) for n in range(3)] == runs
    drain()
    assert [run.refresh().value for run in runs] == ["0", "1", "2"]


def test_under_a_switch_a_payload_is_only_for_the_case_that_has_its_id():
    run = e.Undecided().run()
    with pytest.raises(InvalidState):
        run.resume("b.b", "which type?")
    assert Run.deliver("count-0", "7").status == "paused"
    with pytest.raises(RunNotFound):
        Run.deliver("early-0", "not yet")
    assert run.resume("a", "a").interrupts == ["b.b"]
    assert Run.deliver("early-0", "now").value == "now"


def test_a_payload_outlasts_a_crash():
    with pytest.raises(KeyboardInterrupt):
        e.Early(script={"run:a": "ctrl-c, ok"}).run()
    run = Run.deliver("early-0", "kept")
    assert (run.status, run.recover().value) == ("aborted", "kept")


def test_a_run_that_has_turned_back_or_ended_takes_none():
    for run in (e.Early().start().undo(background=True), e.Early().start().halt()):
        with pytest.raises(InvalidState):
            run.resume("b", "late")
    with pytest.raises(RunNotFound):
        Run.deliver("early-0", "late")


def test_a_payload_for_a_run_of_older_code_keeps_the_first_release_away():
    run = e.Early().start()
    Execution.objects.update(outline="a b c")
    assert run.resume("b", "kept").execution.outline == "a b c <early>"
    drain()
    assert run.refresh().value == "kept"


def test_at_its_timeout_later_steps_get_the_default(background, eventually):
    run = background.begin(e.Hasty())
    eventually(lambda: background.settle(run).finished)
    assert run.value == "nobody"
    with pytest.raises(InvalidState, match="timed out"):
        Run.deliver("early-0", "late")
    [note] = [x.note for x in timeline.of_excerpt(Excerpt(run.execution)).events if x.note]
    assert "timed out" in note


@pytest.mark.parametrize(("reactor", "default"), [(e.Patient, None), (e.PastPivot, 0)])
def test_a_default_that_is_false_counts(reactor, default):
    run = reactor().run()
    drain(advance=2 * s.HOUR)
    assert run.refresh().value is default


@pytest.mark.parametrize("round_", range(12))
def test_of_payloads_a_timeout_and_an_undo_that_race_one_outcome_is_recorded(
    workers, round_, eventually
):
    run, line = e.Hasty().start(), Barrier(3)

    def race(call):
        line.wait()
        try:
            return call()
        except (InvalidState, RunNotFound):
            return None
        finally:
            connection.close()

    calls = [
        lambda: Run.deliver("early-0", "delivered", background=True) and "delivered",
        lambda: Run(run.id).resume("b", "resumed", background=True) and "resumed",
        lambda: round_ % 2 and Run(run.id).undo(background=True) and None,
    ]
    with ThreadPoolExecutor(3) as threads:
        accepted = list(filter(None, threads.map(race, calls)))
    eventually(lambda: run.refresh().finished)
    outcomes = run.execution.records.filter(path="b", action="run", attempt=1).count()
    assert len(accepted) <= 1
    assert run.status == ("undone" if round_ % 2 else "completed")
    assert outcomes == ("b" in run.results)
    assert run.results.get("b", "never") in (accepted[0] if accepted else "nobody", "never")


def test_assert_rolls_back_goes_through_such_an_interrupt():
    def standing():
        last = dict(Effect.objects.order_by("id").values_list("run", "name"))
        return list(last.values()).count("run:a")

    assert_rolls_back(e.Patient, standing, payloads={"b": "text"})


@pytest.mark.parametrize("holder", s.HOLDERS)
def test_assert_rolls_back_also_tries_the_way_of_the_default(holder):
    fees = []

    class Late(Reactor):
        item: int = 0

        paid = interrupt(timeout=s.HOUR, default="late")

        @step
        def fee(self, paid):
            fees.extend(filter(None, [paid]))

    class Holding(s.Scenario):
        b = s.HOLDERS[holder](Late)

    with pytest.raises(AssertionError, match=r"fee: its undo is missing\s+When.*gives its default"):
        assert_rolls_back(lambda: Holding(items=[0]), lambda: fees)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"default": None}, "Add timeout="),
        ({"default": ref("x"), "timeout": 1}, "takes a value"),
        ({"default": lambda: 1, "timeout": 1}, "takes a value"),
        ({"early": "yes"}, "True or False"),
    ],
)
def test_a_mistake_names_its_fix(options, fix):
    with pytest.raises(DefinitionError, match=fix):

        class Mistaken(Reactor):
            gate = interrupt(**options)
