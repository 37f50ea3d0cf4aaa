"""Reactors as plain values, which Hypothesis can draw, shrink and print.

Every reactor has one input, `item`, that says which map element it is in: `/s1:2*/s1_0:0` is
element 0 of the inline map `s1_0`, within element 2 of the fan-out `s1`. A step's name and its item
make a label that is unique in the whole case.
"""

from dataclasses import dataclass

from hypothesis import strategies as st


@dataclass(frozen=True)
class Step:
    #: ok, skip, fail, halt, flaky (fails once), unready (its source raises), or snooze (twice).
    #: See `pick`.
    does: str = "ok"
    #: ok, missing, flaky, or broken until the last undo.
    hooks: str = "ok"
    attempts: int = 1
    atomic: bool = False
    limited: bool = False
    period: bool = False
    pivot: bool = False


@dataclass(frozen=True)
class Plan:
    steps: tuple
    limited: bool = False
    period: bool = False
    hands_over: bool = False


@dataclass(frozen=True)
class Compose:
    child: Plan
    pivot: bool = False


@dataclass(frozen=True)
class Switch:
    cases: tuple
    pivot: bool = False


@dataclass(frozen=True)
class Map:
    child: Plan
    size: int = 2
    fail_fast: bool = True
    fan_out: bool = False
    concurrency: int | None = None
    collect_fails: bool = False
    pivot: bool = False


@dataclass(frozen=True)
class Repeat:
    child: Plan
    size: int = 2
    every: int | None = None
    pivot: bool = False
    fail_fast, fan_out, collect_fails = True, False, False


@dataclass(frozen=True)
class Overdue:
    """A sleep that outlasts a deadline."""

    #: Whose that is: the sleep's, that of a compose around it, or the child's `Meta`.
    of: str = "sleep"
    pivot: bool = False


@dataclass(frozen=True)
class Async:
    unit: Step | Plan
    read: bool = False
    pivot: bool = False


@dataclass(frozen=True)
class Interrupt:
    #: resume or expire.
    does: str = "resume"
    pivot: bool = False


@dataclass(frozen=True)
class Sleep:
    seconds: int = 60
    pivot: bool = False


@dataclass(frozen=True)
class Case:
    plan: Plan
    #: Decides the order of jobs, and where one overtakes another.
    seed: int = 0
    background: bool = False
    #: What `limited` means: lock, semaphore or ordered.
    limit: str = "lock"
    #: What a person does about a blocked or aborted run: recover or undo.
    remedy: str = "recover"
    on_abort: str = "manual"
    #: An undo or a halt, and how many pauses into the run it comes.
    request: tuple[str, int] | None = None
    #: Picks a step that is undone alone, if the run completes, before all of it is.
    part: int | None = None


def plan(*steps, **options):
    return Plan(steps, **options)


def variant(item):
    """0, 1 or 2, so that the elements of one map behave differently."""
    return sum(int(part.rpartition(":")[2].rstrip("*")) for part in item.split("/")[1:]) % 3


def pick(does, item):
    """`does="ok fail"` fails in element 1 and succeeds in elements 0 and 2."""
    choices = does.split()
    return choices[variant(item) % len(choices)]


def items_of(name, shape, item):
    return [f"{item}/{name}:{index}{'*' * shape.fan_out}" for index in range(shape.size)]


def is_within(label, name):
    return label.startswith((f"{name}@", f"{name}_"))


def strand(label):
    """The fan-out element that a label is in. Within one, things happen in a fixed order."""
    item = label.partition("@")[2]
    return item[: item.rfind("*") + 1]


def _mostly(usual, *others, odds=4):
    return st.sampled_from([usual] * odds * len(others) + list(others))


def _per_element(behaviours):
    return st.lists(behaviours, min_size=1, max_size=3).map(" ".join)


_sometimes, _rarely = _mostly(False, True, odds=3), _mostly(False, True, odds=9)
_steps = st.builds(
    Step,
    does=_per_element(
        _mostly("ok", "fail", "fail", "skip", "flaky", "halt", "unready", "snooze", odds=3)
    ),
    hooks=_mostly("ok", "missing", "flaky", "broken", odds=2),
    attempts=st.integers(1, 2),
    atomic=_sometimes,
    limited=_sometimes,
    period=_rarely,
    pivot=_rarely,
)


def plans(depth):
    waits = (
        st.builds(Interrupt, _per_element(_mostly("resume", "expire")), _rarely)
        | st.builds(Sleep, st.sampled_from([60, 0]), _rarely)
        | st.builds(Overdue, st.sampled_from(["sleep", "compose", "meta"]), _rarely)
        | st.builds(Async, _steps, st.booleans(), _rarely)
    )
    kinds = [_steps, _steps, _steps, waits, waits] if depth == 0 else [_steps, _steps, waits]
    if depth:
        child = plans(depth - 1)
        sizes, widths = st.sampled_from([2, 3, 1, 0, 2, 3]), st.sampled_from([None, 1, 2])
        common = {"collect_fails": _rarely, "pivot": _rarely, "fail_fast": st.booleans()}
        kinds += [
            st.builds(Map, child, sizes, fan_out=st.just(True), concurrency=widths, **common),
            st.builds(Map, child, sizes, **common)
            | st.builds(Repeat, child, st.integers(1, 3), st.sampled_from([None, 60]), _rarely)
            | st.builds(Compose, child, _rarely)
            | st.builds(Switch, st.lists(child, min_size=1, max_size=2).map(tuple), _rarely)
            | st.builds(Async, child, st.booleans(), _rarely),
        ]
    step = st.sampled_from(kinds).flatmap(lambda kind: kind)
    steps = st.lists(step, min_size=1, max_size=3 if depth else 4).map(tuple)
    return st.builds(Plan, steps, limited=_sometimes, period=_rarely, hands_over=_rarely)


def cases(depth=2, *, requests=False):
    request = st.tuples(st.sampled_from(["undo", "halt"]), st.integers(1, 120))
    return st.builds(
        Case,
        plans(depth),
        seed=st.integers(0, 999),
        background=st.booleans(),
        limit=st.sampled_from(["lock", "semaphore", "ordered"]),
        remedy=st.sampled_from(["recover", "undo"]),
        on_abort=_mostly("manual", "undo", "resume", odds=2),
        part=st.none() | st.integers(0, 3),
        request=request if requests else st.none(),
    )
