"""Works out which step spoilt a trial, and says so."""

import inspect
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os.path import relpath

from django_reactor.definition import paths
from django_reactor.definition.constructs.step import Callee
from django_reactor.state.history import COMPENSATE, COMPLETED, FAILED, RUN, SKIPPED, UNDO
from django_reactor.statuses import FINISHED
from django_reactor.testing import snapshots
from django_reactor.testing.traces import state_of
from django_reactor.testing.trials import Fault, Footprint, Trial

_MAX_CHANGES = 8
_MAX_TRACE = 24


@dataclass(frozen=True, slots=True)
class Finding:
    trial: Trial
    #: The step to blame, if there is one.
    path: str
    verdict: str
    advice: str
    code: Callee | None = None

    @property
    def identity(self) -> tuple[str, str]:
        """The same for one mistake, whichever trial or map element shows it."""
        return paths.without_indexes(self.path), self.verdict


def findings_of(trial: Trial) -> Iterator[Finding]:
    broken = list(_broken_hooks(trial))
    yield from broken
    if trial.kept:
        return
    if trial.run.status not in FINISHED:
        yield Finding(trial, "", "the rollback does not finish", state_of(trial.run))
    elif trial.after != trial.before:
        if (culprit := _culprit(trial)) is None:
            advice = (
                "No single step accounts for it. Look for a changed order of rows, or for a "
                "source, a signal receiver or another run that writes."
            )
            yield Finding(trial, "", "the snapshot is not as it was", advice)
        elif all(finding.path != culprit.path for finding in broken):
            yield _blame(trial, culprit)


def report(reactor: str, findings: Sequence[Finding], trials: int) -> str:
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.identity, []).append(finding)
    spoilt = len({id(finding.trial) for finding in findings})
    heading = f"{reactor} did not roll back cleanly in {spoilt} of {trials} trials."
    sections = [_section(number, same) for number, same in enumerate(alike.values(), 1)]
    return "\n\n".join([heading, *sections])


def _broken_hooks(trial: Trial) -> Iterator[Finding]:
    for footprint in trial.footprints.values():
        for action, failure in footprint.failures.items():
            if action != RUN and failure and footprint.statuses[action] == FAILED:
                advice = f"{failure.exception_class}: {failure.reason}"
                hook = footprint.step.hooks[action]
                yield Finding(trial, footprint.path, f"its {action} fails", advice, hook)


def _culprit(trial: Trial) -> Footprint | None:
    """The newest step that did not take back its share of what is left.

    Hooks that ran after its own met a state that it had spoilt, so this trial cannot judge them.
    """
    left = snapshots.difference(trial.before, trial.after)
    newest_first = reversed(trial.footprints.values())
    return next((f for f in newest_first if any(f.net.get(place) for place in left)), None)


def _blame(trial: Trial, culprit: Footprint) -> Finding:
    step, status = culprit.step, culprit.statuses[RUN]
    action = UNDO if status == COMPLETED else COMPENSATE
    ran = action in culprit.statuses
    if ran:
        verdict, advice = f"its {action} is wrong", "It did not put back what the step changed."
        if culprit.path == trial.struck and trial.fault is Fault.BEFORE:
            advice = "It may follow a body that did nothing, and must then change nothing."
    elif status == SKIPPED:
        verdict = "it returns Skipped after making a change"
        advice = "A skipped step is never undone. Return a plain value whenever it did something."
    elif status == COMPLETED and culprit.run_id != trial.run.id:
        verdict = "it is async, so the rollback leaves it alone"
        advice = (
            "Make it a step() or a compose() of the run, or leave its work out of the snapshot."
        )
    else:
        verdict, advice = f"its {action} is missing", _how_to_add(action, culprit)
    code = step.hooks[action] if ran else step.body
    return Finding(trial, culprit.path, verdict, advice, code)


def _how_to_add(action: str, culprit: Footprint) -> str:
    step = culprit.step
    hook = (
        f"{step.step_class.__name__}.{action}()"
        if step.step_class
        else f"@{step.attribute}.{action}"
    )
    if action == UNDO and step.pivot:
        return (
            f"A pivot protects only its own reactor, so a parent still rolls it back. Add {hook}, "
            "or make the parent's compose, switch or map a pivot too."
        )
    if action == UNDO:
        return f"Add {hook}, or give the step pivot=True if its work cannot be taken back."
    if step.atomic:
        return f"atomic=True rolls back only the database. Add {hook} for the rest."
    return (
        f"A step that does not complete is compensated, not undone. Add {hook}, or give the step "
        "atomic=True if it writes only to the database."
    )


def _section(number: int, same: Sequence[Finding]) -> str:
    finding, trial = same[0], same[0].trial
    others = len({id(other.trial) for other in same}) - 1
    also = f" (and in {others} more trial{'s' * (others > 1)})" if others else ""
    rows = {
        "When": [f"{trial}{also}"],
        "Left": _abridged(snapshots.changes(trial.before, trial.after)) or ["nothing"],
        "Trace": _wrapped(" ".join(_ends_of(trial.trace))),
        "Code": [_location(finding.code)] if finding.code else [],
        "Why" if finding.verdict.endswith(("fails", "finish")) else "Fix": _wrapped(finding.advice),
    }
    lines = [f"{number}. {finding.path}{finding.path and ': '}{finding.verdict}"]
    for label, texts in rows.items():
        lines += [f"   {'' if n else label:<7}{text}" for n, text in enumerate(texts)]
    return "\n".join(lines)


def _abridged(changes: Iterator[str]) -> list[str]:
    shown = list(islice(changes, _MAX_CHANGES))
    more = sum(1 for _ in changes)
    return [*shown, f"and {more} more"] if more else shown


def _ends_of(trace: list[str]) -> list[str]:
    half = _MAX_TRACE // 2
    return trace if len(trace) <= _MAX_TRACE else [*trace[:half], "...", *trace[-half:]]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)


def _location(callee: Callee) -> str:
    code = getattr(inspect.unwrap(callee.function.call), "__code__", None)
    place = f", {relpath(code.co_filename)}:{code.co_firstlineno}" if code else ""
    return f"{callee.function.name}(){place}"
