from decimal import Decimal

import pytest

from django_reactor import MapResults, Run, Status
from django_reactor.models import Map
from django_reactor.testing import assert_trace, drain
from django_reactor.testing.factories import (
    ElementOutcomeFactory,
    ExecutionFactory,
    StepRecordFactory,
    stored,
    stored_failure,
    stored_inputs,
)

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("status", Status.values)
def test_a_run_in_any_status_is_valid_readable_and_left_alone_by_workers(status):
    row = ExecutionFactory(status=status)
    row.full_clean(exclude=["parent", "parent_element"])
    drain()
    run = Run.get(row.id)
    assert run.status == status
    assert (run.failure is not None) == (status in ("failed", "blocked"))


def test_values_and_failures_can_be_given():
    row = ExecutionFactory(inputs=stored_inputs(amount=Decimal("1.50")), value=stored((1, 2)))
    StepRecordFactory(execution=row, path="charge", value=stored("pay_1"))
    StepRecordFactory(execution=row, path="ship", status="failed")
    run = Run.get(row.id)
    assert (run.inputs, run.value) == ({"amount": Decimal("1.50")}, (1, 2))
    assert run.results == {"charge": "pay_1"}
    assert_trace(run, "run:charge run:ship")

    failed = ExecutionFactory(status="failed", failure=stored_failure(OSError("down"), path="ship"))
    assert str(Run.get(failed.id).failure) == "app.Saga failed at ship: OSError: down"


def test_the_elements_of_one_run_fill_one_map():
    row = ExecutionFactory()
    ElementOutcomeFactory.create_batch(2, execution=row, value=stored("done"))
    ElementOutcomeFactory(execution=row, status="failed")
    map_ = Map.objects.get()
    results = MapResults(map_.id)
    assert (map_.size, list(results)) == (3, ["done", "done"])
    assert [outcome.failure.path for outcome in results.failures] == ["items[2].step"]


def test_each_factory_needs_no_arguments():
    assert StepRecordFactory().execution != ElementOutcomeFactory().execution
