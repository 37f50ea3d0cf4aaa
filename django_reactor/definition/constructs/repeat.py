"""`repeat`: a child reactor, round after round."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Unpack

from django_reactor.definition.constructs.base import Definition, Site
from django_reactor.definition.constructs.compose import ChildOptions, WithChild
from django_reactor.definition.durations import Duration, optional_seconds
from django_reactor.definition.inputs.functions import refuse_lazy
from django_reactor.definition.plan import Planned
from django_reactor.definition.sources import Source
from django_reactor.errors import DefinitionError, suggest


class RepeatDefinition(WithChild):
    """Its rounds are stored as the elements of an inline map, whose item is what they are fed."""

    kind = "repeat"
    has_elements = True
    known_options = WithChild.known_options | {"until", "feed", "every", "max_rounds"}

    def wire(self, site: Site) -> Iterable[Source]:
        sources, feed = super().wire(site), self.options["feed"]
        self.until: Callable[[Any], object] = self.options["until"]
        _check_until(self.until)
        fields = self.child.plan.inputs.fields
        if feed is not None and not (isinstance(feed, str) and feed in fields):
            hint = suggest(str(feed), fields)
            raise DefinitionError(f"feed={feed!r} is no input of the child.{hint}")
        self.item = feed or ""
        self.every = optional_seconds(self.options["every"], "every", DefinitionError)
        self.needs_workers = bool(self.every)
        self.max_rounds: int = self.options["max_rounds"]
        if type(self.max_rounds) is not int or self.max_rounds < 1:
            raise DefinitionError("max_rounds must be a whole number, 1 or more.")
        return sources

    @property
    def remarks(self) -> Sequence[str]:
        return [f"every {self.every:g} s"] if self.every else []


def _check_until(until: Any) -> None:
    advice = "until= takes a function of one round's value, as in until=lambda page: page is None."
    if not callable(until):
        raise DefinitionError(advice)
    refuse_lazy(until, "until=")
    try:
        with suppress(ValueError):  # Some built-ins have no signature.
            inspect.signature(until).bind(None)
    except TypeError:
        raise DefinitionError(advice) from None


def repeat(
    child: type[Planned],
    /,
    *,
    until: Callable[[Any], object],
    feed: str | None = None,
    every: Duration | None = None,
    max_rounds: int = 1000,
    **options: Unpack[ChildOptions],
) -> Definition:
    """Run `child` until `until` is true of its value, which later steps then get.

    `feed` names the child's input that gets the value of the round before. `every` is a sleep
    between rounds.
    """
    own = {"until": until, "feed": feed, "every": every, "max_rounds": max_rounds}
    return RepeatDefinition(child, {**own, **options})
