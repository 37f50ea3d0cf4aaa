"""How any construct is declared, and wired into a reactor."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict, TypeVar

from django_reactor.definition.durations import declared_deadline
from django_reactor.definition.meta import Meta
from django_reactor.definition.plan import Construct
from django_reactor.definition.sources import Constant, Names, Source, SourceOrValue
from django_reactor.errors import DefinitionError, suggest

F = TypeVar("F", bound=Callable[..., Any])


class CommonOptions(TypedDict, total=False):
    after: str | Sequence[str]
    pivot: bool
    parallel: bool
    name: str
    deadline: SourceOrValue


@dataclass(slots=True)
class DeclaredHook:
    action: str
    function: Any
    step: "Definition"
    #: Whether it was declared beside its step, and so goes wherever that step is used.
    is_original: bool
    #: Otherwise, the class that declared it. A subclass's hook must not leak into its parent.
    owner: type | None = None

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = owner


@dataclass(frozen=True, slots=True)
class Site:
    """The reactor that a construct is being wired into."""

    reactor: type
    names: Names
    meta: Meta
    #: By attribute, the stored name of each step whose `name=` differs from it.
    renamed: Mapping[str, str]

    def stored(self, name: str) -> str:
        return self.renamed.get(name, name)


class Definition(Construct):
    """A construct as a class declares it. `wired` returns the copy that belongs to one plan."""

    known_options: ClassVar[frozenset[str]] = CommonOptions.__optional_keys__

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = dict(options)
        self._declared_hooks: list[DeclaredHook] = []
        self._home, self._is_in_a_plan = _class_body(), False

    def undo(self, hook: F) -> F:
        """Declare what reverses this step once it has completed."""
        return self._declare("undo", hook)

    def compensate(self, hook: F) -> F:
        """Declare what cleans up after this step when it started and did not complete."""
        return self._declare("compensate", hook)

    def _declare(self, action: str, function: F) -> F:
        body = _class_body()
        hook = DeclaredHook(action, function, self, is_original=body is None or body is self._home)
        if body is None and self._is_in_a_plan:
            raise DefinitionError(
                f"This {action} hook would never run, since its reactor is already defined. "
                "Move it into that class, or into a subclass."
            )
        if body is not None and not hook.is_original:
            # As a member it learns its class, which may be a plain mixin.
            body[f"__hook_{len(body)}__"] = hook
        self._declared_hooks.append(hook)
        return function

    def hooks_in(self, reactor: type) -> list[DeclaredHook]:
        return [x for x in self._declared_hooks if x.is_original or x.owner in reactor.__mro__]

    if not TYPE_CHECKING:

        def __get__(self, reactor, owner):
            """`if self.approval:` would otherwise be true, whatever the step's result."""
            if reactor is None:
                return self
            name = next((n for n in dir(owner) if getattr(owner, n, None) is self), "it")
            raise AttributeError(
                f"{name!r} is a step. To get its result, add a parameter called {name!r}."
            )

    def wired(self, name: str, site: Site) -> Self:
        for option in self.options.keys() - self.known_options:
            raise DefinitionError(self.refusal_of(option))
        self._is_in_a_plan = True
        wired = copy(self)
        wired.attribute, wired.name = name, site.stored(name)
        wired.pivot = bool(self.options.get("pivot"))
        wired.parallel = wired._is_parallel(site.meta)
        wired.wire_hooks(site)
        wired.deadline = self._deadline(site.names)
        sources = [*wired.wire(site), *filter(None, [wired.deadline])]
        read = dict.fromkeys(name for source in sources for name in source.names)
        needed = [*(n for n in read if n in site.names.steps), *self._after(site.names)]
        wired.reads, wired.needs = (
            tuple(map(site.stored, read)),
            frozenset(map(site.stored, needed)),
        )
        return wired

    def wire(self, site: Site) -> Iterable[Source]:
        """Work out what is particular to this kind, and return every source that it reads."""
        raise NotImplementedError

    def wire_hooks(self, site: Site) -> None:
        if self.hooks_in(site.reactor):
            raise DefinitionError(
                f"This {self.kind} has no hooks of its own. Put undo and compensate on the steps "
                "that do the work."
            )

    def refusal_of(self, option: str) -> str:
        if option in ("where", "guard"):
            return f"There is no {option!r} option. Return Skipped() from the step's body instead."
        hint = suggest(option, sorted(self.known_options))
        return f"This {self.kind} has no option {option!r}.{hint}"

    def _is_parallel(self, meta: Meta) -> bool:
        is_parallel = self.options.get("parallel", meta.parallel and not (self.pivot or self.gates))
        if not isinstance(is_parallel, bool):
            raise DefinitionError("parallel must be True or False.")
        if is_parallel and self.pivot:
            raise DefinitionError(
                "A pivot cannot be parallel, or timing would decide whether a sibling's failure "
                "rolls back. Remove parallel=True, and it waits for the steps before it."
            )
        return is_parallel

    def _deadline(self, names: Names) -> Source | None:
        if (given := self.options.get("deadline")) is None:
            return None
        source = names.source(given)
        if isinstance(source, Constant):
            declared_deadline(source.value)
        return source

    def _after(self, names: Names) -> Sequence[str]:
        after = self.options.get("after") or ()
        earlier = list(after) if isinstance(after, list | tuple | set | frozenset) else [after]
        for name in earlier:
            if not isinstance(name, str):
                raise DefinitionError('after= takes the names of steps, as in after="reserve".')
            if name not in names.steps:
                hint = suggest(name, names.steps)
                raise DefinitionError(f"It comes after {name!r}, which is not a step.{hint}")
        return earlier

    def given_args(self) -> Mapping[str, object]:
        args = self.options.get("args") or {}
        if not isinstance(args, Mapping):
            raise DefinitionError('args= takes a dict, as in args={"payment": ref("charge")}.')
        return args


def _class_body() -> dict[str, Any] | None:
    """The names of the class whose body is being executed, directly or through a function."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        frame = frame.f_back
    return frame.f_locals if frame and "__qualname__" in frame.f_locals else None
