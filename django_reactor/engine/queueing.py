"""The queue, priority and key of a run, and of the units and lanes that it starts."""

from functools import partial
from typing import TYPE_CHECKING, Any

from django_reactor.codec import values
from django_reactor.codec.values import Trees
from django_reactor.conf import config
from django_reactor.definition.limits import key_text
from django_reactor.definition.plan import Plan
from django_reactor.definition.sources import Reader
from django_reactor.engine.executor import Executor
from django_reactor.errors import InputError
from django_reactor.storage.queueing import tracks

if TYPE_CHECKING:
    from django_reactor.models import Execution


def fair_key(plan: Plan, read: Reader) -> int:
    """0 if it has none. It calls the user's code."""
    if plan.meta.fair_by is None or (key := plan.meta.fair_by.evaluate(read)) is None:
        return 0
    name = f"The key that fair_by gives in {plan.name}"
    return tracks.fair_key(key_text(key, name, InputError.about("fair_by")))


def inherited(parent: "Execution", plan: Plan) -> dict[str, Any]:
    """The columns for work that `plan` declares. Only another reactor's `Meta` overrides them."""
    place = {name: getattr(parent, name) for name in tracks.PLACE}
    if plan.name != parent.reactor:
        own = {"queue": plan.meta.queue, "priority": plan.meta.priority}
        place |= {name: value for name, value in own.items() if value is not None}
    return place


def of_async_reactor(executor: Executor, plan: Plan, inputs: Trees) -> dict[str, Any]:
    """It is a run of its own, so it has its own queue, and may have its own key."""

    def read(name: str, optional: bool = False) -> Any:
        return values.decode(inputs[name], optional)

    place = inherited(executor.execution, plan) | {"queue": plan.meta.queue or config().queue}
    if plan.meta.fair_by and (key := executor.host(partial(fair_key, plan, read))):
        place["fair_key"] = key
    return place
