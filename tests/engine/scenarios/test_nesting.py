"""Every construct inside every other: `a`, `b` holding another `a`, `b`, `c`, and then `c`."""

from itertools import product

import pytest

from django_reactor import Run
from tests.engine.scenarios.modes import assert_did, did, outstanding
from tests.testapp.reactors import scenarios as s

pytestmark = pytest.mark.slow

ITEMS = [0, 1]
holders = pytest.mark.parametrize(("outer", "inner"), list(product(s.HOLDERS, s.HOLDERS)))


def children(kind, path):
    return [f"{path}[{index}]" for index in ITEMS] if kind in ("map", "fan_out") else [path]


def in_order(outer, inner):
    """The path of every step that has hooks, in the order that they run."""
    paths = ["a"]
    for middle in children(outer, "b"):
        innermost = children(inner, f"{middle}.b") if inner in s.HOLDERS else []
        paths += [f"{middle}.a", *(f"{child}.p" for child in innermost), f"{middle}.c"]
    return [*paths, "c"]


def up_to_the_last_innermost(outer, inner):
    return in_order(outer, inner)[:-2]


def ran(paths):
    return " ".join(f"run:{path}" for path in paths)


def undone(paths):
    return " ".join(f"undo:{path}" for path in reversed(paths))


def by_element(events, middle):
    return [event for event in events if event.partition(":")[2].startswith(middle)]


@holders
def test_the_innermost_failure_unwinds_outwards(mode, outer, inner):
    *done, failing = up_to_the_last_innermost(outer, inner)
    run = mode.run(s.Nested[outer, inner](items=ITEMS, script={f"run:{failing}": "fail"}))
    assert (run.status, run.failure.step, run.failure.path) == ("failed", "b", failing)
    if (outer, inner) != ("fan_out", "fan_out"):
        assert_did(run, ran([*done, failing]), f"compensate:{failing}", undone(done))
    else:
        # An element that waits for its own fan-out lets the next begin, so they interleave.
        events = did(run)
        succeeded = [e[4:] for e in events if e.startswith("run:") and e != f"run:{failing}"]
        for middle in children(outer, "b"):
            own = [path for path in succeeded if path.startswith(middle)]
            undos = [e for e in by_element(events, middle) if e.startswith("undo:")]
            assert undos == undone(own).split()
        assert (events.count(f"compensate:{failing}"), events[-1]) == (1, "undo:a")


def assert_ran_and_undid(run, outer, inner):
    *done, last = in_order(outer, inner)
    expected = f"{ran([*done, last])} compensate:{last} {undone(done)}".split()
    if outer != "fan_out" or inner not in ("fan_out", "sleep", "interrupt"):
        assert_did(run, *expected)
        return
    # A parked element lets the next begin, so only each element's own order is fixed.
    events = did(run)
    for middle in children(outer, "b"):
        assert by_element(events, middle) == by_element(expected, middle)
    for outside in ("run:a", "run:c", "compensate:c", "undo:a"):
        assert events.index(outside) == expected.index(outside)


@pytest.mark.parametrize(("outer", "inner"), list(s.Nested))
def test_a_later_failure_undoes_everything_inside_newest_first(mode, outer, inner):
    run = mode.run(s.Nested[outer, inner](items=ITEMS, script={"run:c": "fail"}))
    for middle in children(outer, "b") if inner == "interrupt" else ():
        assert run.status == "paused"
        mode.resume(run, f"{middle}.b")
    assert (run.status, run.failure.step, run.rollback_failures) == ("failed", "c", [])
    assert_ran_and_undid(run, outer, inner)

    units = [Run.get(unit.id) for unit in run.execution.children.filter(kind="unit")]
    assert len(units) == (len(children(outer, "b")) if inner.startswith("async") else 0)
    for unit in units:
        assert mode.settle(unit).status == "completed"
        assert len(did(unit)) == 1


@holders
def test_the_innermost_halt_ends_the_whole_run_with_no_rollback(mode, outer, inner):
    halting = up_to_the_last_innermost(outer, inner)[-1]
    run = mode.run(s.Nested[outer, inner](items=ITEMS, script={f"run:{halting}": "halt"}))
    assert (run.status, run.reason) == ("halted", "enough")
    if (outer, inner) != ("fan_out", "fan_out"):
        assert_did(run, ran(up_to_the_last_innermost(outer, inner)))
    assert all(event.startswith("run:") and event != "run:c" for event in did(run))


@pytest.mark.matrix_skip
@holders
def test_the_innermost_failed_undo_is_reported_and_tried_again_alone(drained, outer, inner):
    stuck = up_to_the_last_innermost(outer, inner)[-1]
    script = {"run:c": "fail", f"undo:{stuck}": "fail, ok"}
    run = drained.run(s.Nested[outer, inner](items=ITEMS, script=script))
    assert_ran_and_undid(run, outer, inner)
    assert outstanding(run) == [("b", stuck, 1 if "[" in stuck else None, "undo")]
    before = did(run)
    assert_did(drained.undo(run), *before, f"undo:{stuck}")
    assert outstanding(run) == []


INLINE = ["compose", "switch", "map"]
inline = pytest.mark.parametrize(("outer", "inner"), list(product(INLINE, INLINE)))


def aborted(reactor):
    with pytest.raises(KeyboardInterrupt):
        reactor.run(key="cut off")
    run = reactor.run(key="cut off")
    assert run.status == "aborted"
    return run


@pytest.mark.matrix_skip
@inline
def test_undo_after_an_abort_inside_compensates_the_step_in_flight(mode, outer, inner):
    *done, cut_off = up_to_the_last_innermost(outer, inner)
    run = aborted(s.Nested[outer, inner](items=ITEMS, script={f"run:{cut_off}": "ctrl-c"}))
    assert_did(run, ran([*done, cut_off]))
    assert_did(mode.undo(run), ran([*done, cut_off]), f"compensate:{cut_off}", undone(done))
    assert run.status == "undone"


@pytest.mark.matrix_skip
@inline
def test_recover_after_an_abort_inside_repeats_only_the_step_in_flight(mode, outer, inner):
    *done, cut_off = up_to_the_last_innermost(outer, inner)
    run = aborted(s.Nested[outer, inner](items=ITEMS, script={f"run:{cut_off}": "ctrl-c, ok"}))
    assert_did(mode.recover(run), ran([*done, cut_off, *in_order(outer, inner)[len(done) :]]))
    assert run.status == "completed"


@pytest.mark.parametrize("finish", ["undo", "recover"])
@pytest.mark.parametrize(
    ("outer", "inner"), [("compose", "map"), ("map", "compose"), ("map", "map")]
)
def test_a_rollback_cut_off_inside_goes_on_backwards(mode, outer, inner, finish):
    *earlier, cut_off, later, last = in_order(outer, inner)
    script = {"run:c": "fail", f"undo:{cut_off}": "ctrl-c, ok"}
    run = aborted(s.Nested[outer, inner](items=ITEMS, script=script))
    assert_did(
        getattr(mode, finish)(run),
        ran([*earlier, cut_off, later, last]),
        f"compensate:c undo:{later} undo:{cut_off}",
        undone([*earlier, cut_off]),
    )
    assert (run.status, run.failure.step) == ("failed", "c")


def test_a_compensate_cut_off_in_an_element_is_called_again(mode):
    script = {"run:b[1].q": "fail", "compensate:b[1].q": "ctrl-c, ok"}
    assert_did(
        mode.undo(aborted(s.PairMaps["inline"](script=script))),
        "run:a run:b[0].p run:b[0].q run:b[1].p run:b[1].q compensate:b[1].q",
        "compensate:b[1].q undo:b[1].p undo:b[0].q undo:b[0].p undo:a",
    )


def test_a_tolerated_element_cut_off_in_its_rollback_is_not_run_again(mode):
    script = {"run:b[0].q": "fail", "undo:b[0].p": "ctrl-c, ok"}
    run = mode.recover(aborted(s.TolerantMaps["inline"](items=ITEMS, script=script)))
    assert_did(
        run,
        "run:a run:b[0].p run:b[0].q compensate:b[0].q undo:b[0].p",
        "undo:b[0].p run:b[1].p run:b[1].q run:c",
    )
    assert list(run.results["b"]) == ["b[1].q"]


def test_an_attempt_cut_off_and_then_skipped_is_still_compensated(mode):
    run = aborted(s.Composed(script={"run:b.p": "ctrl-c, skip", "run:b.q": "fail"}))
    assert_did(
        mode.recover(run), "run:a run:b.p run:b.p run:b.q compensate:b.q compensate:b.p undo:a"
    )
