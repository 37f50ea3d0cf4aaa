"""A process may end, freeze or lose its connection anywhere, and the guarantees still hold."""

from dataclasses import replace

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from tests.guarantees import effort
from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.audit import check
from tests.guarantees.simulator.shapes import (
    Async,
    Case,
    Compose,
    Interrupt,
    Map,
    Overdue,
    Repeat,
    Sleep,
    Step,
    plan,
)
from tests.guarantees.simulator.wire import AT_COMMITS, ELSEWHERE, Fault

pytestmark = effort.marks

PAY = Step(atomic=True)
QUICK = {
    "rollback in the caller": Case(plan(PAY, Step("fail"))),
}
THOROUGH = {
    "undo after an abort": Case(plan(PAY, Compose(plan(Step(), PAY))), remedy="undo"),
    "retries and a sleep": Case(plan(Step("flaky", attempts=2), Sleep(), PAY), background=True),
    "snoozes under a lock": Case(plan(Step("snooze", limited=True), Step("snooze", atomic=True))),
    "a deadline": Case(plan(PAY, Overdue("compose"))),
    "a deadline past a pivot": Case(plan(Step(pivot=True), Overdue(), PAY), remedy="undo"),
    "a repeat that fails": Case(plan(Repeat(plan(PAY, Step("ok ok fail")), size=3, every=60))),
    "an interrupt under a lock": Case(plan(PAY, Interrupt(), Step(period=True), limited=True)),
    "an interrupt that expires": Case(plan(PAY, Interrupt("expire"))),
    "a pivot": Case(plan(Step(pivot=True), Step("fail", atomic=True))),
    "an async unit": Case(plan(Async(PAY, read=True), Step("fail"))),
    "an inline map": Case(plan(Map(plan(PAY, Step("ok fail")), fail_fast=False))),
    "a fan-out": Case(plan(Map(plan(PAY, Step(limited=True)), size=3, fan_out=True))),
    "a fan-out that fails": Case(plan(PAY, Map(plan(Step("ok fail")), fan_out=True))),
    "a fan-out that halts": Case(plan(Map(plan(Step("halt")), size=1, fan_out=True), PAY)),
    "a fan-out that goes on": Case(
        plan(Map(plan(PAY, Step("fail ok")), fail_fast=False, fan_out=True))
    ),
    "a fan-out that pauses": Case(plan(Map(plan(Step(), Interrupt()), fan_out=True))),
}
SWEPT = QUICK | THOROUGH if effort.THOROUGH else QUICK


@pytest.mark.parametrize(("kind", "moment"), AT_COMMITS + ELSEWHERE * effort.THOROUGH)
@pytest.mark.parametrize("name", SWEPT)
def test_a_fault_at_every_commit_loses_and_repeats_nothing(name, kind, moment):
    moments = check(SWEPT[name]).wire.seen[moment]
    assert moments
    for number in range(moments):
        assert check(SWEPT[name], Fault(kind, moment, number)).wire.struck


@effort.examples(quick=15)
@given(shapes.cases(depth=1) | st.sampled_from(list(THOROUGH.values())), effort.DICE)
def test_any_reactor_survives_a_fault_anywhere(case, random):
    moments = check(case).wire.seen
    for kind, moment in random.sample(AT_COMMITS + ELSEWHERE, 2):
        note(fault := Fault(kind, moment, random.randrange(moments[moment])))
        check(case, fault)


CROWDED = Case(plan(Async(Step()), Async(PAY), Async(Step("fail")), Step(), Step("fail")))


@pytest.mark.parametrize("kind", ["kill", "disconnect"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_group_commit_that_fails_or_is_not_answered_loses_and_repeats_nothing(kind, moment):
    case = replace(CROWDED, background=True)
    simulation = check(case, concurrent=True)
    assert max(simulation.groups) > 1
    for number in range(simulation.wire.seen[moment]):
        assert check(case, Fault(kind, moment, number), concurrent=True).wire.struck
