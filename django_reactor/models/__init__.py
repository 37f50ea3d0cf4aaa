"""The tables. The engine writes them; read them freely, and change a run only through `Run`.

Columns that hold values are text in the format of `codec`. Times that are scheduled are
seconds since the epoch, which no time zone or daylight-saving change can shift. Foreign keys have
no constraint, since checking one would lock the run's row for every lane of a fan-out.
"""

from django_reactor.models.base import new_id
from django_reactor.models.finding import ProgressReport, Subject
from django_reactor.models.limits import Hold, HoldKey
from django_reactor.models.maps import ElementOutcome, Map
from django_reactor.models.runs import Execution, Interrupt, Reference, StepRecord
from django_reactor.models.schedules import Schedule
from django_reactor.models.workers import Worker

__all__ = [
    "ElementOutcome",
    "Execution",
    "Hold",
    "HoldKey",
    "Interrupt",
    "Map",
    "ProgressReport",
    "Reference",
    "Schedule",
    "StepRecord",
    "Subject",
    "Worker",
    "new_id",
]
