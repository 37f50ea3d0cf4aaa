"""Generated reactors with parallel steps do what the manual allows, in any interleaving."""

from dataclasses import replace

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from tests.guarantees import effort
from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.audit import check
from tests.guarantees.simulator.shapes import (
    Async,
    Bounded,
    Case,
    Compose,
    Interrupt,
    Map,
    Repeat,
    Sleep,
    Step,
    group,
    plan,
)
from tests.guarantees.simulator.wire import AT_COMMITS, ELSEWHERE, Fault

pytestmark = effort.marks

PAY, LOCKED = Step(atomic=True), Step(limited=True)
QUICK = {"a failure": Case(group(PAY, Compose(plan(Step(), Step())), Step("fail")))}
THOROUGH = {
    "a halt and a failure": Case(group(Step("halt"), Step("fail", atomic=True), PAY)),
    "needs": Case(plan(PAY, Step(), PAY, Step("fail"), parallel=((), (), (0,), (1, 2)))),
    "borrowed locks": Case(group(LOCKED, Compose(group(LOCKED, PAY, limited=True)), limited=True)),
    "waits": Case(group(Step("flaky", attempts=2), Step("snooze"), Sleep(), Interrupt())),
    "a pivot within": Case(group(Compose(plan(Step(pivot=True), Step("fail"))), PAY)),
    "a pivot before": Case(plan(Step(pivot=True), Step("fail"), PAY, parallel=(None, (), ()))),
    "a deadline": Case(group(Bounded(group(Step("snooze"), Interrupt(), PAY)), PAY)),
    "a unit and a repeat": Case(group(Async(PAY, read=True), Repeat(plan(PAY)), Step("fail"))),
    "a fan-out": Case(group(Map(plan(PAY), fan_out=True), Compose(plan(Sleep(0), Step("fail"))))),
    "in elements": Case(plan(Map(group(PAY, Step("ok fail")), fail_fast=False, fan_out=True))),
    "a part": Case(group(Compose(group(PAY, Step())), PAY), part=0),
}
SWEPT = QUICK | THOROUGH if effort.THOROUGH else QUICK
RUNTIMES = {
    "in the caller": (False, {"concurrent": False, "takes_turns": False}),
    "taking turns": (True, {"concurrent": False, "takes_turns": True}),
    "concurrent": (True, {"concurrent": True}),
}
FAULTS = AT_COMMITS + ELSEWHERE if effort.THOROUGH else [("kill", "before")]


KEEPERS = {
    "lock": Compose(plan(Sleep(), limited=True)),
    "ordered": Compose(plan(Interrupt(), limited=True)),
}


@pytest.mark.parametrize("limit", KEEPERS)
@pytest.mark.parametrize("takes_turns", [False, True])
def test_a_run_leaves_its_caller_if_a_branch_that_rests_keeps_a_siblings_limit(limit, takes_turns):
    case = Case(group(KEEPERS[limit], LOCKED), limit=limit)
    call = check(case, takes_turns=takes_turns).world.calls[0]
    assert (call.label, call.outcome) == ("s1@", "ok")


def test_an_atomic_sibling_is_undone_in_the_order_that_the_next_walk_would_see():
    for seed in range(8):
        check(Case(group(PAY, Step(), Step("fail")), seed), takes_turns=False)


@pytest.mark.parametrize("remedy", ["recover", "undo"])
def test_ctrl_c_as_a_commit_is_answered_loses_no_outcome_of_a_sibling_in_flight(remedy):
    case = Case(group(Compose(group(PAY, Step())), PAY), remedy=remedy)
    for number in range(check(case).wire.seen["after"]):
        check(case, Fault("interrupt", "after", number))


@effort.examples(quick=20)
@given(shapes.cases(groups=True))
def test_any_group_does_what_the_manual_allows(case):
    note(repr(case))
    check(case)


@effort.examples(quick=10)
@given(shapes.cases(depth=1, requests=True, groups=True))
def test_an_undo_or_a_halt_may_come_while_siblings_run(case):
    note(repr(case))
    check(case)


@effort.examples(quick=8)
@given(shapes.cases(depth=1, groups=True) | st.sampled_from([*THOROUGH.values()]), effort.DICE)
def test_any_group_survives_a_fault_anywhere(case, random):
    note(repr(case))
    moments = check(case).wire.seen
    for kind, moment in random.sample(AT_COMMITS + ELSEWHERE, 2):
        note(fault := Fault(kind, moment, random.randrange(moments[moment])))
        check(case, fault)


@pytest.mark.parametrize(("kind", "moment"), FAULTS)
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", SWEPT)
def test_a_fault_at_every_commit_of_a_group_loses_and_repeats_nothing(name, runtime, kind, moment):
    background, options = RUNTIMES[runtime]
    case = replace(SWEPT[name], background=background)
    moments = check(case, **options).wire.seen[moment]
    struck = [check(case, Fault(kind, moment, n), **options).wire.struck for n in range(moments)]
    assert any(struck)
