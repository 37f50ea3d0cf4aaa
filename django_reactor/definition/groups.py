"""Which steps of one reactor run side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from django_reactor.definition.meta import Meta
from django_reactor.definition.order import Member


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """Two or more parallel steps with no barrier between them."""

    #: In running order, each with the others that it is sure to follow, directly or not.
    follows: Mapping[str, frozenset[str]]

    def may_overlap(self, one: str, other: str) -> bool:
        follows = self.follows
        is_ordered = other not in follows or one in follows[other] or other in follows[one]
        return one != other and not is_ordered

    def is_sure(self, earlier: str, step: str) -> bool:
        """Whether `step` could not tell from the result of `earlier` which was the quicker."""
        return earlier == step or earlier not in self.follows or earlier in self.follows[step]


def groups_of(
    steps: Mapping[str, Member], graph: Mapping[str, set[str]], meta: Meta
) -> dict[str, Group]:
    """By the name of each step that is in one."""
    found: dict[str, Group] = {}
    for stretch in _stretches(steps, meta):
        follows: dict[str, frozenset[str]] = {}
        for name in stretch:
            needed = graph[name] & follows.keys()
            follows[name] = frozenset(needed).union(*(follows[other] for other in needed))
        # In a chain nothing overlaps, so it need not pay for threads.
        if any(len(earlier) < place for place, earlier in enumerate(follows.values())):
            found |= dict.fromkeys(stretch, Group(follows))
    return found


def _stretches(steps: Mapping[str, Member], meta: Meta) -> Iterator[list[str]]:
    stretch: list[str] = []
    for name, step in steps.items():
        if not step.parallel or step.attribute == meta.background_before:
            yield stretch
            stretch = []
        if step.parallel:
            stretch.append(name)
        if step.attribute == meta.background_after:
            yield stretch
            stretch = []
    yield stretch
