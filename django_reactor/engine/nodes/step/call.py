"""One call of a body or a hook: its arguments, its `self`, and who may get in between."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from django_reactor import codec
from django_reactor.codec import large, values
from django_reactor.definition.constructs.step import StepDefinition
from django_reactor.engine.bodies.loop import can_be_shared
from django_reactor.engine.bodies.prefetch import Prefetch
from django_reactor.engine.context.lookout import Vigil
from django_reactor.engine.runtime import Needs
from django_reactor.engine.scope import Scope
from django_reactor.errors import DefinitionError
from django_reactor.state.history import COMPENSATE, RUN, UNDO
from django_reactor.state.record import Record

_LAZY = (GeneratorType, AsyncGeneratorType)


def compute_arguments(scope: Scope, step: StepDefinition) -> None:
    """Evaluate `args=` once. Retries and hooks get what was stored."""
    stored = scope.history(step.name).arguments
    for name in step.computed:
        if name not in stored:
            stored[name] = scope.compute(step.arguments[name], name)


def needs_of(step: StepDefinition, action: str, *, is_propagated: bool = False) -> Needs:
    function = (step.body if action == RUN else step.hooks[action]).function.call
    if not inspect.iscoroutinefunction(function):
        return Needs.THREAD
    # A function that is only marked as a coroutine runs code as it is called.
    is_one = inspect.isfunction(function) and function.__code__.co_flags & inspect.CO_COROUTINE
    # A transaction, or whatever a propagator sets, belongs to a thread.
    has_a_thread = step.atomic or is_propagated or _interceptors
    return Needs.LOOP if is_one and not has_a_thread and can_be_shared() else Needs.LOOP_AND_THREAD


def trees_for(scope: Scope, step: StepDefinition) -> Iterator[codec.Tree]:
    """All that `arguments_for` may read."""
    yield from scope.history(step.name).arguments.values()
    for name in (*map(scope.plan.stored, step.arguments), step.name):
        yield large.ready(scope.results.get(name, scope.inputs.get(name)))


def arguments_for(scope: Scope, step: StepDefinition, action: str) -> dict[str, Any]:
    """Fresh copies, with model instances fetched now and only for the parameters named."""
    callee = step.body if action == RUN else step.hooks[action]
    function = callee.function
    parameters, history = function.parameters, scope.history(step.name)
    if "results" in callee.reads:
        # It is an `async def`, so a query made later would hold up the event loop.
        for tree in scope.results.values():
            large.ready(tree)
    arguments: dict[str, Any] = {}
    if action != RUN:
        own = step.body.function.parameters
        arguments = {n: own[n].default for n in parameters if n in own and not own[n].required}
        # One function may be both hooks, and then gets None for the one that it is not.
        arguments |= {
            n: None for n in ("result", "error") if n in parameters and parameters[n].required
        }
    for name in step.arguments:
        if (parameter := parameters.get(name)) or function.takes_any_keyword:
            tree = history.arguments[name] if name in history.arguments else scope.tree(name)
            arguments[name] = values.decode(tree, bool(parameter and parameter.optional))
    if action == UNDO and ((result := parameters.get("result")) or function.takes_any_keyword):
        arguments["result"] = scope.read(step.name, bool(result and result.optional))
    if action == COMPENSATE and ("error" in parameters or function.takes_any_keyword):
        arguments["error"] = history.failure
    if action == RUN and step.check:
        step.check.check(arguments, f"argument for {step.name}")
    return arguments


@dataclass(slots=True)
class Call:
    scope: Scope
    step: StepDefinition
    record: Record
    arguments: dict[str, Any]
    #: The interceptors that have yet to see it, the next one last.
    pending: "tuple[Callable[[Call], Any], ...]"

    def proceed(self) -> Any:
        if not self.pending:
            return _invoke(self.scope, self.step, self.record, self.arguments)
        return self.pending[-1](replace(self, pending=self.pending[:-1]))


_interceptors: list[Callable[[Call], Any]] = []


@contextmanager
def intercepting(interceptor: Callable[[Call], Any]) -> Iterator[None]:
    """For the test kit: have each call in this process go through `interceptor` first."""
    _interceptors.append(interceptor)
    try:
        yield
    finally:
        _interceptors.remove(interceptor)


def invoke(scope: Scope, step: StepDefinition, record: Record, arguments: dict[str, Any]) -> Any:
    if not _interceptors:
        return _invoke(scope, step, record, arguments)
    return Call(scope, step, record, arguments, (*_interceptors,)).proceed()


def _invoke(scope: Scope, step: StepDefinition, record: Record, arguments: dict[str, Any]) -> Any:
    is_body = record.action == RUN
    callee = step.body if is_body else step.hooks[record.action]
    function, runtime = callee.function.call, scope.executor.runtime
    if callee.function.takes_self:
        if kind := callee.step_class:
            has_code = any("__init__" in vars(base) for base in kind.__mro__[:-1])
            instance = runtime.sessions.serve(kind) if has_code else kind()
        else:
            instance = scope.plan.instance(scope.read)
            for name, value in arguments.items():
                if name in scope.inputs and name not in (*step.computed, "result", "error"):
                    # `order` and `self.order` are one object, so a change to either is not lost.
                    instance.__dict__[name] = value
        vigil = Vigil(scope.executor, record) if is_body else None
        if vigil and "cancelled" in callee.reads:
            vigil.begin()  # On a loop its first read could not wait for an answer.
        instance.__dict__["context"] = scope.context(step.name, record, vigil or bool)
        call = partial(function, instance, **arguments)
    else:
        call = partial(function, **arguments)
    timeout = step.timeout if is_body else step.undo_timeout
    reads = callee.reads & scope.inputs.keys() if callee.reads and not callee.step_class else ()
    # One with no row in it needs no query.
    if inputs := [name for name in reads if not codec.are_plain([scope.inputs[name]])]:
        with Prefetch(instance, inputs, runtime.sessions).fetched():
            result = runtime.call(call, timeout)
    else:
        result = runtime.call(call, timeout)
    if not is_body and isinstance(result, _LAZY):
        raise DefinitionError(
            f"The {record.action} hook {callee.function.name}() gave a generator, so its code did "
            "not run. Use a plain loop, and no `yield`."
        )
    return result
