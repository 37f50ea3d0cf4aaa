"""Steps: a body, its hooks and its options."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Unpack, overload

from django_reactor.definition.constructs.base import CommonOptions, DeclaredHook, Definition, Site
from django_reactor.definition.context import Context
from django_reactor.definition.durations import Duration, optional_seconds
from django_reactor.definition.inputs.annotations import parameters_of
from django_reactor.definition.inputs.functions import Function, layers, refuse_generator
from django_reactor.definition.inputs.mentions import names_read_on_a_loop
from django_reactor.definition.inputs.validation import AnnotationCheck
from django_reactor.definition.limits import Limit, wire_limits
from django_reactor.definition.retry import ONCE, Retry, checked_retry
from django_reactor.definition.sources import Source, SourceOrValue
from django_reactor.errors import DefinitionError, suggest

#: The extra parameter that each hook may name.
EXTRA = {"undo": "result", "compensate": "error"}


@dataclass(frozen=True, slots=True)
class Callee:
    """A body or a hook. Its `self` is a `step_class`, or else the reactor."""

    function: Function
    step_class: type | None
    #: What it may read from the reactor while on an event loop, where a query holds up others.
    reads: frozenset[str] = frozenset()

    @classmethod
    def of_reactor(cls, function: Function, reactor: type) -> "Callee":
        if not function.takes_self:
            return cls(function, None)
        return cls(function, None, names_read_on_a_loop(function.call, reactor))


Body = Callable[..., Any]


class StepOptions(CommonOptions, total=False):
    args: Mapping[str, SourceOrValue]
    retries: Retry | None
    undo_retries: Retry | None
    atomic: bool
    validate: bool
    timeout: Duration | None
    undo_timeout: Duration | None
    limits: Sequence[Limit]


class Step:
    """A reusable step. Define `run`, and optionally `compensate` and `undo`."""

    retries: ClassVar[Retry | None] = None
    undo_retries: ClassVar[Retry | None] = None
    atomic: ClassVar[bool] = False
    validate: ClassVar[bool] = False
    timeout: ClassVar[Duration | None] = None
    undo_timeout: ClassVar[Duration | None] = None
    limits: ClassVar[Sequence[Limit]] = ()
    pivot: ClassVar[bool] = False

    @cached_property
    def context(self) -> Context:
        return Context(step=type(self).__name__)


_CLASS_OPTIONS = (*Step.__annotations__, "deadline", "parallel", "where", "guard")


class StepDefinition(Definition):
    kind = "step"
    is_plain = True
    known_options = StepOptions.__optional_keys__

    def __init__(self, target: Any, options: Mapping[str, Any]) -> None:
        self.target = target
        self.step_class = target if isinstance(target, type) else None
        inherited = {n: getattr(target, n) for n in _CLASS_OPTIONS if hasattr(self.step_class, n)}
        super().__init__({**inherited, **options})

    def wire_hooks(self, site: Site) -> None:
        self.hooks = hooks_of(self.step_class, self.hooks_in(site.reactor), site.reactor)

    def wire(self, site: Site) -> Iterable[Source]:
        self.body = self._find_body(site.reactor)
        function, args, option = self.body.function, self.given_args(), self.options.get
        refuse_generator(function.call, "body")
        if function.takes_self and (first := parameters_of(function.call)[0].name) in site.names:
            raise DefinitionError(
                f"Its first parameter, {first!r}, would get `self`. Put `self` before it."
            )
        if not function.takes_any_keyword:
            for name in args.keys() - function.parameters.keys():
                hint = suggest(name, function.parameters)
                raise DefinitionError(f"args= has {name!r}, which is not a parameter.{hint}")
        wanted = {name: parameter.required for name, parameter in function.parameters.items()}
        self.arguments = site.names.wire(self.attribute, wanted, args)
        #: The arguments given by `args=`. They are stored, since no name leads back to them.
        self.computed = tuple(args)
        if function.call is not _run_is_missing:
            check_hook_parameters(self.hooks, [*function.parameters, *args])
        self.retries = checked_retry(option("retries"), "retries") or site.meta.retries or ONCE
        self.undo_retries = checked_retry(option("undo_retries"), "undo_retries") or ONCE
        self.atomic = bool(option("atomic"))
        self.timeout = self._checked_timeout("timeout")
        self.undo_timeout = self._checked_timeout("undo_timeout")
        self.check = AnnotationCheck(function.call, site.names) if option("validate") else None
        self.limits = wire_limits(option("limits") or (), site.names)
        return [*self.arguments.values(), *(s for limit in self.limits for s in limit.sources)]

    def _checked_timeout(self, option: str) -> float | None:
        seconds = optional_seconds(self.options.get(option), option, DefinitionError)
        if seconds == 0:
            raise DefinitionError(f"{option} must be more than zero. Leave it out for no timeout.")
        return seconds

    def _find_body(self, reactor: type) -> Callee:
        target = self.target
        if self.step_class:
            if not issubclass(target, Step):
                raise DefinitionError(
                    f"{target.__name__} must subclass Step. For a reactor, use compose()."
                )
            if hasattr(target, "args") or hasattr(target, "after"):
                raise DefinitionError(f"Wiring belongs in step({target.__name__}, args=, after=).")
            if function := Function.of_method(target, "run"):
                return Callee(function, target, names_read_on_a_loop(function.call, target))
            return Callee(Function.of(_run_is_missing, method=True), target)
        if isinstance(target, Step):
            raise DefinitionError(f"Pass the class itself: step({type(target).__name__}).")
        return Callee.of_reactor(Function.of(target, method=True), reactor)

    @property
    def starts_at_once(self) -> bool:
        return self.is_plain and not (self.computed or self.limits or self.deadline)

    def has_hook(self, action: str) -> bool:
        return action in self.hooks

    def hook_title(self, action: str) -> str:
        if not self.has_hook(action):
            return ""
        hook = self.hooks[action]
        return (f"{hook.step_class.__name__}." if hook.step_class else "") + hook.function.name


def _run_is_missing(self: Step, **arguments: object) -> None:
    raise NotImplementedError(f"{type(self).__name__} has no run() method.")


@overload
def step(target: Body, /, **options: Unpack[StepOptions]) -> Definition: ...
@overload
def step(**options: Unpack[StepOptions]) -> Callable[[Body], Definition]: ...
def step(target: Body | None = None, /, **options: Unpack[StepOptions]) -> Any:
    """Declare a step: `@step`, `@step(**options)` or `step(StepClass, **options)`."""
    if target is None:
        return Undecorated(StepDefinition, options)
    return StepDefinition(target, options)


class Undecorated:
    """`step(**options)`, still waiting for its function."""

    def __init__(self, kind: type[StepDefinition], options: Mapping[str, Any]) -> None:
        self.kind, self.options = kind, options

    def __call__(self, target: Body) -> Definition:
        return self.kind(target, self.options)


def hooks_of(
    step_class: type | None, declared: Sequence[DeclaredHook], reactor: type
) -> dict[str, Callee]:
    hooks = {
        action: Callee(function, step_class)
        for action in EXTRA
        if step_class and (function := Function.of_method(step_class, action))
    }
    seen = set()
    for hook in declared:
        if (hook.owner, hook.action) in seen:
            raise DefinitionError(f"It has two {hook.action} hooks. Keep one.")
        seen.add((hook.owner, hook.action))
        hooks[hook.action] = Callee.of_reactor(_as_defined(hook, reactor), reactor)
    for action, callee in hooks.items():
        refuse_generator(callee.function.call, f"{action} hook")
    return hooks


def _as_defined(hook: DeclaredHook, reactor: type) -> Function:
    """A hook is a method, so it may have more decorators, and a subclass may override it."""
    name = getattr(hook.function, "__name__", "_")
    methods = (layer for base in reactor.__mro__ for layer in layers(vars(base).get(name)))
    if name == "_" or not any(method is hook.function for method in methods):
        return Function.of(hook.function, method=True)
    if function := Function.of_method(reactor, name):
        return function
    raise DefinitionError(f"Its {hook.action} hook {name} is None. Override it with a method.")


def check_hook_parameters(hooks: Mapping[str, Callee], step_parameters: Sequence[str]) -> None:
    for action, hook in hooks.items():
        extras = [EXTRA[a] for a, other in hooks.items() if other.function == hook.function]
        offered = [*step_parameters, *extras]
        for name, parameter in hook.function.parameters.items():
            if parameter.required and name not in offered:
                raise DefinitionError(
                    f"Its {action} hook {hook.function.name}() asks for {name!r}, but gets only "
                    f"the step's own parameters and {EXTRA[action]!r}; inputs are on self."
                    f"{suggest(name, offered)}"
                )
