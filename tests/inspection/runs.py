"""Runs in the states that need a person."""

import pytest

from django_reactor import Run
from django_reactor.models import Execution
from tests.testapp.models import Effect
from tests.testapp.reactors.admin_sagas import Consignment


def aborted(reactor=None):
    """The run of a reactor that raises SystemExit. The default has packed and sent one parcel."""
    with pytest.raises(SystemExit):
        (reactor or Consignment(faults={"run:send[1].label": "exit"})).run()
    return Run.get(Execution.objects.latest("id").id)


def with_failed_hook():
    return Consignment(faults={"run:bill": "fail", "undo:pack.label": "fail"}).run()


def mend():
    Effect.objects.record("mended")


def hooks_called(run):
    return [call for call in Effect.objects.names(run.id) if not call.startswith("run:")]
