"""What a run takes along from where it was started: language, time zone and propagators' values."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import Context, ContextVar, copy_context
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.cache import caches
from django.utils import timezone, translation

from django_reactor import codec, tenants
from django_reactor.codec.classes import find_class
from django_reactor.codec.tree import tagged_nodes
from django_reactor.conf import config
from django_reactor.offloop import off_loop
from django_reactor.propagators import Propagator

T = TypeVar("T")

_LANGUAGE, _ZONE = "language", "zone"
#: For `arun()` and `astart()`, whose own thread has not got the caller's connection.
of_async_caller: ContextVar[str | None] = ContextVar("surroundings", default=None)
_restored: ContextVar[str | None] = ContextVar("restored", default=None)


def capture() -> str | None:
    """The text for `Execution.surroundings`."""
    if handed_over := of_async_caller.get():
        return handed_over
    values = {name: kind().capture() for name, kind in propagators().items()}
    if (language := translation.get_language()) != settings.LANGUAGE_CODE:
        values[_LANGUAGE] = language
    if (zone := timezone.get_current_timezone()) != timezone.get_default_timezone():
        values[_ZONE] = datetime.now(zone)  # A moment can be stored in any zone.
    trees = {name: codec.encode(value, f"what {name} captured") for name, value in values.items()}
    return codec.dumps(trees) if trees else None


def with_caches() -> Context:
    """An empty context but for Django's caches, which its copies then share."""
    (context := Context()).run(_make_caches)
    return context


def _make_caches() -> None:
    with suppress(Exception):
        caches.all()


def propagators() -> dict[str, type[Propagator]]:
    """By the name that each one's value is stored under, outermost first."""
    chosen = {f"{kind.__module__}:{kind.__qualname__}": kind for kind in config().propagators}
    return {tenants.NAME: tenants.Tenant, **chosen} if tenants.in_use() else chosen


class Surroundings:
    def __init__(self, stored: str | None) -> None:
        self.stored = stored
        self.trees: dict[str, codec.Tree] = codec.loads(stored) if stored else {}
        self._language = self.trees.pop(_LANGUAGE, settings.LANGUAGE_CODE)
        self._zone = self.trees.pop(_ZONE, None)

    def call(self, function: Callable[[], T]) -> T:
        """For code of a run that this thread is not executing."""
        return self.apart(lambda: self.restored(function))

    def show(self, tree: codec.Tree) -> Any:
        """A value of the run for people, with its rows fetched from where the run has them."""
        if not self.trees or not any(map(codec.is_row, tagged_nodes(tree))):
            return codec.show(tree)
        try:
            return self.reading(partial(codec.show, tree))
        except Exception as error:
            return codec.Unreadable(f"A propagator of its run raised {type(error).__name__}.")

    def reading(self, read: Callable[[], T]) -> T:
        """For whatever fetches the run's rows, from async code too."""
        return off_loop(partial(self.restored, read)) if self.trees else read()

    def apart(self, function: Callable[[], T]) -> T:
        """In the run's language and zone, and in a context of its own that nothing leaks from."""
        # Made here so that they last: one made within that context would connect anew each time.
        _make_caches()
        return copy_context().run(self._activated, function)

    def restored(self, function: Callable[[], T]) -> T:
        """Within each propagator. One that was added since the run began has nothing to restore."""
        if not self.trees or _restored.get() == self.stored:
            return function()
        raised: BaseException | None = None
        try:
            with ExitStack() as stack:
                stack.callback(_restored.reset, _restored.set(self.stored))
                for name, make in self._propagators.items():
                    # Made here, since it may keep something of this thread, such as a connection.
                    stack.enter_context(make().restore(codec.decode(self.trees[name])))
                try:
                    return function()
                except BaseException as error:
                    raised = error
                    raise
        except Exception:
            if raised is None:
                raise
        # A propagator may swallow it, or fail in its turn. Neither must hide what happened.
        raise raised

    def _activated(self, function: Callable[[], T]) -> T:
        self.activate()
        return function()

    def activate(self) -> None:
        """Its language and zone, in a context that is the run's own already."""
        of_async_caller.set(None)
        _restored.set(None)
        if self._language is None:
            translation.deactivate_all()
        elif self._language != translation.get_language():
            translation.activate(self._language)
        moment = codec.show(self._zone)
        if not isinstance(moment, datetime):
            timezone.deactivate()
        elif not _is_all_that_was_kept(moment):
            timezone.activate(moment.tzinfo or settings.TIME_ZONE)

    @cached_property
    def _propagators(self) -> dict[str, Callable[[], Propagator]]:
        # One tenant serves them all, so that its row is read once.
        known: dict[str, Any] = {**propagators(), tenants.NAME: cache(tenants.Tenant)}
        return {
            name: known.get(name) or find_class(name, "a Propagator", _is_propagator)
            for name in self.trees
        }


def _is_all_that_was_kept(moment: datetime) -> bool:
    """Whether its offset stands for the active zone, which is of a class that cannot be stored."""
    active = timezone.get_current_timezone()
    is_custom = not isinstance(active, ZoneInfo | type(UTC))
    return (
        is_custom
        and isinstance(moment.tzinfo, type(UTC))
        and active.utcoffset(moment.replace(tzinfo=None)) == moment.utcoffset()
    )


def _is_propagator(kind: type) -> bool:
    return issubclass(kind, Propagator)
