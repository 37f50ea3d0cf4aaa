"""What the manual says must come before what, worked out from shapes alone."""

from dataclasses import dataclass
from functools import cache

from tests.guarantees.simulator import shapes


def earlier_places(plan, place):
    """Of the steps that must have completed before this one starts."""
    if (needs := plan.needs(place)) is None:
        return set(range(place))
    barriers = [other for other in range(place) if plan.needs(other) is None]
    direct = {*needs, *barriers}
    return direct.union(*(earlier_places(plan, other) for other in direct))


@dataclass(frozen=True, eq=False)
class Spot:
    name: str
    shape: object
    plan: shapes.Plan
    parent: "Spot | None"
    #: The names of the neighbours that it must follow.
    follows: frozenset


@dataclass(frozen=True)
class Hop:
    """A construct, and the element or round of it if the route goes on into one."""

    spot: Spot
    index: int | None

    @property
    def path(self):
        return self.spot.name if self.index is None else f"{self.spot.name}[{self.index}]"

    @property
    def fans_out(self):
        return self.index is not None and self.spot.shape.fan_out

    @property
    def tolerates(self):
        return self.index is not None and not self.spot.shape.fail_fast


class Layout:
    """One run's constructs. A route is the hops that lead to one."""

    def __init__(self, plan, scope):
        self.spots = {}
        self._add(plan, scope, None)
        self.of_label, self.of_path = cache(self._of_label), cache(self._of_path)

    def are_ordered(self, label, other):
        fork = parting(self.of_label(label), self.of_label(other))
        if fork is None:
            return True
        _, one, two = fork
        return not one.fans_out if one.spot is two.spot else not are_siblings(one, two)

    def _add(self, plan, scope, parent):
        for place, shape in enumerate(plan.steps):
            name = f"{scope}{plan.number(place)}"
            follows = frozenset(f"{scope}{plan.number(x)}" for x in earlier_places(plan, place))
            spot = self.spots[name] = Spot(name, shape, plan, parent, follows)
            if hasattr(shape, "child"):
                self._add(shape.child, f"{name}_", spot)
            for number, case in enumerate(getattr(shape, "cases", ())):
                self._add(case, f"{name}_{number}_", spot)

    def _of_label(self, label):
        name, _, item = label.partition("@")
        parts = (part.rstrip("*").partition(":") for part in item.split("/")[1:])
        indexes = {name: int(index) for name, _, index in parts}
        route, spot = [], self.spots[name]
        while spot:
            route.append(Hop(spot, indexes.get(spot.name)))
            spot = spot.parent
        return tuple(reversed(route))

    def _of_path(self, path):
        parts = (x.removesuffix("_reader").rstrip("]").partition("[") for x in path.split("."))
        return tuple(
            Hop(self.spots[name], int(index) if index else None)
            for name, _, index in parts
            if name in self.spots
        )


def parting(route, other):
    """How many hops they share, and the next of each. None if one leads through the other."""
    pairs = enumerate(zip(route, other, strict=False))
    return next(((depth, one, two) for depth, (one, two) in pairs if one != two), None)


def are_siblings(hop, other):
    one, two = hop.spot, other.spot
    return one is not two and one.name not in two.follows and two.name not in one.follows


def up_to_last(route, quality):
    """As far as the innermost hop that `fans_out`, or that `tolerates`."""
    depths = [depth for depth, hop in enumerate(route, 1) if getattr(hop, quality)]
    return route[: max(depths, default=0)]


def leads_through(route, start):
    return route[: len(start)] == start


def path_of(route, name):
    return ".".join([*(hop.path for hop in route), name])
