"""`assert_rolls_back`: fails a reactor at every step, and checks that it cleans up each time."""

import logging
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from django_reactor.client.reactor import Reactor
from django_reactor.engine.nodes.step.attempts import retrying_at_once
from django_reactor.engine.parallel.crews import taking_turns
from django_reactor.testing import findings
from django_reactor.testing.draining import drain, without_redis
from django_reactor.testing.trials import Everywhere, Fault, Trial

__unittest = __tracebackhide__ = True


def assert_rolls_back(
    make_reactor: Callable[[], Reactor[Any]],
    snapshot: Callable[[], object],
    *,
    payloads: Mapping[str, object] | None = None,
) -> None:
    """Assert that `snapshot()` is as before, wherever and however a run of the reactor fails.

    Each step that a run reaches fails before its work, fails after it, and is cut off by a crash,
    each time in a new run from `make_reactor()`. Last, a run that succeeded is undone. `payloads`
    has the payload for each interrupt, by its path.
    """

    def perform(fault: Fault, targets: Container[str]) -> Trial:
        reactor = _made_by(make_reactor)
        _require_steady(snapshot)
        return Trial(
            reactor, lambda: deepcopy(snapshot()), payloads or {}, fault, targets
        ).perform()

    with without_redis(), _hurried_and_quiet():
        # Other runs must not change the snapshot in the middle of a trial.
        drain()
        trials = list(_trials(perform))
    if complaint := _complaint(trials):
        raise AssertionError(complaint)


def _trials(perform: Callable[[Fault, Container[str]], Trial]) -> Iterator[Trial]:
    """Each run finds the next step, so that only the last goes past a pivot, or to the end."""
    tried: set[str] = set()
    while True:
        yield (first := perform(Fault.BEFORE, Everywhere(but=tried)))
        if first.struck is None:
            return
        tried.add(first.struck)
        at_interrupt = [Fault.DEFAULT] * first.met_a_default
        for fault in at_interrupt if first.fault is Fault.CANCEL else (Fault.AFTER, Fault.CRASH):
            yield (trial := perform(fault, {first.struck}))
            if trial.struck is None:
                trial.derailed = f"It never reached {first.struck} again. {trial.derailed or ''}"
                return


def _complaint(trials: list[Trial]) -> str:
    last = trials[-1]
    name = last.run.reactor
    found = [finding for trial in trials for finding in findings.findings_of(trial)]
    parts = [findings.report(name, found, len(trials))] if found else []
    if last.derailed:
        cause = (
            "What the trials above left behind may be the cause."
            if found
            else "make_reactor() must give a reactor that succeeds, each time that it is called."
        )
        parts.append(
            f"The check of {name} stopped early, at a run that went wrong by itself. "
            f"{last.derailed.strip()}\n{cause}"
        )
    elif not found and not any(trial.saw_a_change for trial in trials):
        parts.append(
            f"No step of {name} changed snapshot(), so this proves nothing. Have it return what "
            "the steps write, as plain values: model instances are equal if their keys are."
        )
    return "\n\n".join(parts)


def _made_by(make_reactor: Callable[[], Reactor[Any]]) -> Reactor[Any]:
    reactor = make_reactor() if callable(make_reactor) else None
    if not isinstance(reactor, Reactor):
        raise TypeError(
            "make_reactor must be a function that returns a reactor which has not been run, as in "
            "lambda: Checkout(order=order)."
        )
    return reactor


def _require_steady(snapshot: Callable[[], object]) -> None:
    if not callable(snapshot) or deepcopy(snapshot()) != deepcopy(snapshot()):
        raise TypeError(
            "snapshot must be a function whose results are equal while nothing changes. Return "
            "plain values; for a QuerySet, list(rows.order_by('pk').values())."
        )


@contextmanager
def _hurried_and_quiet() -> Iterator[None]:
    """Retries come at once, each change has one cause, and planted faults are not logged."""
    logger = logging.getLogger("django_reactor")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with retrying_at_once(), taking_turns():
            yield
    finally:
        logger.disabled = was_disabled
