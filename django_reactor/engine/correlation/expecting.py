"""Keeps what a reactor is expected to ask for in step with its journal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from django_reactor import codec
from django_reactor.codec.values import Trees
from django_reactor.definition import paths
from django_reactor.definition.plan import Construct, Plan
from django_reactor.engine import run_rows
from django_reactor.engine.correlation import foresight
from django_reactor.engine.executor import Executor
from django_reactor.engine.node import ParentNode, of_record
from django_reactor.engine.runtime import WorkerRuntime
from django_reactor.engine.scope import Scope
from django_reactor.errors import CodeMismatch
from django_reactor.state import history
from django_reactor.state.history import RUN, SUCCESSES
from django_reactor.state.record import Record
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.interrupts.expectations import Expected
from django_reactor.storage.journal import records

if TYPE_CHECKING:
    from django_reactor.models import Execution


@contextmanager
def looking_ahead(scope: Scope) -> Iterator[None]:
    """While a reactor goes forward, the commit of each step says which ids it has made known."""
    journal, steps = scope.journal, scope.plan.steps
    if not scope.prefix:
        journal.mark("has_side_rows")
    # On every walk, since a deploy may have changed the ids. Elements are too many for that.
    has_begun = any(past.records for name, past in scope.histories.items() if name in steps)
    expect(scope, _ahead(scope), elements=not has_begun)
    scope.executor.watchers.append(partial(_on_record, scope))
    try:
        yield
    finally:
        scope.executor.watchers.pop()


def expect(scope: Scope, steps: list[Construct], *, elements: bool = True) -> None:
    known = scope.inputs | scope.results
    ask = partial(foresight.of_steps, scope.plan, steps, known, scope.prefix, elements=elements)
    scope.journal.expect(foreseen(scope, scope.plan, ask) if steps else ())


def foreseen(scope: Scope, plan: Plan, ask: Callable[[], list[Expected]]) -> list[Expected]:
    """In the run's surroundings. If those cannot be had, its next step says so."""
    return (foresight.if_known(scope.executor.host, ask) if foresight.askers(plan) else None) or []


def is_read_for_an_id(path: str, plans: Iterable[Plan]) -> bool:
    """Whether an id of one of these reactors may depend on the step at `path`."""
    name = path.rpartition(".")[2]
    return any(name in step.reads for plan in plans for step in foresight.askers(plan))


def tell(run: "Execution", path: str, result: codec.Tree) -> None:
    """For a payload or a unit's end, which the locked `run` may not look at for a long time."""
    with suppress(CodeMismatch):  # Its own worker will see to it.
        news = {path.rpartition(".")[2]: result}
        scope = _scope_around(run, path)
        expectations.write(run.id, scope.executor.surroundings.apart(partial(_given, scope, news)))


def _on_record(scope: Scope, record: Record) -> None:
    name = record.path.removeprefix(scope.prefix)
    if record.action == RUN and record.status in SUCCESSES and name in scope.plan.steps:
        scope.journal.expect(_given(scope, {name: codec.loads(record.value)}))


def _given(scope: Scope, news: Trees) -> list[Expected]:
    known = scope.inputs | scope.results | news
    # Any step may have changed a row, as by saving a provider's id in it.
    affected = [
        step
        for step in _ahead(scope)
        if step.name not in news
        and any(name in news or codec.is_row(known.get(name)) for name in step.reads)
    ]
    ask = partial(foresight.of_steps, scope.plan, affected, known, scope.prefix)
    return foreseen(scope, scope.plan, ask) if affected else []


def _scope_around(run: "Execution", path: str) -> Scope:
    """Only to be read: this process does not hold the run's lease."""
    histories_by_prefix = history.fold(records.of_run(run.id))
    scope = Scope(
        Executor(run, WorkerRuntime(), run.surroundings),
        run_rows.plan_of(run),
        codec.loads(run.inputs),
        histories_by_prefix,
    )
    for part in path.split(".")[:-1]:
        name = paths.top_step(part)
        node = of_record(scope.plan, name, scope.histories[name])
        if not isinstance(node, ParentNode):
            raise CodeMismatch(f"{scope.plan.name} has no child {name!r} any more.")
        scope = node.child_scope(scope, paths.element_index(part))
    return scope


def _ahead(scope: Scope) -> list[Construct]:
    """Once a step has begun, it or its child looks after itself."""
    return [
        step
        for step in foresight.askers(scope.plan)
        if step.name not in scope.results
        and not ((past := scope.histories.get(step.name)) and past.opening)
    ]
