"""Sagas for Django: operations of several steps that either finish or clean up after themselves."""

from django_reactor.client.batches import astart_all, start_all
from django_reactor.client.reactor import Reactor
from django_reactor.client.run import Run, TraceEntry
from django_reactor.codec import Missing, register_type
from django_reactor.definition.constructs.compose import compose, switch
from django_reactor.definition.constructs.interrupt import interrupt
from django_reactor.definition.constructs.map import map_each
from django_reactor.definition.constructs.repeat import repeat
from django_reactor.definition.constructs.sleep import sleep
from django_reactor.definition.constructs.step import Step, step
from django_reactor.definition.constructs.units import async_reactor, async_step
from django_reactor.definition.context import Context
from django_reactor.definition.inputs.validation import RequestUser
from django_reactor.definition.limits import Lock, OrderedLock, Period, RateLimit, Semaphore
from django_reactor.definition.outcomes import Failure, Halt, RollbackFailure, Skipped, Snooze
from django_reactor.definition.retry import Retry
from django_reactor.definition.schedules import Cron, Every
from django_reactor.definition.sources import ref
from django_reactor.errors import (
    AlreadyResumed,
    CodeMismatch,
    DeadlineExceeded,
    DefinitionError,
    DependencyError,
    InputError,
    InsideTransaction,
    InvalidState,
    KeyConflict,
    LimitTimeout,
    MissingRow,
    ReactorError,
    RunNotFound,
    UnstorableValue,
    WaitTimeout,
)
from django_reactor.propagators import Propagator
from django_reactor.state.steps import StepProgress
from django_reactor.statuses import Status
from django_reactor.storage.maps.results import MapResults

__all__ = [
    "AlreadyResumed",
    "CodeMismatch",
    "Context",
    "Cron",
    "DeadlineExceeded",
    "DefinitionError",
    "DependencyError",
    "Every",
    "Failure",
    "Halt",
    "InputError",
    "InsideTransaction",
    "InvalidState",
    "KeyConflict",
    "LimitTimeout",
    "Lock",
    "MapResults",
    "Missing",
    "MissingRow",
    "OrderedLock",
    "Period",
    "Propagator",
    "RateLimit",
    "Reactor",
    "ReactorError",
    "RequestUser",
    "Retry",
    "RollbackFailure",
    "Run",
    "RunNotFound",
    "Semaphore",
    "Skipped",
    "Snooze",
    "Status",
    "Step",
    "StepProgress",
    "TraceEntry",
    "UnstorableValue",
    "WaitTimeout",
    "astart_all",
    "async_reactor",
    "async_step",
    "compose",
    "interrupt",
    "map_each",
    "ref",
    "register_type",
    "repeat",
    "sleep",
    "start_all",
    "step",
    "switch",
]
