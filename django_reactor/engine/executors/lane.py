"""Executes one lane of a fan-out: takes elements in batches, forward or back."""

import time
from collections import deque
from functools import partial
from typing import TYPE_CHECKING
from uuid import UUID

from django.utils import timezone

from django_reactor import codec
from django_reactor.codec import failures
from django_reactor.definition import registry
from django_reactor.definition.constructs.map import MapDefinition
from django_reactor.engine import deploys
from django_reactor.engine.executors import pacing
from django_reactor.engine.executors.base import LeaseHolder
from django_reactor.engine.nodes.map.elements import Elements
from django_reactor.engine.runtime import Runtime
from django_reactor.state.answers import DONE, FOR_A_WORKER, Answer, Failed, Halted, Wait
from django_reactor.state.setup import LaneSetup
from django_reactor.statuses import ElementStatus, Request, Status
from django_reactor.storage.maps import lanes, maps
from django_reactor.storage.maps.maps import Element
from django_reactor.storage.queueing import claims, requests

if TYPE_CHECKING:
    from django_reactor.models import Execution

_STOPS = int(Request.HALT | Request.DRAIN)
_LETTING_GO = {"lane": None, "due_at": None, "parked": ""}


class LaneExecutor(LeaseHolder):
    def __init__(self, lane: "Execution", runtime: Runtime) -> None:
        self.run_id, self.setup = lane.run_id, LaneSetup.loads(lane.setup)
        super().__init__(lane, runtime, self.setup.surroundings)
        self.deadline = self.outer_deadline = self.setup.deadline
        self.batch: deque[Element] = deque()
        self._pace = pacing.Pace(lane.reactor, lane.parent_path, self.run_id)
        self._throttled_by: str | None = None
        self._set_a_timer = False
        #: Whether this batch is all that is left, as far as it knows.
        self._has_taken_the_last = False

    def walk(self) -> Answer:
        execution = self.execution
        if execution.requests & _STOPS:
            return DONE
        elements = self._elements()
        self.journal.set(status=Status.RUNNING.value)
        self.batch.clear()
        self._has_taken_the_last = False
        if self.setup.batch:
            self.journal.commit()
            self.map = maps.get(self.run_id, execution.parent_path)
            self.batch += maps.load(self.map, lanes.held_by(execution), lanes.order(self.map))
        began = time.monotonic()
        while self.batch or self._take_batch():
            if nap := self._work_through_batch(elements):
                return nap
            if execution.requests & _STOPS or self._has_taken_the_last:
                break
            if self._has_had_its_turn(time.monotonic() - began):
                return FOR_A_WORKER
        return DONE

    def settle(self, answer: Answer) -> bool:
        execution = self.execution
        if isinstance(answer, Wait) and answer.status != Status.BLOCKED:
            columns = {**self._parked(answer), "status": Status.QUEUED.value}
            columns["setup"] = self.setup.dumps()
            work = self._report_timers if self._set_a_timer else None
            return self.journal.release(
                columns, unless_asked=_STOPS & ~execution.requests, work=work
            )

        def end() -> None:
            run = requests.lock(self.run_id)
            if isinstance(answer, Wait):
                lanes.drop(execution, Request.BLOCK, reason=answer.reason)
            elif run:
                lanes.give_back(execution, self._untouched())
                requests.wake_locked(run, execution.parent_element_id)

        self.journal.flush()
        ended = {"status": Status.COMPLETED.value, "finished_at": timezone.now()}
        self.journal.release(ended, work=end)
        self.runtime.aside(partial(lanes.remove, execution))
        return True

    def _has_had_its_turn(self, seconds: float) -> bool:
        if seconds > self._pace.turn_seconds:
            return True
        return seconds > pacing.BATCH_SECONDS / 2 and claims.others_wait(self.execution)

    def _elements(self) -> Elements:
        execution, setup = self.execution, self.setup
        plan = registry.get_plan(execution.reactor)
        _, step = plan.locate(execution.parent_path, MapDefinition, setup.declared_by)
        self._concurrency = step.concurrency
        deploys.outline_to_go_on(execution.outline, step.child.plan)
        held: dict[UUID, UUID | None] = {UUID(key): UUID(loan) for key, loan in setup.held.items()}
        shared = codec.loads(execution.inputs)
        path, past_pivot = execution.parent_path, setup.past_pivot
        return Elements(self, step, path, shared, held, past_pivot, _LETTING_GO)

    def _take_batch(self) -> bool:
        def take() -> list[Element]:
            requests.lock(self.run_id)
            map_ = self.map = maps.get(self.run_id, self.execution.parent_path)
            if map_.round is None and (map_.stopped or (self.overdue() and lanes.untaken(map_))):
                return []
            own, all_lanes = self.execution, lanes.of_map(map_)
            at_work = sum(not lanes.is_unused(lane) for lane in all_lanes)
            count = self._pace.share(self.setup.size, lanes.untaken(map_), at_work)
            had_left, batch = lanes.untaken(map_), lanes.take(map_, own.id, count)
            # None is due again, or it would have taken those instead.
            self._has_taken_the_last = bool(had_left) and not lanes.untaken(map_)
            indexes = [element.index for element in batch]
            self.setup.batch = [min(indexes), max(indexes)] if batch else None
            self.journal.set(setup=self.setup.dumps())
            if batch and not self._has_taken_the_last:
                here = sum(lane.owner == own.owner for lane in all_lanes if lane.token)
                delay = self._pace.delay_of_another(here)
                lanes.top_up(map_, self._concurrency, own, all_lanes, delay)
            else:
                lanes.drop_unused(all_lanes)
            if batch:
                self._report_timers()
            return batch

        if self.journal.backlog:  # No outcome may wait for the run's row.
            self.journal.commit()
        taken = self.journal.transact(take)
        self._set_a_timer = False
        # Read once the run's row is free again, so that the other lanes need not wait for it.
        self.batch = deque(maps.with_records(self.map, taken))
        return bool(self.batch)

    def _work_through_batch(self, elements: Elements) -> Wait | None:
        began, done, nap = time.monotonic(), 0, None
        self.runtime.seconds_in_bodies = 0
        while self.batch and not nap and not self.execution.requests & _STOPS:
            nap = self._work_on(elements, self.batch.popleft())
            done += 1
            if time.monotonic() - began > 3 * self._pace.batch_seconds:
                break
        if self.batch:
            # These elements have turned out slow, so other lanes should have the rest.
            self.journal.commit()
            self.journal.transact(self._give_back)
            self.batch.clear()
            self._has_taken_the_last = False
        seconds = time.monotonic() - began
        self.setup.size = self._pace.next_size(done, seconds, self.runtime.seconds_in_bodies)
        return nap

    def _work_on(self, elements: Elements, element: Element) -> Wait | None:
        scope, forward = elements.scope(element), self.map.round is None
        self.between_elements = True
        act = elements.run if forward else elements.roll_back
        answer = act(element, scope, self.batch[0] if self.batch else None)
        if isinstance(answer, Halted):
            self._stop_map(halted=True, halt_reason=answer.reason)
        elif isinstance(answer, Failed):
            if elements.step.fail_fast:
                self._stop_map(failure=failures.dumps(answer.failure))
            answer = elements.roll_back(element, scope)
        throttled_by, self._throttled_by = self._throttled_by, None
        if not isinstance(answer, Wait):
            return None
        self._has_taken_the_last = False
        is_over = forward and answer.status == Status.WAITING and self.overdue()
        due_in = None if answer.until is None or is_over else answer.until - self.runtime.now()
        self._set_a_timer |= due_in is not None
        blocked_by = failures.dumps(answer.failure) if answer.failure else ""
        self.journal.defer(partial(lanes.park, element.id, answer.status, due_in, blocked_by))
        self._throttled_by = answer.throttle
        if answer.throttle and answer.throttle == throttled_by:
            # The rest would be refused too. It is back in time for the first in line.
            soon = self.runtime.now() + min(due_in or 1, 1)
            return Wait(answer.reason, until=min(answer.room_at or soon, soon))
        return None

    def _stop_map(self, **cause: object) -> None:
        def stop() -> None:
            requests.lock(self.run_id)
            lanes.stop_map(maps.get(self.run_id, self.execution.parent_path), **cause)

        self.journal.transact(stop)

    def _give_back(self) -> None:
        requests.lock(self.run_id)
        lanes.give_back(self.execution, self._untouched())

    def _untouched(self) -> list[int]:
        return [x.id for x in self.batch if x.status == ElementStatus.PENDING]

    def _report_timers(self) -> None:
        """The map's own step keeps the timer of parked elements, since lanes come and go."""
        if self._set_a_timer:
            requests.wake(self.run_id, self.execution.parent_element_id)
