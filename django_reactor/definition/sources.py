"""Where a value comes from: `ref(...)`, a function wired by name, or a constant."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from django_reactor.definition.inputs.functions import Function, refuse_lazy
from django_reactor.errors import DefinitionError, suggest


class _AnyFunction(Protocol):
    @property
    def __call__(self) -> Any: ...


#: Any function. Under `Callable[..., Any]`, strict pyright calls a lambda's parameters unknown.
Wired = (
    Callable[[Any], Any]
    | Callable[[Any, Any], Any]
    | Callable[[Any, Any, Any], Any]
    | Callable[[Any, Any, Any, Any], Any]
    | Callable[[Any, Any, Any, Any, Any], Any]
    | Callable[[Any, Any, Any, Any, Any, Any], Any]
    | _AnyFunction
)
SourceOrValue = Wired | object


class Reader(Protocol):
    def __call__(self, name: str, optional: bool = False, /) -> Any:
        """A fresh copy of the input or step result called `name`."""


class Source:
    """The base, which needs nothing."""

    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs and steps that it reads."""
        return ()

    @property
    def alias_of(self) -> str | None:
        """The input or step whose value this is unchanged, which saves decoding it."""
        return None

    def evaluate(self, read: Reader) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Constant(Source):
    value: Any

    def evaluate(self, read: Reader) -> Any:
        return self.value


@dataclass(frozen=True, slots=True)
class Ref(Source):
    name: str
    path: tuple[Any, ...] = ()
    transform: Callable[[Any], Any] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def alias_of(self) -> str | None:
        return None if self.path or self.transform else self.name

    def evaluate(self, read: Reader) -> Any:
        value = read(self.name)
        for part in self.path:
            is_attribute = isinstance(part, str) and not isinstance(value, Mapping)
            value = getattr(value, part) if is_attribute else value[part]
        return self.transform(value) if self.transform else value


@dataclass(frozen=True, slots=True)
class Computed(Source):
    function: Function
    wired: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.wired

    def evaluate(self, read: Reader) -> Any:
        parameters = self.function.parameters
        return self.function.call(**{n: read(n, parameters[n].optional) for n in self.wired})


def ref(name: str, *path: Any, transform: Callable[[Any], Any] | None = None) -> Ref:
    """An input or a step's result, or the part of it at `path`: keys, indexes or attributes."""
    return Ref(name, path, transform)


@dataclass(frozen=True, slots=True)
class Names:
    """The names that one reactor offers to its sources."""

    inputs: Collection[str]
    steps: Collection[str]
    #: The class's other attributes, which explain a name that is missing.
    others: Mapping[str, object]

    def __contains__(self, name: object) -> bool:
        return name in self.inputs or name in self.steps

    def source(self, given: object, *, may_yield: bool = False) -> Source:
        """What the user wrote, as a source whose names all exist."""
        if hasattr(given.name if isinstance(given, Ref) else given, "__is_construct__"):
            raise DefinitionError('It is given a step itself. Name the step: ref("name").')
        if isinstance(given, Iterator):
            raise DefinitionError(
                "It is given an iterator, which the first run would use up. "
                "Give a list, or a function that makes the iterator."
            )
        if isinstance(given, Ref):
            refuse_lazy(given.transform, "transform=", may_yield=may_yield)
        else:
            refuse_lazy(given, "A source", may_yield=may_yield)
        if inspect.isroutine(given) or isinstance(given, partial):
            function = Function.of(given)
            wired = [n for n, p in function.parameters.items() if p.required or n in self]
            given = Computed(function, tuple(wired))
        elif isinstance(given, Ref) and not (given.transform is None or callable(given.transform)):
            raise DefinitionError("transform= takes a function of the value.")
        source = given if isinstance(given, Source) else Constant(given)
        for name in source.names:
            if name not in self:
                hint = suggest(str(name), [*self.inputs, *self.steps])
                if name in self.others:
                    is_method = inspect.isfunction(self.others[name])
                    hint = " Add @step to it." if is_method else " Annotate it to make it an input."
                raise DefinitionError(f"It needs {name!r}, which is no input and no step.{hint}")
        return source

    def require_inputs_only(self, source: Source, option: str) -> None:
        for name in source.names:
            if name in self.steps:
                raise DefinitionError(
                    f"{option} is read as the run is created, so it cannot read the step {name!r}. "
                    "Use inputs only."
                )

    def wire(
        self, step: str, wanted: Mapping[str, bool], args: Mapping[str, object]
    ) -> dict[str, Source]:
        """A source for each name that is in `args`, is required, or matches one offered here."""
        by_name = {
            name: ref(name)
            for name, required in wanted.items()
            if required or (name in self and name != step)
        }
        return {name: self.source(given) for name, given in {**by_name, **args}.items()}
