"""`interrupt`: pauses until a payload arrives or its time runs out."""

from functools import partial

from django_reactor import codec, events
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.engine.correlation import expecting, foresight
from django_reactor.engine.moments import earliest
from django_reactor.engine.node import Advancing, Node
from django_reactor.engine.scope import Scope
from django_reactor.state.answers import DONE, Answer, Wait, all_of
from django_reactor.state.history import DEFAULTED, STARTED
from django_reactor.state.record import Record
from django_reactor.statuses import Status, StepStatus
from django_reactor.storage.interrupts import interrupts
from django_reactor.storage.interrupts.expectations import Expected
from django_reactor.storage.queueing import requests


class InterruptNode(Node[InterruptDefinition], kinds=("interrupt",)):
    def run(self, scope: Scope) -> Answer:
        journal = scope.journal
        record = scope.history(self.step.name).last()
        if record is None or record.status != STARTED:
            record = self._begin(scope)
        deadline = scope.executor.deadline
        is_bounded = deadline is not None and deadline == earliest(deadline, record.wake_at)
        if is_bounded and (late := scope.executor.overdue()) and self._give_up(scope):
            return late
        if record.wake_at is not None and scope.executor.runtime.now() >= record.wake_at:
            # Closing is a no-op if a resume came first, so exactly one of the two wins.
            journal.transact(partial(interrupts.close, journal.run_id, record.path))
        state, payload, expires_at = interrupts.standing(journal.run_id, record.path)
        if state == interrupts.RESUMED:
            return scope.complete(self.step, codec.loads(payload), attempt=1)
        if state == interrupts.CLOSED and self.step.has_default:
            default = scope.executor.host(partial(codec.encode, self.step.default, "default"))
            return scope.complete(self.step, default, attempt=1, arguments=DEFAULTED)
        if state == interrupts.CLOSED:
            if scope.past_pivot and self.step.correlation_id:
                expecting.expect(scope, [self.step])  # It asks again once it is recovered.
            raise events.foreseen(TimeoutError(f"Nobody resumed {record.path} before its timeout."))
        bound = earliest(record.wake_at, deadline)
        if expires_at is not None and (bound is None or bound > expires_at):
            # The deadline that it began under has blocked the run, and is gone.
            journal.defer(partial(interrupts.extend, journal.run_id, record.path, bound))
        return Wait(f"a resume of {record.path}", Status.PAUSED, until=record.wake_at)

    def may_end_late(self, scope: Scope) -> bool:
        """Its payload, or its timeout, may have come first."""
        last = scope.history(self.step.name).last()
        return last is not None and last.status == STARTED

    def compensate(self, scope: Scope) -> Answer:
        path = scope.prefix + self.step.name
        scope.journal.defer(partial(interrupts.close, scope.journal.run_id, path))
        return DONE

    def join(self, route: list[Advancing]) -> None:
        group = route[-1] if route else None
        if not isinstance(group, PendingTogether) or not group.admits(self):
            route.append(group := PendingTogether())
        group.members.append(self)

    def _give_up(self, scope: Scope) -> bool:
        """At a deadline, unless a resume came first. If the run is recovered, it begins anew."""
        record = scope.new_record(self.step)

        def close() -> bool:
            if was_pending := interrupts.close(scope.journal.run_id, record.path):
                scope.write(record, StepStatus.INTERRUPTED)
            return was_pending

        if not scope.journal.transact(close):
            return False
        scope.note(record)
        if scope.past_pivot and self.step.correlation_id:
            expecting.expect(scope, [self.step])
        return True

    def _begin(self, scope: Scope) -> Record:
        step, source = self.step, self.step.correlation_id
        correlation_id = None
        if source:
            correlation_id = scope.executor.host(
                partial(foresight.correlation_id, source, scope.read)
            )
        record = scope.new_record(step)
        record.wake_at = (
            None if step.timeout is None else scope.executor.runtime.now() + step.timeout
        )

        def begin() -> None:
            if step.early:
                requests.lock(scope.journal.run_id)  # A payload comes before this, or after it.
            interrupts.begin(
                scope.journal.run_id,
                record.path,
                correlation_id,
                element_id=scope.element_id,
                reactor=scope.plan.name,
                inputs=codec.dumps(scope.inputs) if step.api_permissions is not None else "",
                expires_at=earliest(record.wake_at, scope.executor.deadline),
            )
            scope.write(record, STARTED)
            if source:
                scope.journal.expect([Expected(record.path, scope.plan.name)])

        scope.journal.mark("has_side_rows")
        scope.journal.transact(begin)
        scope.note(record)
        return record


class PendingTogether:
    """Neighbouring interrupts that do not depend on each other."""

    def __init__(self) -> None:
        self.members: list[InterruptNode] = []

    def admits(self, node: InterruptNode) -> bool:
        return not any(member.step.name in node.step.needs for member in self.members)

    def advance(self, scope: Scope) -> Answer:
        waits = []
        for member in self.members:
            answer = member.advance(scope)
            if isinstance(answer, Wait) and answer.status != Status.BLOCKED:
                waits.append(answer)
            elif answer is not DONE:
                return answer
        return all_of(waits) if waits else DONE
