"""`map_each`: fixes the source once, then runs the elements here or has lanes run them."""

from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING

from django_reactor import codec
from django_reactor.codec import large
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.engine.correlation import foresight
from django_reactor.engine.nodes.map.fan_out import FanOut
from django_reactor.engine.nodes.map.parent import ElementsNode, with_next
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, UNCLEAN, Answer, Failed, Wait
from django_reactor.state.history import STARTED
from django_reactor.statuses import ElementStatus
from django_reactor.storage.db import tables
from django_reactor.storage.interrupts import expectations
from django_reactor.storage.maps import maps
from django_reactor.storage.maps.results import MapResults
from django_reactor.storage.queueing import announcements

if TYPE_CHECKING:
    from django_reactor.models import Map


class MapNode(ElementsNode[MapDefinition], kinds=("map",)):
    def run(self, scope: Scope) -> Answer:
        step = self.step
        if scope.history(step.name).opening:
            map_ = self.stored(scope)
        elif step.fan_out and (wait := scope.executor.runtime.hand_over()):
            return wait
        else:
            map_ = self._fix_source(scope)
            if map_.fan_out and map_.size and not scope.executor.overdue():
                return FanOut(scope, step, map_).busy
        answer = FanOut(scope, step, map_).run() if map_.fan_out else self._run_here(scope, map_)
        if isinstance(answer, Failed):
            return scope.fail(scope.new_record(step), answer.failure)
        if answer is not DONE:
            return answer
        # Whoever gets the results reads them from the database.
        scope.journal.flush()
        scope.journal.noted.add([map_.id])
        results: MapResults = MapResults(map_.id)
        if not (collect := step.collect):
            return scope.complete(step, codec.encode(results))
        return scope.complete(
            step, scope.executor.host(lambda: codec.encode(collect(results), "result"))
        )

    def roll_back(self, scope: Scope) -> Answer:
        scope.journal.flush()
        map_ = self.stored(scope)
        if not map_.fan_out:
            return self.roll_back_inline(scope, map_)
        if wait := FanOut(scope, self.step, map_).roll_back():
            return wait
        if not scope.executor.runtime.parks:
            return self.roll_back_in_turn(scope, map_)
        return UNCLEAN if maps.has_outstanding(map_) else DONE

    def _run_here(self, scope: Scope, map_: "Map") -> Answer:
        elements, journal = self.elements(scope, map_), scope.journal
        for element, following in with_next(maps.unfinished(map_)):
            if element.status == ElementStatus.PENDING:
                journal.change_element(element.id, status=ElementStatus.RUNNING.value)
            inner = elements.scope(element)
            answer = elements.run(element, inner, following)
            # With fail_fast the failed element is the newest, so the map's rollback begins with it.
            if isinstance(answer, Failed) and not self.step.fail_fast:
                answer = elements.roll_back(element, inner)
            if isinstance(answer, Wait):
                journal.defer(partial(maps.change, map_, cursor=element.index))
            if answer is not DONE and answer is not UNCLEAN:
                return answer
        return DONE

    def _fix_source(self, scope: Scope) -> "Map":
        step, run_id = self.step, scope.journal.run_id
        # Reading a source can be slow, and must not keep the last step's outcome uncommitted.
        scope.executor.checkpoint()
        shared = self.shared_inputs(scope)
        sealed = step.item in step.child.plan.inputs.secret_bearing
        record = scope.new_record(step)
        record.arguments = large.marked(shared)
        with maps.spool() as spooled, maps.spool() as foreseen:
            map_ = tables.Map(
                id=maps.map_id(run_id, record.path),
                execution_id=run_id,
                parent_element_id=scope.element_id,
                path=record.path,
                size=scope.executor.host(
                    lambda: maps.drain_source(
                        step.over.evaluate(scope.read), step.name, spooled, sealed
                    )
                ),
                fan_out=step.fan_out,
                fail_fast=step.fail_fast,
            )
            if foresight.askers(step.child.plan):
                expected = foresight.of_elements(step, record.path, shared, maps.items_in(spooled))
                scope.executor.host(
                    lambda: foreseen.writelines(codec.dumps(x) + "\n" for x in expected)
                )

            scope.history(step.name).arguments = shared
            fan_out = FanOut(scope, step, map_) if step.fan_out and map_.size else None

            def create() -> None:
                maps.create(map_, spooled, scope.journal.noted)
                expectations.write(run_id, starmap(expectations.Expected, maps.items_in(foreseen)))
                scope.write(record, STARTED)
                if fan_out and not fan_out.late:
                    fan_out.begin()

            with announcements.handing_on():
                scope.journal.transact(create)
        scope.note(record)
        return map_
