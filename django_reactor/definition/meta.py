"""`class Meta`, merged over a reactor's bases and checked."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, Self, get_args

from django_reactor.definition.durations import declared_deadline
from django_reactor.definition.inputs.functions import refuse_lazy
from django_reactor.definition.limits import Limit, wire_limits
from django_reactor.definition.queueing import checked_priority, checked_queue, wire_fair_by
from django_reactor.definition.retry import Retry, checked_retry
from django_reactor.definition.schedules import Schedule, checked_schedules
from django_reactor.definition.sources import Constant, Names, Source
from django_reactor.errors import DefinitionError, suggest

OnAbort = Literal["manual", "undo", "resume"]

MAX_NAME_LENGTH = 200
_NOT_INHERITED = ("name", "api", "schedules")
_HAND_OVERS = ("background", "background_after", "background_before")


@dataclass(frozen=True, slots=True)
class Meta:
    name: str | None = None
    returns: str | None = None
    retries: Retry | None = None
    parallel: bool = False
    background: bool = False
    background_after: str | None = None
    background_before: str | None = None
    queue: str | None = None
    #: None is 0, or for a unit or an element that of its run.
    priority: int | None = None
    fair_by: Source | None = None
    about: Source | None = None
    limits: tuple[Limit, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    deadline: float | datetime | None = None
    on_abort: OnAbort = "manual"
    api: bool = False
    api_permissions: Sequence[Any] | None = None

    @classmethod
    def of(cls, reactor: type, names: Names) -> Self:
        options = _merged_options(reactor)
        known = [field.name for field in fields(cls)]
        for option in options.keys() - known:
            raise DefinitionError(f"There is no option {option!r}.{suggest(option, known)}")
        limits = wire_limits(options.pop("limits", ()), names)
        deadline = declared_deadline(options.pop("deadline", None))
        fair_by = wire_fair_by(options.pop("fair_by", None), names)
        options["about"] = _wire_about(options.get("about"), names)
        options["schedules"] = checked_schedules(options.get("schedules", ()))
        meta = cls(limits=limits, deadline=deadline, fair_by=fair_by, **options)
        meta._check_values()
        meta._check_steps(names)
        return meta

    @property
    def hands_over(self) -> bool:
        return any(getattr(self, option) for option in _HAND_OVERS)

    def _check_values(self) -> None:
        checked_retry(self.retries, "retries")
        checked_permissions(self.api_permissions)
        for option in ("api", "background", "parallel"):
            if not isinstance(getattr(self, option), bool):
                raise DefinitionError(f"{option} must be True or False.")
        if sum(bool(getattr(self, option)) for option in _HAND_OVERS) > 1:
            raise DefinitionError(
                f"A run is handed over once. Keep one of {', '.join(_HAND_OVERS)}."
            )
        is_name = isinstance(self.name, str) and 0 < len(self.name) <= MAX_NAME_LENGTH
        if self.name is not None and not is_name:
            raise DefinitionError(f"name must be text of 1 to {MAX_NAME_LENGTH} characters.")
        if self.queue is not None:
            checked_queue(self.queue, DefinitionError)
        if self.priority is not None:
            checked_priority(self.priority, DefinitionError)
        if self.on_abort not in get_args(OnAbort):
            hint = suggest(str(self.on_abort), get_args(OnAbort))
            raise DefinitionError(f"on_abort cannot be {self.on_abort!r}.{hint}")

    def _check_steps(self, names: Names) -> None:
        for option in ("returns", "background_after", "background_before"):
            if (step := getattr(self, option)) is not None and str(step) not in names.steps:
                hint = suggest(str(step), names.steps)
                raise DefinitionError(f"{option} is {step!r}, which is not a step.{hint}")
        for name in (n for limit in self.limits for s in limit.sources for n in s.names):
            if name in names.steps:
                raise DefinitionError(
                    f"Its limits are taken before the first step, so they cannot read {name!r}. "
                    "Use inputs only, or put the limit on a step."
                )


def _wire_about(given: object, names: Names) -> Source | None:
    if given is None:
        return None
    source = names.source(given, may_yield=True)
    if isinstance(source, Constant):
        raise DefinitionError(
            "about takes a function of the inputs, as in `lambda order: [order.customer]`."
        )
    names.require_inputs_only(source, "about")
    return source


def _merged_options(reactor: type) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for base in reversed(reactor.__mro__):
        if (meta := vars(base).get("Meta")) is None:
            continue
        own = {name: getattr(meta, name) for name in dir(meta) if not name.startswith("_")}
        if vars(meta).keys() & _HAND_OVERS:
            own |= {name: vars(meta).get(name, getattr(Meta(), name)) for name in _HAND_OVERS}
        for name in _NOT_INHERITED:
            if base is not reactor or name not in vars(meta):
                own.pop(name, None)
        options |= own
    return options


def checked_permissions(given: Any) -> Sequence[Any] | None:
    if given is None or (isinstance(given, list | tuple) and all(map(callable, given))):
        for permission in given or ():
            _refuse_lazy_checks(permission)
        return given
    raise DefinitionError(
        "api_permissions takes a list of DRF permission classes, as in [IsOwner]."
    )


def _refuse_lazy_checks(permission: Any) -> None:
    """A coroutine is true, so it would admit everyone."""
    for check in ("has_permission", "has_object_permission"):
        refuse_lazy(getattr(permission, check, None), "A permission's check")
    for operand in ("op1_class", "op2_class"):  # Of `A & B`, `A | B` and `~A`.
        if inner := inspect.getattr_static(permission, operand, None):
            _refuse_lazy_checks(inner)
