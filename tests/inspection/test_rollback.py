import pytest

from django_reactor.inspection import rollback
from django_reactor.inspection.rollback import Hook, MoreElements
from django_reactor.models import Execution, StepRecord
from django_reactor.testing import drain
from tests.inspection.runs import aborted, hooks_called, mend, with_failed_hook
from tests.testapp.reactors.admin_sagas import (
    Clearance,
    Consignment,
    Convoy,
    Dispatcher,
    Mailshot,
    Settlement,
)

pytestmark = pytest.mark.django_db


def drained(reactor):
    run = reactor.start()
    drain()
    return run


RUNS = {
    "completed": lambda: Consignment().run(),
    "the other case": lambda: Consignment(by='a "van"').run(),
    "no case, no elements": lambda: Consignment(by="pigeon", parcels=0).run(),
    "aborted in a map": aborted,
    "aborted in a compose": lambda: aborted(Consignment(faults={"run:pack.label": "exit"})),
    "aborted in its rollback": lambda: aborted(
        Consignment(faults={"run:bill": "fail", "undo:send[0].label": "exit"})
    ),
    "failed hook": with_failed_hook,
    "failed hook in an element": lambda: Consignment(
        faults={"run:bill": "fail", "undo:send[0].wrap": "fail"}
    ).run(),
    "nested maps": lambda: Convoy().run(),
    "blocked": lambda: Settlement(faults={"run:post": "fail"}).run(),
    "paused": lambda: Clearance().run(),
    "fan-out": lambda: drained(Mailshot(parcels=3, faults={"run:send[1].label": "fail"})),
}


@pytest.mark.parametrize("make", RUNS.values(), ids=RUNS)
def test_the_preview_is_exactly_what_undo_then_calls(make):
    run = make().refresh()
    promised = [f"{hook.action}:{hook.path}" for hook in rollback.preview(run.execution).items]
    before = len(hooks_called(run))
    mend()
    run.undo()
    assert promised
    assert hooks_called(run)[before:] == promised
    assert rollback.preview(run.execution).items == []


def test_async_units_are_not_part_of_their_parents_rollback():
    assert rollback.preview(drained(Dispatcher()).execution).items == []


def test_a_large_map_is_summed_up_and_still_counted():
    preview = rollback.preview(Consignment(parcels=14).run().execution)
    assert preview.items[1].path == "send[13].label"
    assert MoreElements("send", count=4, size=8) in preview.items
    assert preview.size == 14 * 2 + 5


def test_a_hook_that_failed_is_marked_as_tried():
    assert rollback.preview(with_failed_hook().execution).items == [
        Hook("pack.label", "undo", "Traced.undo", again=True)
    ]


def test_a_hook_that_a_deploy_removed_is_listed_without_a_function():
    run = Settlement().run()
    StepRecord.objects.filter(path="post").update(path="posted")
    items = rollback.preview(run.execution).items
    assert [(x.path, x.function) for x in items] == [("posted", ""), ("capture", "Traced.undo")]
    Execution.objects.update(reactor="gone.Reactor")
    assert [x.function for x in rollback.preview(run.refresh().execution).items] == ["", ""]
