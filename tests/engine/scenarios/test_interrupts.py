"""`interrupt`, `resume` and `deliver`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection, transaction

from django_reactor import AlreadyResumed, InputError, InvalidState, Run, RunNotFound
from django_reactor.testing import drain
from tests.engine.scenarios.modes import assert_did, did
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s


def test_nothing_overtakes_an_interrupt_and_a_resume_repeats_nothing(mode):
    run = mode.run(s.Paused())
    assert (run.status, run.interrupts, did(run)) == ("paused", ["b"], ["run:a"])
    assert "resume of b" in run.waiting_for
    assert_did(mode.resume(run, "b", {"any": "thing"}), "run:a run:c")
    assert (run.status, run.interrupts, run.results["b"]) == ("completed", [], {"any": "thing"})


def test_a_failure_after_a_resume_undoes_the_steps_before_the_pause(mode):
    run = mode.resume(mode.run(s.Paused(script={"run:c": "fail"})), "b")
    assert_did(run, "run:a run:c compensate:c undo:a")


def test_a_bad_payload_is_refused_and_a_good_one_arrives_validated(mode):
    run = mode.run(s.Approved())
    with pytest.raises(InputError) as refusal:
        mode.resume(run, "b", {"amount": 0})
    assert refusal.value.errors.keys() == {"by", "amount"}
    assert (run.refresh().status, run.interrupts) == ("paused", ["b"])
    assert mode.resume(run, "b", {"by": "ann", "amount": "5"}).value == s.Approval(
        by="ann", amount=5
    )


def test_a_payload_that_cannot_be_stored_is_refused(caller):
    run = caller.run(s.Paused())
    with pytest.raises(InputError):
        run.resume("b", object())
    assert run.refresh().interrupts == ["b"]


def test_a_second_resume_is_refused_and_changes_nothing(mode):
    run = mode.run(s.Paused())
    run.resume("b", "first", background=mode.background)
    with pytest.raises(AlreadyResumed):
        run.resume("b", "second")
    assert mode.settle(run).results["b"] == "first"
    assert_did(run, "run:a run:c")


@pytest.mark.parametrize("path", ["a", "c", "B", "b.b", ""])
def test_only_a_pending_interrupt_can_be_resumed(caller, path):
    run = caller.run(s.Paused())
    with pytest.raises(InvalidState):
        run.resume(path, None)
    assert (run.refresh().status, run.interrupts) == ("paused", ["b"])


def test_a_resume_before_the_pause_is_refused(mode):
    run = mode.run(s.Paused(script={"run:a": "ask=b"}))
    assert (did(run), run.interrupts) == (["run:a", "refused"], ["b"])


def test_a_resume_during_or_after_a_rollback_is_refused(mode):
    run = mode.undo(mode.run(s.Paused(script={"undo:a": "ask=b"})))
    with pytest.raises(InvalidState):
        run.resume("b", None)
    assert_did(run, "run:a undo:a refused")
    assert (run.refresh().status, run.interrupts) == ("undone", [])


def test_a_resume_is_refused_as_soon_as_an_undo_is_asked_for(drained):
    run = drained.run(s.Paused()).undo(background=True)
    with pytest.raises(InvalidState):
        run.resume("b", None)
    assert_did(drained.settle(run), "run:a undo:a")


def test_a_background_resume_goes_with_its_transaction(drained):
    run = drained.run(s.Paused())
    with transaction.atomic():
        run.resume("b", None, background=True)
        transaction.set_rollback(True)
    assert drained.settle(run).interrupts == ["b"]


@pytest.mark.parametrize("order", [("legal", "finance"), ("finance", "legal")])
def test_neighbouring_interrupts_are_resumed_in_any_order(mode, order):
    first, second = order
    run = mode.run(s.TwoApprovals())
    assert sorted(run.interrupts) == ["finance", "legal"]
    assert (mode.resume(run, first, 1).status, run.interrupts) == ("paused", [second])
    assert_did(mode.resume(run, second, 2), "run:a run:c")
    assert (run.results[first], run.results[second]) == (1, 2)


def test_two_pending_interrupts_take_resumes_that_come_together(background):
    run = background.run(s.TwoApprovals())
    run.resume("finance", 1, background=True)
    assert_did(background.resume(run, "legal", 2), "run:a run:c")


def test_an_interrupt_that_depends_on_another_is_not_pending_before_it(mode):
    run = mode.run(s.ApprovalsInTurn())
    with pytest.raises(InvalidState):
        run.resume("finance", None)
    assert mode.resume(run, "legal").interrupts == ["finance"]


def test_an_inline_map_pauses_at_one_element_at_a_time(mode):
    run = mode.run(s.PausedMaps["inline"](items=[0, 1]))
    assert run.interrupts == ["b[0].ask"]
    assert mode.resume(run, "b[0].ask").interrupts == ["b[1].ask"]
    assert_did(
        mode.resume(run, "b[1].ask"), "run:a run:b[0].p run:b[0].q run:b[1].p run:b[1].q run:c"
    )


def test_a_timeout_fails_the_interrupt_and_rolls_back(workers, eventually):
    run = s.ExpiringSoon().start()
    eventually(lambda: run.refresh().failed)
    assert_did(run, "run:a undo:a")
    assert run.failure.step == "b"
    before, after = Effect.objects.all()
    assert after.time - before.time >= timedelta(seconds=0.3)


def test_drain_times_an_interrupt_out_only_within_advance(drained):
    run = drained.run(s.Expiring())
    drain(advance=timedelta(minutes=40))
    assert run.refresh().status == "paused"
    drain(advance=timedelta(minutes=40))
    assert_did(run.refresh(), "run:a undo:a")
    assert (run.status, run.failure.exception_class) == ("failed", "TimeoutError")
    with pytest.raises(InvalidState):
        run.resume("b", None)


def test_one_interrupts_timeout_ends_its_neighbour_too(drained):
    run = drained.run(s.ApprovalsOneExpiring())
    drain(advance=2 * s.HOUR)
    with pytest.raises(InvalidState):
        run.resume("legal", None)
    assert_did(run.refresh(), "run:a undo:a")
    assert (run.failure.step, run.interrupts) == ("finance", [])


def test_a_resume_in_time_cancels_the_timeout(drained):
    run = drained.run(s.Expiring()).resume("b", None, background=True)
    drain(advance=2 * s.HOUR)
    assert run.refresh().succeeded


def test_a_late_resume_is_refused_though_no_worker_has_noticed(drained):
    run = s.ExpiringSoon().run()
    time.sleep(0.35)
    with pytest.raises(InvalidState):
        run.resume("b", None)
    assert_did(drained.settle(run), "run:a undo:a")


def test_an_elements_timeout_fails_its_fan_out(drained):
    run = drained.resume(drained.run(s.ExpiringFanOut(items=[0, 1])), "b[0].ask")
    drain(advance=2 * s.HOUR)
    assert_did(
        run, "run:a run:b[0].p run:b[1].p run:b[0].q undo:b[1].p undo:b[0].q undo:b[0].p undo:a"
    )
    assert run.refresh().failure.path == "b[1].ask"


def in_threads(*calls):
    """What each call returned or refused with, when all are made at once."""
    together = Barrier(len(calls))

    def make(call):
        together.wait()
        try:
            return call()
        except InvalidState as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(make, calls))


def test_of_resumes_that_race_exactly_one_wins(caller):
    run = caller.run(s.Paused())
    answers = in_threads(*(lambda n=n: Run.get(run.id).resume("b", n) for n in range(4)))
    (winner,) = [n for n, answer in enumerate(answers) if not isinstance(answer, AlreadyResumed)]
    assert (run.refresh().results["b"], did(run)) == (winner, ["run:a", "run:c"])


def test_of_a_resume_and_its_timeout_exactly_one_wins(workers, eventually):
    def resume_about_then(after):
        run = s.ExpiringSoon().run()
        time.sleep(after)
        try:
            return run.resume("b", None, background=True), "run:a run:c"
        except InvalidState:
            return run, "run:a undo:a"

    moments = [0.26 + n / 200 for n in range(12)]
    for run, expected in in_threads(*(lambda m=m: resume_about_then(m) for m in moments)):
        eventually(lambda run=run: run.refresh().status in ("completed", "failed"))
        assert_did(run, expected)


def test_a_delivery_finds_its_run_by_correlation_id(mode):
    other, run = mode.run(s.Correlated(item=1)), mode.run(s.Correlated(item=2))
    delivered = mode.settle(Run.deliver("order-2", "paid", background=mode.background))
    assert (delivered.id, delivered.status, delivered.results["b"]) == (run.id, "completed", "paid")
    assert other.refresh().status == "paused"
    with pytest.raises(AlreadyResumed):
        Run.deliver("order-2", "paid")


def test_a_delivery_finds_an_element(mode):
    run = mode.run(s.CorrelatedFanOut(items=[10, 11]))
    assert mode.settle(Run.deliver(11, None, background=mode.background)) == run
    assert (run.refresh().interrupts, did(run)[-1]) == (["b[0].ask"], "run:b[1].q")


@pytest.mark.parametrize("wait", [0, 0.05])
def test_a_delivery_for_nobody_is_refused(caller, wait):
    caller.run(s.Correlated(item=1))
    with pytest.raises(RunNotFound):
        Run.deliver("ORDER-1", None, wait=wait)


def test_a_delivery_that_comes_early_waits_for_its_interrupt(workers):
    run = s.Correlated(item=1).start(delay=0.2)
    assert Run.deliver("order-1", "paid", wait=120) == run
    assert workers.settle(run).results["b"] == "paid"


def test_a_correlation_id_belongs_to_one_pending_interrupt(mode):
    first, second = mode.run(s.Correlated()), mode.run(s.Correlated())
    assert_did(second, "run:a undo:a")
    assert (second.failure.step, "order-0" in second.failure.reason) == ("b", True)
    assert Run.deliver("order-0", None) == first


@pytest.mark.parametrize("end", ["resume", "undo", "halt"])
def test_a_correlation_id_is_free_once_its_interrupt_is_over(caller, end):
    first = caller.run(s.Correlated())
    first.resume("b", None) if end == "resume" else getattr(first, end)()
    second = caller.run(s.Correlated())
    assert Run.deliver("order-0", None) == second
