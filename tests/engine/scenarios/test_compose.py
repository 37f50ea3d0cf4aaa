"""`compose` and `switch`."""

import pytest

from tests.engine.scenarios.modes import assert_did, outstanding
from tests.testapp.reactors import scenarios as s

both = pytest.mark.parametrize("reactor", [s.Composed, s.Switched], ids=["compose", "switch"])


@both
def test_later_steps_get_the_childs_value(mode, reactor):
    run = mode.run(reactor())
    assert_did(run, "run:a run:b.p run:b.q run:c")
    assert run.results == {"a": "a", "b": "b.q", "c": "c"}


@both
def test_a_failed_child_rolls_itself_back_before_the_parent_does(mode, reactor):
    run = mode.run(reactor(script={"run:b.q": "fail"}))
    assert_did(run, "run:a run:b.p run:b.q compensate:b.q undo:b.p undo:a")
    assert (run.failure.step, run.failure.path, run.failure.index) == ("b", "b.q", None)


@both
def test_a_later_failure_undoes_the_childs_steps_in_its_place(mode, reactor):
    run = mode.run(reactor(script={"run:c": "fail"}))
    assert_did(run, "run:a run:b.p run:b.q run:c compensate:c undo:b.q undo:b.p undo:a")


def test_a_child_retries_its_own_step_and_is_undone_once(mode):
    run = mode.run(s.ComposedRetried(script={"run:b.q": "fail, ok", "run:c": "fail"}))
    assert_did(run, "run:a run:b.p run:b.q run:b.q run:c compensate:c undo:b.q undo:b.p undo:a")


def test_a_child_out_of_retries_is_never_run_again(mode):
    run = mode.run(s.ComposedRetried(script={"run:b.q": "fail"}))
    assert_did(run, "run:a run:b.p run:b.q run:b.q run:b.q compensate:b.q undo:b.p undo:a")


def test_a_childs_skipped_step_is_not_undone_but_its_others_are(mode):
    run = mode.undo(mode.run(s.Composed(script={"run:b.q": "skip"})))
    assert_did(run, "run:a run:b.p run:b.q run:c undo:c undo:b.p undo:a")


def test_a_childs_failed_hook_is_reported_by_path_and_tried_again_alone(mode):
    run = mode.run(s.Composed(script={"run:c": "fail", "undo:b.q": "fail, ok"}))
    assert outstanding(run) == [("b", "b.q", None, "undo")]
    assert_did(
        mode.undo(run), "run:a run:b.p run:b.q run:c compensate:c undo:b.q undo:b.p undo:a undo:b.q"
    )
    assert run.rollback_failures == []


def test_a_childs_inputs_are_wired_and_validated(mode):
    item, size, index = mode.run(s.ComposedPositive(item=3)).results["b"]
    assert (item, size, type(size), index) == (3, 5, float, None)


def test_a_child_with_invalid_inputs_never_starts(mode):
    run = mode.run(s.ComposedPositive(item=-1))
    assert_did(run, "run:a undo:a")
    assert (run.failure.step, run.failure.exception_class) == ("b", "InputError")


@pytest.mark.parametrize("reactor", [s.Switched, s.SwitchedWithDefault], ids=["case", "default"])
def test_a_switch_runs_and_undoes_only_the_chosen_child(mode, reactor):
    assert_did(mode.undo(mode.run(reactor(item=1))), "run:a run:b.p run:c undo:c undo:b.p undo:a")


def test_a_switch_with_no_match_is_skipped(mode):
    run = mode.run(s.Switched(item=9))
    assert run.results["b"] is None
    assert_did(mode.undo(run), "run:a run:c undo:c undo:a")


def test_a_switch_whose_source_raises_never_starts(mode):
    run = mode.run(s.BadSwitch(script={"source": "fail"}))
    assert_did(run, "run:a undo:a")
    assert run.failure.step == "b"
