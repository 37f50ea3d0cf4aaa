"""What may be said of a failure outside the database: where it was, and its class."""

import json
from typing import NamedTuple

from django_reactor.models import Execution
from django_reactor.statuses import Status


class Cause(NamedTuple):
    path: str
    exception_class: str


def cause_of(run: Execution, status: str) -> Cause | None:
    """Never the reason, which may quote a value."""
    stored = run.termination if status == Status.ABORTED else run.failure
    if not stored:
        return None
    # Not `failures.loads`, which would fetch the rows that the failure's data refers to.
    failure = json.loads(stored)
    return Cause(failure["path"], failure["exception_class"])
