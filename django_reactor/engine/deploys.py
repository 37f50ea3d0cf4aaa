"""Whether this process's code can execute a run that other code began."""

from contextlib import suppress
from typing import TYPE_CHECKING

from django_reactor import codec
from django_reactor.conf import config
from django_reactor.definition import paths, registry
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.definition.inputs.validation import Validator
from django_reactor.definition.plan import HAS_DEADLINE, Construct, Plan
from django_reactor.errors import CodeMismatch
from django_reactor.state import parts
from django_reactor.state.history import COMPENSATE, SUCCESSES
from django_reactor.state.holders import Holder
from django_reactor.statuses import Status
from django_reactor.storage.db.digests import digest
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.runs import queries

if TYPE_CHECKING:
    from django_reactor.models import Execution, Hold, Interrupt

_GRACE_IN_LEASES = 10


def grace() -> float:
    """How long a run is left to other workers before it blocks for lack of code."""
    seconds = config().deploy_grace
    return _GRACE_IN_LEASES * config().lease if seconds is None else seconds


def plan_if_any(run: "Execution") -> Plan | None:
    """For an async step, that of the reactor which declares it."""
    with suppress(CodeMismatch):
        return registry.get_plan(run.reactor)
    return None


def can_execute(run: "Execution") -> bool:
    plan = plan_if_any(run)
    return plan is not None and _steps(run.outline) <= _steps(plan.outline)


def is_declared(run: "Execution", hold: "Hold") -> bool:
    """Whether this code has a limit of that kind at that place. If it cannot tell, yes."""
    if (plan := plan_if_any(run)) is None:
        return True
    holder, path = Holder.of(hold), hold.path.partition(":")[0]
    if holder.is_reactor:
        limits = [limit for inner in plan.plans_around(path) for limit in inner.meta.limits]
    else:
        steps = [step for _, step in plan.steps_at(path)]
        limits = [x for s in steps if not holder.hook or s.has_hook(holder.hook) for x in s.limits]
    is_borrowed = hold.digest != digest(hold.kind, hold.key)
    return any(is_borrowed or limit.kind == hold.kind for limit in limits)


def why_not_resumable(run: "Execution", interrupt: "Interrupt") -> str | None:
    """If this code has the run's reactor, but no longer that interrupt."""
    try:
        if plan := plan_if_any(run):
            plan.locate(interrupt.path, InterruptDefinition, interrupt.reactor)
    except CodeMismatch:
        return (
            f"{run.reactor} no longer has the interrupt {interrupt.path!r}, at which this run "
            "paused. Deploy code that has it, unless it was removed on purpose."
        )
    return None


def is_paused_in_vain(run: "Execution") -> bool:
    """Whether an interrupt that it is paused at is gone from this code."""
    if run.status != Status.PAUSED or (plan := plan_if_any(run)) is None:
        return False
    pending = interrupts.pending(run.id, with_inputs=False)
    return bool(lost_interrupts(run, plan)) or any(why_not_resumable(run, x) for x in pending)


def lost_interrupts(run: "Execution", plan: Plan) -> list[str]:
    """The pending ones that are no steps of `plan` any more."""
    return _not_in(plan.outline, run, interrupts.pending_paths(run.id))


def outline_to_go_on(outline: str, plan: Plan) -> str:
    """The outline that a run has once `plan` executes it, which then keeps older code away."""
    if missing := sorted(_steps(outline) - _steps(plan.outline)):
        raise CodeMismatch(
            f"{plan.name} has no step {_listed(missing)}, which this run was started with. "
            "Deploy code that has it, unless it was removed on purpose. If it was renamed, give it "
            "its old name with name=."
        )
    return plan.outline


def with_its_deadline(outline: str, run: "Execution") -> str:
    """A run may have been given one that its reactor does not declare."""
    if run.deadline_at is None or HAS_DEADLINE in outline.split():
        return outline
    return f"{outline} {HAS_DEADLINE}".lstrip()


def outline_accepting_losses(run: "Execution", plan: Plan) -> str:
    """For `recover()`: steps that are gone are let go, if going on without them is safe."""
    if run.ending:
        return outline_for_undo(run, plan)
    if parts.is_pending(run.outline):
        return parts.marked(outline_for_undo(run, plan))
    had, has = _steps(run.outline), _steps(plan.outline)
    finished, unfinished = _begun(run, had - has)
    if finished and (new := sorted(has - had)):
        raise CodeMismatch(
            f"This run completed {_listed(finished)}, which {plan.name} no longer has, and "
            f"{_listed(new)} is new. If that is a rename, going on would repeat the step. "
            "Give it its old name with name=, or undo the run."
        )
    if unfinished:
        raise CodeMismatch(
            f"This run began {_listed(unfinished)}, which {plan.name} no longer has, so nothing "
            "could finish or compensate it. Restore the step until this run has ended."
        )
    return with_its_deadline(plan.outline, run)


def outline_for_undo(run: "Execution", plan: Plan) -> str:
    """For `undo()`: nothing blocks it, and each hook that is gone becomes a rollback failure."""
    return " ".join(sorted(_steps(run.outline) & _steps(plan.outline)))


def require_kind(step: Construct, recorded: str) -> None:
    if recorded != step.kind:
        raise CodeMismatch(
            f"{step.name!r} began as a {recorded} and is now a {step.kind}. "
            "Restore it until this run has ended, or undo the run."
        )


def default_added_since(plan: Plan, name: str) -> codec.Tree:
    field = plan.inputs.model.model_fields.get(name)
    if field is None or field.is_required():
        raise CodeMismatch(
            f"{plan.name} now needs {name!r}, which this run does not have. "
            "If it is a new input, give it a default; if it was renamed, restore its name."
        )
    if field.default_factory_takes_validated_data:
        raise CodeMismatch(
            f"The default of {name!r} in {plan.name} is made from other inputs as a run starts, "
            "and this run is older. Give it a default that stands alone."
        )
    default = field.get_default(call_default_factory=True)
    if field.validate_default:
        default = Validator(field.annotation, f"default for {name}").validate(default)
    return codec.encode(default, name)


def _steps(outline: str) -> set[str]:
    """A word in angle brackets is no step. It keeps away a release that would take it for one."""
    return {word for word in outline.split() if not word.endswith(">")}


def _begun(run: "Execution", gone: set[str]) -> tuple[list[str], list[str]]:
    """Those of `gone` that were attempted, and those left half done with a compensate owed."""
    if not gone:
        return [], []
    owed, cases = {}, queries.chosen_cases(run.id)
    for path, status, attempt, hooks in queries.forward_records(run.id):
        if (step := paths.as_outlined(path, cases)) in gone and (attempt or hooks):
            owed[step, path] = status not in SUCCESSES and COMPENSATE in hooks
    unfinished = {step for (step, _), owes in owed.items() if owes}
    return sorted({step for step, _ in owed} - unfinished), sorted(unfinished)


def _not_in(outline: str, run: "Execution", recorded: list[str]) -> list[str]:
    """Those of a run's paths that lead to no step of `outline`."""
    cases, steps = queries.chosen_cases(run.id) if recorded else {}, set(outline.split())
    return [path for path in recorded if paths.as_outlined(path, cases) not in steps]


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
