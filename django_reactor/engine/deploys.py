"""Whether this process's code can carry a run that other code began."""

from typing import TYPE_CHECKING

from django_reactor.definition import paths
from django_reactor.definition.construct import Construct
from django_reactor.definition.plan import Plan
from django_reactor.definition.validation import Validator
from django_reactor.engine.history import COMPENSATE, RUN, STARTED, SUCCESSES
from django_reactor.errors import CodeMismatch
from django_reactor.storage import codec, reading

if TYPE_CHECKING:
    from django_reactor.models import Execution


def outline_to_go_on(outline: str, plan: Plan) -> str:
    """The outline that a run has once `plan` carries it, which then keeps older code away."""
    if missing := sorted(set(outline.split()) - set(plan.outline.split())):
        raise CodeMismatch(
            f"{plan.name} has no step {_listed(missing)}, which this run was started with. "
            "Deploy code that has it, unless it was removed on purpose."
        )
    return plan.outline


def outline_accepting_losses(run: "Execution", plan: Plan) -> str:
    """For `recover()`: steps that are gone are let go, if going on without them is safe."""
    if run.ending:
        return outline_for_undo(run, plan)
    had, has = set(run.outline.split()), set(plan.outline.split())
    finished, unfinished = _begun(run, had - has)
    if finished and (new := sorted(has - had)):
        raise CodeMismatch(
            f"This run completed {_listed(finished)}, which {plan.name} no longer has, and "
            f"{_listed(new)} is new. If that is a rename, going on would repeat the step. "
            "Restore the old name until this run has ended, or undo the run."
        )
    if unfinished:
        raise CodeMismatch(
            f"This run began {_listed(unfinished)}, which {plan.name} no longer has, so nothing "
            "could finish or compensate it. Restore the step until this run has ended."
        )
    return plan.outline


def outline_for_undo(run: "Execution", plan: Plan) -> str:
    """For `undo()`: nothing blocks it, and each hook that is gone becomes a rollback failure."""
    return " ".join(sorted(set(run.outline.split()) & set(plan.outline.split())))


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


def _begun(run: "Execution", gone: set[str]) -> tuple[list[str], list[str]]:
    """Those of `gone` that were attempted, and those left half done with a compensate owed."""
    if not gone:
        return [], []
    records, owed = reading.records(run.id).filter(action=RUN), {}
    cases = _cases(run)
    for path, status, attempt, hooks in records.values_list("path", "status", "attempt", "hooks"):
        if (step := _as_outlined(path, cases)) in gone and (attempt or hooks):
            owed[step, path] = status not in SUCCESSES and COMPENSATE in hooks
    unfinished = {step for (step, _), owes in owed.items() if owes}
    return sorted({step for step, _ in owed} - unfinished), sorted(unfinished)


def not_in(outline: str, run: "Execution", recorded: list[str]) -> list[str]:
    """Those of a run's paths that lead to no step of `outline`."""
    cases, steps = _cases(run) if recorded else {}, set(outline.split())
    return [path for path in recorded if _as_outlined(path, cases) not in steps]


def _cases(run: "Execution") -> dict[str, str]:
    chosen = reading.records(run.id).filter(action=RUN, kind="switch", status=STARTED)
    return {path: paths.case(codec.loads(x)) for path, x in chosen.values_list("path", "value")}


def _as_outlined(path: str, cases: dict[str, str]) -> str:
    parent, dot, name = path.rpartition(".")
    above = _as_outlined(parent, cases) + cases.get(parent, "") if dot else ""
    return above + dot + paths.without_indexes(name)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
