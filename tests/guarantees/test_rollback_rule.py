"""Generated reactors do what the model of the one rollback rule says, in any order of jobs."""

from hypothesis import given, note

from tests.guarantees import effort
from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.audit import check

pytestmark = effort.marks


@effort.examples(quick=30)
@given(shapes.cases())
def test_any_reactor_follows_the_rollback_rule(case):
    note(repr(case))
    check(case)


@effort.examples(quick=15)
@given(shapes.cases(requests=True))
def test_an_undo_or_a_halt_may_come_at_any_moment(case):
    note(repr(case))
    check(case)
