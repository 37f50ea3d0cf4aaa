"""Between a plan and the row of a run or async unit, in both directions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django_reactor import codec, events
from django_reactor.codec import values
from django_reactor.codec.values import Trees
from django_reactor.conf import config
from django_reactor.definition import registry
from django_reactor.definition.constructs.units import unit_plan
from django_reactor.definition.limits import Limit, OrderedLock
from django_reactor.definition.meta import Meta
from django_reactor.definition.outcomes import ends_process
from django_reactor.definition.plan import Plan
from django_reactor.definition.sources import Reader
from django_reactor.engine import deploys
from django_reactor.engine.limits.limiter import demand_of, key_of
from django_reactor.state import rules
from django_reactor.state.holders import Demand
from django_reactor.state.setup import UnitSetup
from django_reactor.statuses import Status
from django_reactor.storage.db import subjects
from django_reactor.storage.db.sql import FromNow
from django_reactor.storage.finding import about
from django_reactor.storage.queueing import tracks
from django_reactor.storage.runs import creation

if TYPE_CHECKING:
    from django_reactor.models import Execution

_A_ROW = '"$":"model"'


def new_run(
    plan: Plan, inputs: Trees, declared: Sequence[subjects.Subject] = (), **columns: Any
) -> "Execution":
    """Unsaved, and due for a worker now unless `columns` say otherwise."""
    defaults = {
        "reactor": plan.name,
        "status": Status.QUEUED.value,
        "inputs": codec.dumps(inputs),
        "outline": plan.outline,
        "queue": plan.meta.queue or config().queue,
        "priority": plan.meta.priority or 0,
        "on_abort": plan.meta.on_abort,
        "due_at": FromNow(0),
    }
    run = creation.unsaved(defaults | columns)
    run.track = tracks.of_new(run.priority, run.fair_key, is_due=run.due_at == 0)
    if run.deadline_at is not None:
        run.outline = deploys.with_its_deadline(run.outline, run)
    if declared or run.key or _A_ROW in run.inputs:
        subjects.attach(run, [*about.of_inputs(inputs), *declared])
    events.run_prepared(run)
    return run


def plan_of(execution: "Execution") -> Plan:
    """The plan of a run or unit, as this process's code has it."""
    plan = registry.get_plan(execution.reactor)
    if not execution.setup:
        return plan
    step = UnitSetup.loads(execution.setup).step
    if rules.is_undone_whole(execution) and not plan.step_of_kind(step, "async_step"):
        # A deploy has removed it. Like any other step that is gone, it does not stop an undo.
        return Plan(plan.reactor, Meta(name=plan.name), plan.inputs, {}, plan.renamed)
    return unit_plan(plan, step)


def line_demands(plan: Plan, run: "Execution", read: Reader | None = None) -> list[Demand]:
    """A run's places in ordered lines are drawn as it is started, not when a worker gets to it."""
    return _demands([x for x in plan.meta.limits if isinstance(x, OrderedLock)], run, read)


def first_demands(unit: "Execution") -> list[Demand]:
    """What a unit that has not begun will ask for, as far as its inputs tell."""
    plan = plan_of(unit)
    return _demands([*plan.meta.limits, *(x for s in plan.steps.values() for x in s.limits)], unit)


def _demands(limits: list[Limit], run: "Execution", read: Reader | None = None) -> list[Demand]:
    def stored(name: str, optional: bool = False) -> Any:
        return values.decode(codec.loads(run.inputs)[name], optional)

    demands = []
    for limit in limits:
        try:
            demands.append(demand_of(limit, *key_of(limit, read or stored, run.created_at)))
        except Exception as error:
            # The run evaluates its keys again, and fails with this error where it can be recorded.
            if ends_process(error):
                raise
    return demands
