"""The models, imported on first use, so that the package imports before `django.setup()`."""

from importlib import import_module
from typing import TYPE_CHECKING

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
]

if TYPE_CHECKING:
    from django_reactor.models import (
        ElementOutcome,
        Execution,
        Hold,
        HoldKey,
        Interrupt,
        Map,
        ProgressReport,
        Reference,
        Schedule,
        StepRecord,
        Subject,
        Worker,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        model = globals()[name] = getattr(import_module("django_reactor.models"), name)
        return model
