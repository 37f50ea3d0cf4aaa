"""Which stored failure explains a run, and its headline."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from django_reactor import codec
from django_reactor.definition.backtrace import Link
from django_reactor.statuses import Status

if TYPE_CHECKING:
    from django_reactor.models import Execution


@dataclass(frozen=True, slots=True)
class Cause:
    """The headline of a failure. Unlike a `Failure`, it is read with no query."""

    path: str
    #: It may quote a value, so neither it nor `str(cause)` goes to a log or a span.
    reason: str
    exception_class: str
    deliberate: bool
    data: codec.Tree
    #: The exception at the root of its chain, with its message, if it has a chain.
    root: str = ""

    @classmethod
    def of(cls, stored: str) -> Self | None:
        if not stored:
            return None
        fields = json.loads(stored)
        fields["root"] = str(Link(*fields["chain"][0])) if fields.get("chain", ())[1:] else ""
        return cls(*(fields[name] for name in cls.__dataclass_fields__))

    def __str__(self) -> str:
        if self.deliberate or self.reason == self.exception_class:
            return self.reason
        return f"{self.exception_class}: {self.reason}"


def what_stopped(run: "Execution", status: str) -> str:
    """The stored failure that brought a run to `status`. Empty if none did."""
    return (run.termination if status == Status.ABORTED else "") or run.failure


def first_failure(run: "Execution") -> str:
    """`Run.failure`: a run that was aborted in its rollback keeps what began that rollback."""
    return run.failure or what_stopped(run, run.status)


def explanation(run: "Execution", *, outlived_crash: bool = False) -> str:
    """What people are shown, who also want to know of the abort for which a run was stopped."""
    is_shown = may_have_stopped_for_a_crash(run) and not outlived_crash
    return run.termination if is_shown else what_stopped(run, run.status)


def may_have_stopped_for_a_crash(run: "Execution") -> bool:
    """Only its records tell whether it went on after that crash."""
    return (
        run.status in (Status.UNDONE, Status.HALTED) and bool(run.termination) and not run.failure
    )


def overran(timeout: float) -> str:
    """The reason of a timeout, whether the body was interrupted or its process was ended."""
    return f"The attempt took longer than its timeout of {timeout:g} s."
