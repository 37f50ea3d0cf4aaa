"""`interrupt`: a wait for a payload."""

import inspect
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Unpack

from django_reactor.definition.constructs.base import CommonOptions, Definition, Site
from django_reactor.definition.durations import Duration, optional_seconds
from django_reactor.definition.inputs.validation import Validator
from django_reactor.definition.meta import checked_permissions
from django_reactor.definition.sources import Source, SourceOrValue
from django_reactor.errors import DefinitionError
from django_reactor.statuses import Status


class InterruptOptions(CommonOptions, total=False):
    default: object
    early: bool


class InterruptDefinition(Definition):
    kind = "interrupt"
    gates = True
    begun_as = Status.PAUSED
    known_options = Definition.known_options | {
        *("payload_type", "correlation_id", "timeout", "api_permissions", "default", "early")
    }

    def wire(self, site: Site) -> Iterable[Source]:
        correlation_id = self.options["correlation_id"]
        self.payload = Validator(self.options["payload_type"], "payload", whole="payload")
        self.timeout = optional_seconds(self.options["timeout"], "timeout", DefinitionError)
        self.times_out = bool(self.timeout)
        self.api_permissions = checked_permissions(self.options["api_permissions"])
        self.correlation_id = None if correlation_id is None else site.names.source(correlation_id)
        self.early = self.options.get("early", False)
        if not isinstance(self.early, bool):
            raise DefinitionError("early must be True or False.")
        self.has_default, self.default = "default" in self.options, self.options.get("default")
        if self.has_default:
            self._check_default()
        return filter(None, [self.correlation_id])

    @property
    def remarks(self) -> Sequence[str]:
        return ["early"] * self.early + ["has a default"] * self.has_default

    def _check_default(self) -> None:
        if self.timeout is None:
            raise DefinitionError(
                "default= is what later steps get at the timeout, but it has none. Add timeout=."
            )
        if isinstance(self.default, Source | partial) or inspect.isroutine(self.default):
            raise DefinitionError(
                "default= takes a value, not a source. Give None, and work the value out in the "
                "step that reads this one."
            )


def interrupt(
    payload_type: Any = Any,
    /,
    correlation_id: SourceOrValue = None,
    timeout: Duration | None = None,
    api_permissions: Sequence[Any] | None = None,
    **options: Unpack[InterruptOptions],
) -> Definition:
    """Pause until resumed with a payload of `payload_type`. A timeout fails the step.

    With a `default`, later steps get that at the timeout instead. With `early`, the payload may
    come before the run has got here.
    """
    own = {"payload_type": payload_type, "correlation_id": correlation_id, "timeout": timeout}
    return InterruptDefinition({**own, "api_permissions": api_permissions, **options})
