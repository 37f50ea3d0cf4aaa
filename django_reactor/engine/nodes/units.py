"""`async_step` and `async_reactor`: start a run of their own, and are never rolled back."""

from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from django_reactor import codec
from django_reactor.codec import large
from django_reactor.codec.values import Trees
from django_reactor.definition.constructs.units import (
    AsyncReactorDefinition,
    AsyncStepDefinition,
    unit_plan,
)
from django_reactor.definition.plan import Construct, Plan
from django_reactor.engine import deadlines, queueing, run_rows
from django_reactor.engine.correlation import expecting, foresight
from django_reactor.engine.node import Node
from django_reactor.engine.nodes.compose import valid_inputs
from django_reactor.engine.nodes.step.call import compute_arguments
from django_reactor.engine.scope import Scope
from django_reactor.engine.unit_results import UNIT
from django_reactor.state.answers import DONE, Answer
from django_reactor.state.history import COMPLETED
from django_reactor.state.setup import UnitSetup
from django_reactor.statuses import Kind
from django_reactor.storage.finding import about
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.runs import creation

if TYPE_CHECKING:
    from django_reactor.models import Execution

S = TypeVar("S", bound=Construct)


class _UnitNode(Node[S]):
    def start(self, scope: Scope, plan: Plan, inputs: Trees, **columns: Any) -> Answer:
        scope.executor.checkpoint()
        columns["deadline_at"] = deadlines.of_unit(scope, self.step)
        record = scope.new_record(self.step, attempt=1)
        expected = expecting.foreseen(scope, plan, partial(foresight.of_new_run, plan, inputs))

        def insert_with_its_record() -> "Execution":
            unit = run_rows.new_run(
                plan,
                inputs,
                kind=Kind.UNIT.value,
                parent_id=scope.journal.run_id,
                parent_element_id=scope.element_id,
                parent_path=record.path,
                trace_context=scope.executor.execution.trace_context,
                surroundings=scope.executor.surroundings.stored,
                **columns,
            )
            creation.insert(
                unit, scope.executor.host(partial(run_rows.line_demands, plan, unit)), expected
            )
            if plan.takes_early:
                interrupts.pass_on(scope.journal.run_id, record.path, unit.id)
            scope.journal.noted.add([unit.id])
            record.value = codec.dumps(codec.handle(UNIT, str(unit.id)))
            scope.write(record, COMPLETED)
            return unit

        scope.journal.transact(insert_with_its_record)
        scope.note(record)
        scope.note_result(self.step.name, codec.loads(record.value))
        return DONE


class AsyncStepNode(_UnitNode[AsyncStepDefinition], kinds=("async_step",)):
    def run(self, scope: Scope) -> Answer:
        step = self.step
        compute_arguments(scope, step)
        results = {name: large.ready(tree) for name, tree in scope.results.items()}
        setup = UnitSetup(step.name, scope.history(step.name).arguments, results, scope.index)
        place = queueing.inherited(scope.executor.execution, scope.plan)
        plan = unit_plan(scope.plan, step.name)
        return self.start(scope, plan, scope.inputs, setup=setup.dumps(), **place)


class AsyncReactorNode(_UnitNode[AsyncReactorDefinition], kinds=("async_reactor",)):
    def run(self, scope: Scope) -> Answer:
        child = self.step.child
        inputs = valid_inputs(scope, child)
        place = queueing.of_async_reactor(scope.executor, child.plan, inputs)
        if child.plan.meta.about:
            place["declared"] = scope.executor.host(partial(about.declared, child.plan, inputs))
        return self.start(scope, child.plan, inputs, **place)
