"""`repeat`."""

import pytest

from django_reactor import AlreadyResumed, DefinitionError, Run, RunNotFound, repeat
from django_reactor.testing import drain
from tests.engine.scenarios.modes import assert_did, element_statuses, outstanding, paths
from tests.support.costs import assert_same_cost, counting
from tests.testapp.reactors import timed_sagas as t
from tests.testapp.reactors.scenario_script import chain

ROUNDS = "run:a run:b[0].p run:b[1].p run:b[2].p"
UNDONE = "undo:b[2].p undo:b[1].p undo:b[0].p undo:a"


@pytest.mark.parametrize("reactor", [t.Looping, t.Paced, t.JustEnough])
def test_each_round_is_fed_the_last_and_they_are_undone_newest_first(mode, reactor):
    run = mode.run(reactor())
    assert run.value == 3
    assert_did(mode.undo(run), ROUNDS, "run:c undo:c", UNDONE)


def test_the_first_round_gets_the_parents_input():
    counted = chain("Counted", b=t.thrice(t.Adds, args={"count": 1}), c=None)
    assert counted().run().execution.elements.count() == 2


def test_it_needs_no_feed(mode):
    assert mode.run(t.Unfed()).value == "b[1].p"


def test_a_failed_round_rolls_everything_back(mode):
    run = mode.run(t.Looping(script={"run:b[2].p": "fail"}))
    assert_did(run, ROUNDS, UNDONE.replace("undo", "compensate", 1))
    assert (run.failure.path, run.failure.index) == ("b[2].p", 2)
    assert element_statuses(run) == ["undone", "undone", "failed"]


@pytest.mark.parametrize(
    ("reactor", "rounds", "why"),
    [(t.TooFew, 2, "max_rounds="), (t.BadUntil, 1, "by zero"), (t.Misfed, 1, "item")],
)
def test_its_own_failures_undo_the_rounds(mode, reactor, rounds, why):
    run = mode.run(reactor())
    assert (run.failure.step, why in run.failure.reason) == ("b", True)
    assert paths(run, "undo") == [*(f"b[{n}].p" for n in reversed(range(rounds))), "a"]


def test_a_round_may_halt(mode):
    run = mode.run(t.Looping(script={"run:b[1].p": "halt"}))
    assert (run.status, paths(run, "run")) == ("halted", ["a", "b[0].p", "b[1].p"])


def test_past_a_pivot_a_round_blocks_and_recovers(mode):
    run = mode.run(t.LoopPastPivot(script={"run:b[1].p": "fail, ok"}))
    assert run.status == "blocked"
    assert mode.recover(run).value == 3


@pytest.mark.parametrize("holder", t.HeldLooping)
def test_it_nests_in_any_construct(mode, holder):
    run = mode.run(t.HeldLooping[holder](items=[0], script={"run:c": "fail"}))
    ran = [path for path in paths(run, "run") if path.endswith("].p")]
    assert len(ran) == 3
    assert [path for path in paths(run, "undo") if path in ran] == ran[::-1]


def test_one_round_is_undone_alone():
    run = t.Looping(script={"undo:b[0].p": "fail, ok"}).run().undo(only="b[1]").undo()
    assert paths(run, "undo") == ["b[1].p", "c", "b[2].p", "b[0].p", "a"]
    assert outstanding(run) == [("b", "b[0].p", 0, "undo")]
    assert run.undo().rollback_failures == []


def test_every_is_a_sleep_that_wake_or_a_deadline_ends():
    run = t.Hourly().run(deadline=60)
    assert (run.status, "round 1 of b" in run.waiting_for) == ("waiting", True)
    run.wake()
    drain(until=61)
    assert run.refresh().failure.exception_class == "DeadlineExceeded"
    assert_did(run, "run:a run:b[0].p run:b[1].p undo:b[1].p undo:b[0].p undo:a")


def test_a_payload_may_come_early_for_the_round_that_is_next():
    run = t.Asking().start()
    Run.deliver("ask", 5)
    drain(until=0)
    Run.deliver("ask", 0)
    with pytest.raises(RunNotFound, match="next round"):
        Run.deliver("ask", 7)
    drain()
    with pytest.raises(AlreadyResumed):
        Run.deliver("ask", 7)
    assert (run.refresh().value, element_statuses(run)) == (0, ["succeeded"] * 2)


def test_a_late_round_costs_what_an_early_one_did():
    run, costs = t.Endless().run(), []
    for _ in range(120):
        with counting() as cost:
            run.wake()
            drain(until=0)
        costs.append(cost)
    assert len(element_statuses(run)) == 121
    assert_same_cost(costs[10], costs[-1])


async def awaited(value):
    return True


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"until": True}, "until= takes a function"),
        ({"until": lambda: True}, "until= takes a function"),
        ({"until": awaited}, "until="),
        ({"feed": "cont"}, "Did you mean 'count'"),
        ({"every": "hour"}, "every must be seconds"),
        ({"max_rounds": 0}, "1 or more"),
        ({"retries": 3}, "child's own steps"),
    ],
)
def test_a_mistake_names_its_fix(options, fix):
    with pytest.raises(DefinitionError, match=fix):
        chain("BadLoop", b=repeat(t.Round, **{"until": bool, **options}))
