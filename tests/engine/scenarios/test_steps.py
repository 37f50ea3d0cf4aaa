"""The rollback rule for plain steps."""

import os

import pytest

from django_reactor import Failure, InvalidState
from tests.engine.scenarios.modes import OnWorkers, assert_did, outstanding
from tests.testapp.models import Account, Effect
from tests.testapp.reactors import scenarios as s

EXCEPTIONS = {
    "fail": "RuntimeError",
    "time-out": "TimeoutError",
    "not-implemented": "NotImplementedError",
    "syntax-error": "SyntaxError",
    "import-error": "ImportError",
    "recurse": "RecursionError",
    "unusual": "Unusual",
}


def test_a_run_that_succeeds_calls_no_hook(mode):
    run = mode.run(s.Chain())
    assert_did(run, "run:a run:b run:c")
    assert (run.status, run.value, run.failure) == ("completed", "c", None)
    assert list(run.results.items()) == [("a", "a"), ("b", "b"), ("c", "c")]
    ran_here = set(Effect.objects.values_list("pid", flat=True)) == {os.getpid()}
    assert ran_here != isinstance(mode, OnWorkers)


def test_the_failed_step_is_compensated_and_the_rest_undone_newest_first(mode):
    run = mode.run(s.Chain(script={"run:c": "fail"}))
    assert_did(run, "run:a run:b run:c compensate:c undo:b undo:a")
    assert [(entry.action, entry.path, entry.status) for entry in run.trace] == [
        ("run", "a", "completed"),
        ("run", "b", "completed"),
        ("run", "c", "failed"),
        ("compensate", "c", "completed"),
        ("undo", "b", "completed"),
        ("undo", "a", "completed"),
    ]
    assert (run.status, run.rollback_failures) == ("failed", [])
    with pytest.raises(Failure, match="boom"):
        _ = run.value


def test_steps_that_never_started_are_left_alone(mode):
    assert_did(mode.run(s.Chain(script={"run:a": "fail"})), "run:a compensate:a")


def test_undo_reverses_the_order_of_completion_not_of_declaration(mode):
    run = mode.run(s.ScenarioDiamond(script={"run:d": "fail"}))
    assert_did(run, "run:a run:c run:b run:d compensate:d undo:b undo:c undo:a")


@pytest.mark.parametrize("cue", EXCEPTIONS)
def test_any_exception_from_a_body_rolls_back_and_is_attributed(mode, cue):
    run = mode.run(s.Chain(script={"run:b": cue}))
    assert_did(run, "run:a run:b compensate:b undo:a")
    failure = run.failure
    assert (run.status, failure.reactor) == ("failed", "testapp.ScenarioChain")
    assert (failure.step, failure.path, failure.exception_class) == ("b", "b", EXCEPTIONS[cue])
    assert ("recursion" if cue == "recurse" else "boom") in failure.reason
    assert 0 < len(failure.backtrace) <= 100


@pytest.mark.parametrize("cue", ["raise-failure", "return-failure"])
def test_a_failure_may_be_raised_or_returned(mode, cue):
    run = mode.run(s.Chain(script={"run:b": cue}))
    assert_did(run, "run:a run:b compensate:b undo:a")
    assert (run.failure.reason, run.failure.data) == ("declined", {"code": 51})


@pytest.mark.parametrize("source", s.BadArguments)
def test_a_step_whose_source_raises_is_neither_retried_nor_compensated(mode, source):
    for cue, exception_class in EXCEPTIONS.items():
        run = mode.run(s.BadArguments[source](script={"source": cue}))
        assert_did(run, "run:a undo:a")
        assert (run.status, run.failure.reactor) == ("failed", run.reactor)
        assert (run.failure.step, run.failure.exception_class) == ("b", exception_class)
    assert Effect.objects.names("") == ["source"] * len(EXCEPTIONS)


@pytest.mark.parametrize(
    ("reactor", "named"), [(s.BadPath, "absent"), (s.InvalidArgument, "given")]
)
def test_a_step_with_a_bad_path_or_an_invalid_argument_never_starts(mode, reactor, named):
    run = mode.run(reactor())
    assert_did(run, "run:a undo:a")
    assert run.failure.step == "b"
    assert named in run.failure.reason


def test_a_step_whose_row_is_gone_never_starts(mode):
    run = mode.run(s.ScenarioDeletedRow(account=Account.objects.create()))
    assert_did(run, "run:a run:b undo:a")
    assert (run.failure.step, run.failure.exception_class) == ("c", "MissingRow")


def test_a_started_step_is_compensated_though_its_next_attempt_never_starts(mode):
    account = Account.objects.create()
    run = mode.run(s.ScenarioDeletedRow(account=account, script={"deleted": "fail"}))
    assert_did(run, "run:a run:b compensate:b undo:a")
    assert run.failure.step == "b"


@pytest.mark.parametrize(
    ("reactor", "cue"), [(s.Validated, "number"), (s.Retried, "unstorable"), (s.Timed, "nap=0.1")]
)
def test_an_invalid_unstorable_or_late_result_is_compensated(mode, reactor, cue):
    run = mode.run(reactor(script={"run:b": cue}))
    # The timeout may strike before the body has logged itself.
    assert [str(entry) for entry in run.trace] == ["run:a", "run:b", "compensate:b", "undo:a"]
    assert run.failure.step == "b"


def test_a_step_class_without_run_fails_and_is_compensated(mode):
    run = mode.run(s.NoBody())
    assert_did(run, "run:a compensate:b undo:a")
    assert (run.failure.step, run.failure.exception_class) == ("b", "NotImplementedError")


def test_rollback_passes_over_a_step_without_hooks(mode):
    run = mode.run(s.NoHooks(script={"run:c": "fail"}))
    assert_did(run, "run:a run:c compensate:c undo:a")
    assert run.rollback_failures == []


def test_compensate_gets_the_error_and_the_arguments_that_each_attempt_got(mode):
    mode.run(s.Reporting(script={"body": "fail"}))
    assert Effect.objects.names("values") == [
        *("(['a'], 1)", "(['a'], 2)", "(['a'], 3)"),
        "(['a'], 'RuntimeError', 'boom')",
    ]
    (step_key,) = set(Effect.objects.names("step keys"))
    *in_bodies, in_hook = Effect.objects.names("idempotency keys")
    assert in_bodies == [step_key] * 3
    assert in_hook != step_key


def test_undo_gets_the_result_the_arguments_and_the_context(mode):
    mode.run(s.Reporting(script={"run:c": "fail"}))
    assert Effect.objects.names("values") == ["(['a'], 1)", "(['a'], {'id': 7}, 'a')"]


@pytest.mark.parametrize("cue", ["fail", "unusual", "recurse", "return-failure", "halt"])
def test_hooks_that_fail_are_reported_and_rollback_goes_on(mode, cue):
    run = mode.run(s.Chain(script={"run:c": "fail", "compensate:c": cue, "undo:b": cue}))
    assert_did(run, "run:a run:b run:c compensate:c undo:b undo:a")
    assert outstanding(run) == [("c", "c", None, "compensate"), ("b", "b", None, "undo")]
    failure = run.failure
    assert (failure.reactor, failure.step, failure.reason) == (run.reactor, "c", "boom")
    assert failure.rollback_failures == run.rollback_failures


def test_undo_tries_the_failed_hooks_again_and_no_others(mode):
    script = {"run:c": "fail", "compensate:c": "fail, ok", "undo:a": "fail, fail, ok"}
    first = "run:a run:b run:c compensate:c undo:b undo:a"
    run = mode.undo(mode.run(s.Chain(script=script)))
    assert_did(run, first, "compensate:c undo:a")
    assert outstanding(run) == [("a", "a", None, "undo")]

    for _ in range(2):
        mode.undo(run)
        assert_did(run, first, "compensate:c undo:a undo:a")
        assert (run.status, run.failure.step, run.rollback_failures) == ("failed", "c", [])


def test_a_skipped_step_is_traced_and_never_undone(mode):
    run = mode.run(s.Chain(script={"run:b": "skip", "run:c": "fail"}))
    assert_did(run, "run:a run:b run:c compensate:c undo:a")
    assert run.trace[1].status == "skipped"


def test_a_skipped_steps_value_flows_on(mode):
    assert mode.run(s.Echo(script={"run:b": "skip"})).value == "skipped value"


@pytest.mark.parametrize("cue", ["halt", "return-halt"])
def test_halt_ends_the_run_and_keeps_its_work(mode, cue):
    run = mode.run(s.Retried(script={"run:b": cue}))
    assert_did(run, "run:a run:b")
    assert (run.status, run.reason, run.failure) == ("halted", "enough", None)
    with pytest.raises(InvalidState):
        _ = run.value
