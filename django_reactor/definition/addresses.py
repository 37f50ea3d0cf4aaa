"""Checks a path that someone has given against a plan."""

from collections.abc import Callable

from django_reactor.definition import paths
from django_reactor.definition.plan import Construct, Plan
from django_reactor.errors import suggest

_SHOWN = 200


def constructs_at(plan: Plan, path: str, error: Callable[[str], Exception]) -> list[Construct]:
    """Several where cases of a switch share the path. For an element, its map."""
    if not paths.is_well_formed(path):
        raise error(f'Give a path, as in "car" or "labels[2].print", not {repr(path)[:_SHOWN]}.')
    for place in paths.enclosing(path):
        found = [step for _, step in plan.steps_at(place)]
        if not found:
            hint = suggest(paths.without_indexes(path)[:_SHOWN], plan.all_paths())
            name = place.rpartition(".")[2]
            for owner in (x for x in plan.plans_around(place) if name in x.renamed):
                hint = f" In a path, {name!r} goes by its name=, {owner.stored(name)!r}."
            raise error(f"{plan.name} has no step {place[:_SHOWN]!r}.{hint}")
        if place.endswith("]") and not any(step.has_elements for step in found):
            raise error(f"{place.rpartition('[')[0]!r} is no map, so leave out its index.")
        enters = not place.endswith("]") and path.startswith(f"{place}.")
        if enters and all(step.has_elements for step in found):
            kind, first = found[0].kind, f"{place}[0]"
            raise error(f"{place!r} is a {kind}, so say which element, as in {first!r}.")
    return found
