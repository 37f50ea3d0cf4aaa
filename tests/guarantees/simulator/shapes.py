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
    #: For each step: None if it is not parallel, or else the places of those that it needs.
    parallel: tuple = ()
    #: After a deploy: what each step's name ends in, and whether its attribute is another.
    numbers: tuple = ()
    renamed: bool = False

    def number(self, place):
        return self.numbers[place] if self.numbers else place

    def needs(self, place):
        """None for a barrier, which a pivot and the step before a hand-over always are."""
        is_barrier = self.steps[place].pivot or (self.hands_over and place == 0)
        if is_barrier or place >= len(self.parallel) or self.parallel[place] is None:
            return None
        return [other for other in self.parallel[place] if other < place]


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
class Bounded:
    """A compose with a deadline, which passes if any time does while the child is unfinished."""

    child: Plan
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
    #: With one, it also has a key for fairness.
    priority: int = 0


@dataclass(frozen=True)
class Change:
    #: add, remove, reorder, rename, parallel (or no longer), limit, or reactor's limit.
    kind: str
    #: These pick one of the case's plans, and one of its steps.
    plan: int = 0
    place: int = 0


@dataclass(frozen=True)
class Deploy:
    changes: tuple
    #: How many pauses into the run it comes. Whoever is at work then keeps the old code.
    after: int = 1


def plan(*steps, **options):
    return Plan(steps, **options)


def group(*steps, **options):
    return Plan(steps, parallel=((),) * len(steps), **options)


def within(shape):
    """It, and every plan and construct in it."""
    yield shape
    inner = [getattr(shape, name) for name in ("child", "unit") if hasattr(shape, name)]
    for each in (*inner, *getattr(shape, "steps", ()), *getattr(shape, "cases", ())):
        yield from within(each)


def has_groups(plan):
    return any(getattr(shape, "parallel", ()) for shape in within(plan))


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


#: Few of `_steps` would meet a sibling at a lock, in a wait or at an ending.
_rivals = st.builds(
    Step,
    does=st.sampled_from(["ok", "snooze", "flaky", "fail", "halt", "ok fail", "halt ok"]),
    attempts=st.just(2),
    atomic=st.booleans(),
    limited=st.booleans(),
)
_needs = _mostly((), None, (0,), (1,), (0, 2), odds=2)


def plans(depth, groups=False):
    waits = (
        st.builds(Interrupt, _per_element(_mostly("resume", "expire")), _rarely)
        | st.builds(Sleep, st.sampled_from([60, 0]), _rarely)
        | st.builds(Overdue, st.sampled_from(["sleep", "compose", "meta"]), _rarely)
        | st.builds(Async, _steps, st.booleans(), _rarely)
    )
    kinds = [_steps, _steps, _steps, waits, waits] if depth == 0 else [_steps, _steps, waits]
    kinds += [_rivals] * groups
    if depth:
        child = plans(depth - 1, groups)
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
        kinds += [st.builds(Compose, child, _rarely), st.builds(Bounded, child, _rarely)] * groups
    step = st.sampled_from(kinds).flatmap(lambda kind: kind)
    steps = st.lists(step, min_size=1, max_size=3 if depth else 4).map(tuple)
    options = {"limited": _sometimes, "period": _rarely, "hands_over": _rarely}
    in_turn = st.builds(Plan, steps, **options)
    if not groups:
        return in_turn
    several = st.lists(step, min_size=2, max_size=3 if depth else 4).map(tuple)
    side_by_side = st.builds(Plan, several, parallel=st.tuples(*[_needs] * 4), **options)
    return _mostly(side_by_side, in_turn, odds=2).flatmap(lambda kind: kind)


def cases(depth=2, *, requests=False, groups=False):
    request = st.tuples(st.sampled_from(["undo", "halt"]), st.integers(1, 120))
    return st.builds(
        Case,
        plans(depth, groups),
        seed=st.integers(0, 999),
        background=st.booleans(),
        limit=st.sampled_from(["lock", "semaphore", "ordered"]),
        remedy=st.sampled_from(["recover", "undo"]),
        on_abort=_mostly("manual", "undo", "resume", odds=2),
        part=st.none() | st.integers(0, 3),
        request=request if requests else st.none(),
        priority=_mostly(0, 50, -10, odds=1),
    )


def deploys():
    kinds = ["add", "remove", "reorder", "rename", "parallel", "limit", "reactor's limit"]
    change = st.builds(Change, st.sampled_from(kinds), st.integers(0, 3), st.integers(0, 3))
    return st.builds(
        Deploy, st.lists(change, min_size=1, max_size=3).map(tuple), st.integers(1, 60)
    )
