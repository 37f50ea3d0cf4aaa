"""Watches over the lanes of a fan-out map. Lanes wake it when they end, fail or set a timer."""

from typing import TYPE_CHECKING

from django_reactor import codec
from django_reactor.codec import failures
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.engine import queueing
from django_reactor.engine.moments import earliest
from django_reactor.engine.scope import Scope, blocked_by
from django_reactor.state.answers import DONE, LANES_STOPPING, Answer, Failed, Halted, Wait
from django_reactor.state.setup import LaneSetup
from django_reactor.statuses import Request, Status
from django_reactor.storage.db import tables
from django_reactor.storage.limits import grants, holds
from django_reactor.storage.maps import failed_maps, lanes, maps
from django_reactor.storage.queueing import requests

if TYPE_CHECKING:
    from django_reactor.models import Execution, Map


class FanOut:
    def __init__(self, scope: Scope, step: MapDefinition, map_: "Map") -> None:
        self.scope, self.step, self.map = scope, step, map_
        self.run_id = scope.journal.run_id
        self.busy = Wait(f"the elements of {map_.path}")
        self.late = scope.executor.overdue()
        scope.journal.mark("has_side_rows")
        if step.child.plan.all_limits:
            scope.journal.mark("has_holds")

    def begin(self) -> None:
        """In the transaction that makes the map."""
        lanes.top_up(self.map, self.step.concurrency, self._lane_template(), [])

    def run(self) -> Answer:
        if wait := self.scope.executor.runtime.hand_over():
            return wait
        self.scope.journal.flush()
        return (
            DONE if lanes.have_finished(self.map) else self.scope.journal.transact(self._supervise)
        )

    def roll_back(self) -> Wait | None:
        """None once lanes have done it, or once a caller may roll the elements back itself."""
        return self.scope.journal.transact(self._supervise_rollback)

    def _supervise(self) -> Answer:
        map_ = self._locked_map()
        if map_.failure:
            return Failed(failures.loads(map_.failure))
        if map_.halted:
            # An element still running may yet fail, and a failure beats a halt.
            if lanes.stop(self._lanes() + lanes.nested_in(map_), Request.DRAIN):
                return self.busy
            failure = failed_maps.nested_failure(map_)
            return Failed(failures.loads(failure)) if failure else Halted(map_.halt_reason)
        if self.late:
            if not lanes.untaken(map_) and lanes.only_resumed_are_parked(map_):
                # Payloads that came in time may be all that was missing. Lanes start no body now.
                lanes.top_up(map_, self.step.concurrency, self._lane_template(), self._lanes())
                return LANES_STOPPING
            if lanes.stop(self._lanes() + lanes.nested_in(map_), Request.HALT):
                return LANES_STOPPING
            return self.late if lanes.untaken(map_) or lanes.survey(map_).parked else DONE
        return self._keep_lanes_going() or DONE

    def _supervise_rollback(self) -> Wait | None:
        map_, executor = self._locked_map(), self.scope.executor
        if map_.round != executor.execution.round or not executor.runtime.parks:
            # Elements in flight settle first, or one could succeed after the rollback passed it.
            if lanes.stop(self._lanes(), Request.DRAIN):
                return self.busy
            lanes.turn_back(map_, executor.execution.round)
        if executor.runtime.parks:
            return self._keep_lanes_going()
        # A caller takes the elements in turn, so none may keep a lock that another's undo needs.
        if executor.execution.has_holds:
            holds.release_mutexes_under(self.run_id, f"{map_.path}[")
        return None

    def _keep_lanes_going(self) -> Wait | None:
        lanes.top_up(self.map, self.step.concurrency, self._lane_template(), self._lanes())
        left = lanes.survey(self.map)
        until = None if left.due_in is None else self.scope.executor.runtime.now() + left.due_in
        if Status.BLOCKED in left.parked and not (Status.WAITING in left.parked and until):
            if lanes.nested_in(self.map):
                return self.busy  # Blocking gives up the locks that those lanes work under.
            # The others may be waiting for a limit that the blocked one keeps.
            return blocked_by(failures.loads(lanes.first_blocking_failure(self.map)))
        if left.lanes or Status.WAITING in left.parked:
            return Wait(self.busy.reason, until=until)
        if left.parked:
            return Wait(f"resumes of the elements of {self.map.path}", Status.PAUSED, until)
        return None

    def _lanes(self) -> "list[Execution]":
        return lanes.of_map(self.map)

    def _locked_map(self) -> "Map":
        requests.lock(self.run_id)
        self.map = maps.get(self.run_id, self.map.path)
        return self.map

    def _lane_template(self) -> "Execution":
        scope, execution = self.scope, self.scope.executor.execution
        # Elements run at the same time, so they borrow this run's locks one at a time.
        held = {
            key.hex: (loan or grants.stand_in(key, self.map.id)).hex
            for key, loan in scope.held.items()
        }
        executor = scope.executor
        setup = LaneSetup(scope.plan.name, held, scope.past_pivot, executor.surroundings.stored)
        setup.deadline = earliest(executor.deadline, executor.outer_deadline)
        return tables.Execution(
            reactor=execution.reactor,
            created_at=execution.created_at,
            trace_context=execution.trace_context,
            outline=self.step.child.plan.outline,
            parent_element_id=scope.element_id,
            inputs=codec.dumps(scope.history(self.step.name).arguments),
            setup=setup.dumps(),
            **queueing.inherited(execution, self.step.child.plan),
        )
