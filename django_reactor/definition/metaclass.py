"""Turns a class body into a plan. `Reactor` adds the methods that run it."""

import inspect
from abc import ABCMeta
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any, dataclass_transform

from pydantic import Field

from django_reactor.definition import paths, registry
from django_reactor.definition.constructs.base import DeclaredHook, Definition, Site
from django_reactor.definition.constructs.step import StepDefinition, Undecorated
from django_reactor.definition.inputs.annotations import declared_by, is_class_variable
from django_reactor.definition.inputs.fields import Input, Inputs
from django_reactor.definition.inputs.functions import layers
from django_reactor.definition.meta import Meta
from django_reactor.definition.plan import Plan, Planned
from django_reactor.definition.sources import Names
from django_reactor.errors import DefinitionError

#: `Reactor`'s own attributes, which no input or step may hide.
RESERVED_NAMES = frozenset({"run", "arun", "start", "astart", "parse", "context", "Meta"})
#: What other kinds of class call as an instance is built.
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")


class _ClassBody(dict[str, Any]):
    """Refuses a second use of a step's name, which Python would let replace the step unnoticed."""

    def __init__(self, reactor: str) -> None:
        self.reactor = reactor

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self and (isinstance(self[name], Definition) or isinstance(value, Definition)):
            raise DefinitionError(
                f"{name!r} is defined twice in {self.reactor}. "
                "Give each input, step and hook a name of its own."
            )
        super().__setitem__(name, value)


class ReactorType(ABCMeta):
    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **kwargs: Any) -> dict[str, Any]:
        return _ClassBody(name)

    def __init__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **kw: Any) -> None:
        super().__init__(name, bases, body, **kw)
        if Planned in bases or Declaration in bases:  # `Declaration` and `Reactor` have no plan.
            return
        for method in body.keys() & _CONSTRUCTORS:
            raise DefinitionError(
                f"{name} defines {method}, but each step gets a new instance, built from the "
                "stored inputs alone. Declare an input, or use a property or a validator."
            )
        for base in cls.__mro__:
            # A plain mixin declares inputs too, but has no metaclass to do this for it.
            if base is cls or not isinstance(base, ReactorType):
                _declare_inputs(cls, base)
        cls._plan = _plan_of(cls)
        registry.register(cls._plan)


def _declare_inputs(reactor: type, declarer: type) -> None:
    annotated = declared_by(declarer)
    annotations = {
        name: (annotation, declarer)
        for name, annotation in annotated.items()
        if not name.startswith("_") and not is_class_variable(annotation)
    }
    for name, default in vars(declarer).items():
        # A bare assignment gives an inherited input another default.
        inherited = getattr(super(reactor, reactor), name, None)
        if isinstance(inherited, Input) and not isinstance(default, Definition | Input):
            annotations.setdefault(name, (inherited.annotation, inherited.declarer))
    for name, declaration in annotations.items():
        default = inspect.getattr_static(reactor, name, ...)
        if isinstance(default, Input):
            if declarer is not reactor:
                continue
            default = ...
        if isinstance(default, Definition) or inspect.isfunction(default):
            raise DefinitionError(
                f"{name!r} in {reactor.__name__} is both an input and a step or method. "
                "Rename one; a step takes no annotation."
            )
        if name not in annotated:
            default = getattr(super(reactor, reactor), name).with_constraints(default)
        setattr(reactor, name, Input(name, *declaration, default))


def _plan_of(reactor: type) -> Plan:
    members = _members(reactor)
    fields = {name: m for name, m in members.items() if isinstance(m, Input)}
    declared = {name: m for name, m in members.items() if isinstance(m, Definition)}
    named = fields.keys() | declared.keys()
    for name in named & RESERVED_NAMES:
        raise DefinitionError(
            f"{name!r} in {reactor.__name__} clashes with Reactor's own {name!r}. Rename it."
        )
    others = {n: m for n, m in members.items() if n not in named and not n.startswith("__")}
    _refuse_strays(reactor, set(declared.values()), others)
    names = Names(fields, declared, others)
    with _blaming(f"Meta in {reactor.__name__}"):
        meta = Meta.of(reactor, names)
    site, wired = Site(reactor, names, meta, _renamed(reactor, declared, named)), {}
    for name, construct in declared.items():
        with _blaming(f"Step {name!r} in {reactor.__name__}"):
            wired[site.stored(name)] = construct.wired(name, site)
    return Plan(reactor, meta, Inputs(reactor, fields, others), wired, site.renamed)


def _renamed(
    reactor: type, declared: Mapping[str, Definition], named: Collection[str]
) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for attribute, construct in declared.items():
        if (name := construct.options.get("name", attribute)) == attribute:
            continue
        with _blaming(f"Step {attribute!r} in {reactor.__name__}"):
            if not paths.is_name(name):
                raise DefinitionError(
                    f'name= takes what the step was called before, as in name="charge", not '
                    f"{name!r}. It can have no spaces, dots or brackets."
                )
            if name in named or name in renamed.values():
                raise DefinitionError(
                    f"name={name!r} is also the name of another step or an input. "
                    "Call that one something else."
                )
        renamed[attribute] = name
    return renamed


def _members(reactor: type) -> dict[str, Any]:
    """Its attributes, the bases' first. One that is replaced keeps its place."""
    members: dict[str, Any] = {}
    for base in reversed(reactor.__mro__):
        for name, member in vars(base).items():
            _check_replacement(reactor, name, members.get(name), member)
            members[name] = member
    return members


def _check_replacement(reactor: type, name: str, old: object, new: object) -> None:
    if Input in (type(old), type(new)) and any(isinstance(x, Definition) for x in (old, new)):
        raise DefinitionError(f"{name!r} in {reactor.__name__} is both an input and a step.")
    if isinstance(old, Definition) and inspect.isfunction(new):
        raise DefinitionError(
            f"{name}() in {reactor.__name__} hides the inherited step {name!r}. "
            "Decorate it with @step to replace that step, or rename it."
        )


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{place}: {error}") from None


def _refuse_strays(
    reactor: type, steps: Collection[Definition], others: Mapping[str, object]
) -> None:
    """A step or hook that the class declares, but that would be no part of its plan."""
    for hook in vars(reactor).values():
        if isinstance(hook, DeclaredHook) and hook.step not in steps:
            name = getattr(hook.function, "__name__", hook.action)
            raise DefinitionError(
                f"The hook {name}() in {reactor.__name__} would never run, since it is on a step "
                f"that {reactor.__name__} does not have. Put it on one of this reactor's steps."
            )
    declared = {id(member) for base in reactor.__mro__ for member in vars(base).values()}
    for name, member in others.items():
        subject = f"Step {name!r} in {reactor.__name__}"
        if isinstance(member, Undecorated):
            raise DefinitionError(f"{subject} has options but no body or class.")
        items = member if isinstance(member, tuple | list) else ()
        if any(isinstance(x, Definition) and id(x) not in declared for x in items):
            raise DefinitionError(
                f"{subject} would never run, since it is in a {type(member).__name__}. "
                "Assign each step to a name of its own, with no comma after it."
            )
        for held in (x for x in _held_by(member) if isinstance(x, StepDefinition)):
            if id(held) not in declared and getattr(held.target, "__name__", None) == name:
                raise DefinitionError(
                    f"{subject} would never run, since a decorator hides it. Put @step on top."
                )


def _held_by(member: object) -> Iterator[object]:
    """Wherever a decorator may keep what it was given."""
    for layer in layers(member):
        yield layer
        if isinstance(layer, property):
            yield layer.fget
        with suppress(AttributeError):
            yield from object.__getattribute__(layer, "__dict__").values()
        for cell in (isinstance(layer, FunctionType) and layer.__closure__) or ():
            with suppress(ValueError):  # It is still empty.
                yield cell.cell_contents


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(Field,))
class Declaration(Planned, metaclass=ReactorType):
    """What `Reactor` is before it can be run."""
