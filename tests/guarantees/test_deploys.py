"""Whatever a deploy changes in mid-run, the run ends rightly or blocks. None waits for ever."""

from hypothesis import given, note

from tests.guarantees import effort
from tests.guarantees.simulator import shapes
from tests.guarantees.simulator.deploy_audit import check_deploy

pytestmark = effort.marks


@effort.examples(quick=30)
@given(shapes.cases(depth=1) | shapes.cases(depth=1, groups=True), shapes.deploys())
def test_any_reactor_may_be_changed_in_mid_run(case, deploy):
    note(f"{case!r}, {deploy!r}")
    check_deploy(case, deploy)
