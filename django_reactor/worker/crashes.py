"""Reports what ends an execution without being a step's failure, so that the worker goes on."""

from django_reactor import events
from django_reactor.codec.secrets.masks import Mask
from django_reactor.codec.secrets.stand_ins import stand_in
from django_reactor.engine.execute import execute_with
from django_reactor.engine.runtime import WorkerRuntime
from django_reactor.models import Execution
from django_reactor.storage.db import database


def execute_reporting_crashes(execution: Execution, runtime: WorkerRuntime) -> BaseException | None:
    """An outage is raised. For anything else it gives a stand-in, which has no secrets."""
    try:
        execute_with(execution, runtime)
    except database.TRANSIENT:
        raise
    except BaseException as error:  # As in RQ, a step's sys.exit() does not end the worker.
        mask = Mask(events.secrets_of(execution))
        crash = stand_in(error, mask)
        events.crashed(execution, error=crash, mask=mask)
        return crash
    return None
