"""Whether a run takes a payload for an interrupt that it has yet to reach."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from django_reactor.definition import paths
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.definition.plan import TAKES_EARLY, Plan
from django_reactor.statuses import FINISHED
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.runs import queries

if TYPE_CHECKING:
    from django_reactor.models import Execution

Declared = tuple[Plan, InterruptDefinition]


def taker(run: "Execution", plan: Plan, path: str, among: Collection[str] = ()) -> Declared | None:
    """Under a switch that has not chosen, all the cases (`among` these) must take it alike."""
    if not plan.takes_early or not paths.is_well_formed(path) or run.status in FINISHED:
        return None
    if run.token and TAKES_EARLY not in run.outline:
        return None  # Its executor has older code, and would pause without looking.
    found = list(declared(plan, path, queries.chosen_cases(run.id) if "." in path else {}))
    found = [x for x in found if not among or x[0].name in among]
    alike = all(x.early and _terms(x) == _terms(found[0][1]) for _, x in found)
    return found[0] if found and alike and expectations.may_reach(run.id, path) else None


def declared(plan: Plan, path: str, cases: dict[str, str], prefix: str = "") -> Iterator[Declared]:
    """The interrupts that `path` may come to mean, also in units that are yet to be started."""
    place, _, rest = path.partition(".")
    step = plan.steps.get(paths.top_step(place))
    if step is None or step.has_elements != place.endswith("]"):
        return
    if not rest and isinstance(step, InterruptDefinition):
        yield plan, step
    for case, child in [("", step.starts)] if step.starts else step.outlined_children:
        if rest and cases.get(prefix + place, case) == case:
            yield from declared(child, rest, cases, f"{prefix}{place}.")


def _terms(step: InterruptDefinition) -> object:
    return step.payload.annotation, step.api_permissions
