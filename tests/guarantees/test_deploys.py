"""Whatever a deploy changes in mid-run, the run ends rightly or blocks. None waits for ever."""

from hypothesis import given, note

from tests.guarantees import effort
from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.deploy_audit import check_deploy
from tests.guarantees.simulator.shapes import Case, Change, Deploy, Interrupt, Map, Step

pytestmark = effort.marks


@effort.examples(quick=30)
@given(shapes.cases(depth=1) | shapes.cases(depth=1, groups=True), shapes.deploys())
def test_any_reactor_may_be_changed_in_mid_run(case, deploy):
    note(f"{case!r}, {deploy!r}")
    check_deploy(case, deploy)


def test_a_caller_keeps_its_siblings_when_a_deploy_puts_them_in_sequence():
    siblings = shapes.group(Step(limited=True), Step(limited=True))
    check_deploy(Case(siblings), Deploy((Change("parallel"),), after=5))


def test_a_line_moves_on_when_its_holders_interrupt_expires_after_a_deploy():
    element = shapes.plan(Step(), Interrupt("expire"), limited=True)
    case = Case(shapes.plan(Map(element, fan_out=True)), background=True, limit="ordered")
    check_deploy(case, Deploy((Change("add", plan=1),)))
