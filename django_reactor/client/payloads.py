"""`resume` and `deliver`: hand a payload to an interrupt."""

import time
from asyncio import CancelledError
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor import codec
from django_reactor.client import operations
from django_reactor.codec.failures import readable
from django_reactor.definition import paths
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.definition.inputs.validation import RequestUser
from django_reactor.definition.outcomes import Failure
from django_reactor.definition.plan import TAKES_EARLY, Plan
from django_reactor.engine import deploys, run_rows
from django_reactor.engine.bodies import runner
from django_reactor.engine.correlation import early, expecting
from django_reactor.engine.moments import earliest
from django_reactor.errors import (
    AlreadyResumed,
    InputError,
    InvalidState,
    RunNotFound,
    UnstorableValue,
    suggest,
)
from django_reactor.state import rules
from django_reactor.state.rules import Objection
from django_reactor.statuses import Status
from django_reactor.storage.db import clock, database
from django_reactor.storage.interrupts import expectations, interrupts
from django_reactor.storage.journal import references
from django_reactor.storage.queueing import requests
from django_reactor.storage.runs import queries
from django_reactor.surroundings import Surroundings

if TYPE_CHECKING:
    from django_reactor.models import Execution, Interrupt


def resume(
    run_id: UUID,
    path: str,
    payload: object,
    *,
    background: bool,
    user: object = None,
    expected: "Interrupt | None" = None,
) -> Failure | None:
    """If `user` is given, it is every `RequestUser` field of the payload.

    `expected` is the interrupt that a delivery found, if the run had not reached it.
    """
    run = operations.get(run_id)
    background = background or run_rows.plan_of(run).meta.background
    if not background:
        database.refuse_transaction("resume()", operations.WAY_OUT)
    plan, step = definition_of(run, pending(run, path, expected))
    stored = _validated(run, step, payload, user)

    def ask(run: "Execution") -> bool:
        interrupt = pending(run, path, expected)
        if definition_of(run, interrupt)[1].payload.annotation != step.payload.annotation:
            raise InvalidState(f"Run {run.id} has just taken another way to {path}. Try again.")
        if any(map_.stopped for map_ in requests.wake_elements(interrupt.element_id)):
            raise InvalidState(f"The map around {path} has stopped, so it cannot be resumed.")
        is_early = interrupt._state.adding
        (interrupts.keep if is_early else interrupts.fill)(interrupt, stored)
        gone = references.keep(run.id, references.found_in(stored))
        references.refuse_gone(gone, stored, "payload")
        # A child that may not have begun tells of its ids as it passes the interrupt.
        if expecting.is_read_for_an_id(path, [plan]) and not (is_early and "." in path):
            expecting.tell(run, path, codec.loads(stored))
        if is_early:
            has_mark = TAKES_EARLY in run.outline.split()
            outline = run.outline if has_mark else f"{run.outline} {TAKES_EARLY}"
            requests.change(run, has_side_rows=True, outline=outline)
            return False
        if run.status == Status.PAUSED and not run.token:
            requests.change(run, status=Status.QUEUED.value, waiting_for="")
            return True
        # An aborted or blocked run keeps the payload until it is recovered.
        requests.wake(run.id, None)
        return False

    return operations.operate("resume()", run_id, ask, background=background)


def has_had(run: "Execution", path: str, payload: object, user: object) -> bool:
    """Whether this very payload is the one that the interrupt was resumed with."""
    interrupt = reached(run.id, path)
    if not (interrupt and interrupt.payload):
        return False
    try:
        stored = _validated(run, definition_of(run, interrupt)[1], payload, user)
    except InputError:
        return False
    return codec.same(codec.loads(stored), codec.loads(interrupt.payload))


def _validated(run: "Execution", step: InterruptDefinition, payload: object, user: object) -> str:
    try:
        with RequestUser.being(user) if user else nullcontext():
            return Surroundings(run.surroundings).call(
                lambda: codec.dumps(codec.encode(step.payload.validate(payload), "payload"))
            )
    except UnstorableValue as error:
        raise InputError({"payload": [str(error)]}, "payload") from None


def deliver(
    correlation_id: object, payload: object, *, background: bool, wait: float
) -> tuple[UUID, Failure | None]:
    """The run that took the payload, and the failure that it then met."""
    deadline = time.monotonic() + wait
    refused: list[UUID] = []
    while True:
        interrupt = _find(correlation_id, deadline - time.monotonic(), refused)
        run_id, expected = interrupt.execution_id, interrupt if interrupt._state.adding else None
        try:
            raised = resume(
                run_id, interrupt.path, payload, background=background, expected=expected
            )
        except InvalidState:
            if not _is_open(interrupt, refused):
                raise
            # It was overdue, or another payload came first. This one may be for the next run.
            refused.append(interrupt.id)
        else:
            return run_id, raised


def _find(correlation_id: object, wait: float, refused: Sequence[UUID] = ()) -> "Interrupt":
    """The interrupt that a delivery is for. One that is over counts only if no run will ask."""
    deadline, pause = time.monotonic() + wait, 0.01
    while True:
        interrupt = interrupts.correlated(correlation_id)
        remaining = deadline - time.monotonic()
        if interrupt and _is_open(interrupt, refused):
            return interrupt
        asker = expectations.next_asker(correlation_id)
        if asker and not asker.answered:
            run = requests.row(asker.run_id).first()
            taker = run and _ahead(run, asker.path, str(correlation_id), asker.reactors)
            if taker and _is_open(taker, refused):
                return taker
        if remaining <= 0:
            return _last_word(correlation_id, asker)
        if (cancelled := runner.cancellation.get()) and cancelled.is_set():
            raise CancelledError
        time.sleep(min(pause, remaining))
        pause = min(pause * 2, 0.2)


def _last_word(correlation_id: object, asker: expectations.Asker | None) -> "Interrupt":
    name = f"the correlation id {readable(correlation_id)[:200]!r}"
    if asker and not asker.answered:
        raise RunNotFound(f"No run waits for {name} yet, but one is going to. Try again.")
    # Read again, since the run that was expected may have paused just now.
    interrupt = interrupts.correlated(correlation_id)
    if asker and not (interrupt and interrupt.state == interrupts.PENDING):
        interrupt = reached(asker.run_id, asker.path)
    if interrupt is None:
        raise RunNotFound(f"No run waits for {name}.")
    if interrupt.state == interrupts.RESUMED and _may_come_round_again(interrupt):
        raise RunNotFound(f"No run waits for {name} now, but a repeat's next round may. Try again.")
    return interrupt


def _may_come_round_again(interrupt: "Interrupt") -> bool:
    around = [path for path, _ in paths.maps_around(interrupt.path)]
    run = requests.row(interrupt.execution_id).first() if around else None
    if not run or run.ending or run.finished_at or not (plan := deploys.plan_if_any(run)):
        return False
    repeats = {x for x in around for _, step in plan.steps_at(x) if step.kind == "repeat"}
    return bool(repeats and repeats.difference(queries.succeeded_paths(run.id)))


def _is_open(interrupt: "Interrupt", refused: Sequence[UUID]) -> bool:
    return interrupt.state == interrupts.PENDING and interrupt.id not in refused


def _ahead(
    run: "Execution", path: str, correlation_id: str | None = None, among: Collection[str] = ()
) -> "Interrupt | None":
    """Unsaved: one that the run has yet to reach, and that takes its payload early."""
    plan = deploys.plan_if_any(run)
    if not plan or run.setup or not (found := early.taker(run, plan, path, among)):
        return None
    # For HTTP's object check. A child's inputs are not known yet.
    inputs = run.inputs if found[1].api_permissions is not None and "." not in path else ""
    return interrupts.unsaved(run.id, path, correlation_id, reactor=found[0].name, inputs=inputs)


def addressed(run: "Execution", path: str) -> "Interrupt | None":
    """The interrupt that a resume of `path` is for, reached or not."""
    # Read again, since the run may have gone past it meanwhile.
    return reached(run.id, path) or _ahead(run, path) or reached(run.id, path)


def reached(run_id: UUID, path: str) -> "Interrupt | None":
    """The interrupt at `path`, whatever has become of it."""
    return interrupts.at(run_id, path).first()


def pending(run: "Execution", path: str, expected: "Interrupt | None" = None) -> "Interrupt":
    """The interrupt at `path`, if it can be resumed now. It is unsaved if that would be early."""
    if expected is None:
        interrupt = addressed(run, path)
    elif interrupt := reached(run.id, path):
        if interrupt.correlation_digest not in (None, expected.correlation_digest):
            interrupt = None  # It has asked for another id after all.
    elif _ahead(run, path, among=[expected.reactor]):
        interrupt = expected
    deadline = None if run.status in rules.STUCK else run.deadline_at
    expires_at = earliest(interrupt.expires_at, deadline) if interrupt else None
    overdue = expires_at is not None and expires_at <= clock.now()
    objection = rules.why_not_resumed(run, interrupt, overdue=overdue)
    if objection is Objection.NOT_REACHED:
        hint = suggest(str(path), interrupts.pending_paths(run.id, most=1000))
        raise InvalidState(objection.message(run, "resumed", readable(path)[:200]) + hint)
    if objection:
        error = AlreadyResumed if objection is Objection.RESUMED else InvalidState
        raise error(objection.message(run, "resumed", path))
    assert interrupt is not None
    return interrupt


def definition_of(run: "Execution", interrupt: "Interrupt") -> tuple[Plan, InterruptDefinition]:
    plan = run_rows.plan_of(run)
    for found in early.declared(plan, interrupt.path, {}) if plan.takes_early else ():
        if found[0].name == interrupt.reactor:
            return found
    return plan.locate(interrupt.path, InterruptDefinition, interrupt.reactor)
