"""`undo(only=, reason=, if_status=)` and `dismiss`."""

import asyncio

import pytest

from django_reactor import InputError, InvalidState, signals
from django_reactor.inspection import rollback
from django_reactor.inspection.compatibility import _with_work_outstanding
from django_reactor.models import Execution, Hold
from django_reactor.storage.runs import retention
from django_reactor.testing import drain
from tests.engine.scenarios.modes import did, element_statuses, outstanding
from tests.testapp.reactors import part_sagas as p
from tests.testapp.reactors import scenarios as s
from tests.testapp.reactors.scenario_script import Act, chain


def hooks(run):
    return " ".join(event for event in did(run) if not event.startswith("run:"))


def undo_only(mode, run, path, **options):
    return mode.settle(run.undo(only=path, background=mode.background, **options))


def test_one_step_is_undone_and_no_later_undo_repeats_it(mode):
    run = mode.run(s.Chain())
    finished_at = run.execution.finished_at
    undo_only(mode, undo_only(mode, run, "b", reason="by train"), "b")
    assert (run.status, run.value, run.reason, hooks(run)) == (
        "completed",
        "c",
        "by train",
        "undo:b",
    )
    assert (run.finished, run.execution.finished_at) == (True, finished_at)
    assert (hooks(mode.undo(run)), run.status) == ("undo:b undo:c undo:a", "undone")


@pytest.mark.parametrize("inner", s.HOLDERS)
@pytest.mark.parametrize("outer", s.HOLDERS)
def test_a_part_is_found_at_any_depth(background, outer, inner):
    first, second = ("b[1]" if x in ("map", "fan_out") else "b" for x in (outer, inner))
    run = background.run(s.Nested[outer, inner](items=[0, 1]))
    everything = [hook.path for hook in rollback.preview(run.execution).items]
    for path in (f"{first}.{second}.p", f"{first}.b", first):
        before, foreseen = len(did(run)), rollback.preview(run.execution, path).items
        called = did(undo_only(background, run, path))[before:]
        assert called == [f"undo:{hook.path}" for hook in foreseen]
        assert hooks(run).count("undo:") == sum(x.startswith(path) for x in everything) > 0
    assert run.status == "completed"
    assert sorted(hooks(background.undo(run)).split()) == sorted(f"undo:{x}" for x in everything)


def test_an_element_and_then_its_map(mode, kind):
    run = undo_only(mode, mode.run(s.Maps[kind]()), "b[1]")
    assert element_statuses(run) == ["succeeded", "undone", "succeeded"]
    assert hooks(undo_only(mode, run, "b")) == "undo:b[1].p undo:b[2].p undo:b[0].p"
    assert run.status == "completed"


def test_a_halted_run_stays_halted_and_never_goes_on(mode):
    run = mode.run(s.Paused()).halt("enough")
    undo_only(mode, undo_only(mode, run, "c"), "a")
    assert (run.status, run.reason, did(run)) == ("halted", "enough", ["run:a", "undo:a"])


def test_parts_that_are_asked_for_together_are_undone_in_turn_and_no_status_changes():
    run, changes = s.RetriedHooks(script={"undo:a": "fail, ok"}).run(), []

    def note(status, **rest):
        changes.append(status)

    signals.run_status_changed.connect(note)
    run.undo(only="a", background=True).undo(only="c", background=True)
    assert (run.status, hooks(run)) == ("completed", "")
    assert "a worker" in run.waiting_for
    assert not retention.delete(Execution.objects.filter(id=run.id))
    assert [row.id for row in _with_work_outstanding()] == [run.id]
    drain()
    signals.run_status_changed.disconnect(note)
    assert (hooks(run), changes, run.refresh().waiting_for) == ("undo:a undo:a undo:c", [], None)


def test_a_part_that_is_asked_for_during_the_last_hook_is_not_lost(mode):
    run = undo_only(mode, mode.run(p.AsksForMore()), "c")
    assert (run.status, hooks(run)) == ("completed", "undo:a")


def test_a_whole_undo_overtakes_a_part(mode):
    run = undo_only(mode, mode.run(s.Chain(script={"undo:b": "ask=undo"})), "b")
    assert (run.status, hooks(run)) == ("undone", "undo:b accepted undo:c undo:a")


def test_a_failed_hook_is_listed_until_an_undo_covers_it(mode, kind):
    script = {"undo:b[1].p": "fail, ok", "undo:a": "fail, fail, ok"}
    run = mode.run(s.Maps[kind](script=script))
    for path, left in [
        ("a", ["a"]),
        ("b", ["a", "b[1].p"]),
        ("c", ["a", "b[1].p"]),
        ("a", ["b[1].p", "a"]),
        ("b[1]", ["a"]),
        ("a", []),
    ]:
        assert [x.path for x in undo_only(mode, run, path).rollback_failures] == left
    assert not run.execution.rollback_failed


@pytest.mark.parametrize("policy", ["manual", "undo", "resume"])
def test_a_caller_that_dies_in_a_part_never_leads_to_a_whole_undo(policy):
    run = p.ON_ABORT[policy](script={"undo:b": "ctrl-c, ok"}).run()
    with pytest.raises(KeyboardInterrupt):
        run.undo(only="b", reason="by train")
    assert run.refresh().status == "aborted"
    with pytest.raises(InvalidState):
        run.halt()
    run.recover() if policy == "manual" else drain()
    assert (run.refresh().value, run.reason, hooks(run)) == ("c", "by train", "undo:b undo:b")


def test_a_part_waits_for_its_reactors_lock_and_frees_only_its_own_period():
    run = p.Limited().run()
    holder = p.HoldsTheLock().start()
    p.carry(holder)
    p.carry(run.undo(only="b", background=True))
    assert (run.refresh().status, hooks(run)) == ("completed", "")
    assert "lock" in run.waiting_for
    drain()
    assert (run.wait(0).status, hooks(run)) == ("completed", "undo:b")
    assert list(Hold.objects.values_list("path", "state")) == [("a", "spent")]


def test_a_lock_that_never_came_is_a_failure_of_that_part_alone():
    run = p.Impatient().run()
    p.carry(p.HoldsTheLock().start())
    assert len(run.undo(only="b").rollback_failures) == 1
    drain()
    assert len(run.undo(only="c").rollback_failures) == 1
    assert hooks(run.dismiss("b by hand").undo()) == "undo:c undo:a"


@pytest.mark.parametrize(
    ("reactor", "path", "message"),
    [
        (s.Chain, "bb", "Did you mean 'b'"),
        (s.Chain, "", "Give a path"),
        (s.Chain, True, "Give a path"),
        (s.Chain, "b[0]", "no map"),
        (s.Maps["inline"], "b[3]", "no element 3"),
        (s.Maps["inline"], "b[-1]", "Give a path"),
        (s.Maps["inline"], "b.p", "say which element"),
        (s.UnreadReactor, "b", "Undo that run"),
    ],
)
def test_a_bad_path_undoes_nothing(reactor, path, message):
    run = reactor().run()
    with pytest.raises(InputError, match=message):
        run.undo(only=path)
    assert (run.refresh().status, hooks(run)) == ("completed", "")


def test_only_a_completed_or_halted_run_has_a_part_undone():
    for run in (s.Paused().run(), s.Chain().run().undo(), s.Chain().run().undo(background=True)):
        with pytest.raises(InvalidState, match="completed or halted"):
            run.undo(only="a")


def test_the_reason_outlasts_the_rollback_and_its_repeats(mode):
    run = mode.run(s.Paused(script={"undo:a": "fail, ok"}))
    mode.settle(run.undo(reason="cancelled", background=mode.background))
    assert (mode.undo(run).status, run.reason, run.rollback_failures) == ("undone", "cancelled", [])


def test_if_status_goes_by_the_row_and_not_by_what_was_read():
    run = s.Paused().run()
    type(run).get(run.id).resume("b")
    with pytest.raises(InvalidState, match="is completed, not paused or aborted"):
        run.undo(if_status=("paused", "aborted"), reason="late")
    with pytest.raises(InputError, match="Did you mean 'aborted'"):
        run.undo(if_status=["abortd"])
    assert (run.refresh().status, run.reason, hooks(run)) == ("completed", "", "")
    assert run.undo(if_status="completed").status == "undone"


def test_dismissed_hooks_stay_in_the_trace_and_are_never_called_again(mode):
    run = mode.run(s.Composed(script={"run:c": "fail", "undo:b.p": "fail"}))
    trace, called = run.trace, did(run)
    with pytest.raises(InputError):
        run.dismiss(" ")
    assert (run.dismiss("by hand").rollback_failures, run.trace) == ([], trace)
    assert (did(mode.undo(run)), run.status) == (called, "failed")
    with pytest.raises(InvalidState, match="no failed hook"):
        run.dismiss("again")
    assert retention.delete(Execution.objects.filter(id=run.id))


def test_a_dismissal_outlasts_later_rounds(mode, kind):
    script = {"run:b[1].q": "fail", "undo:b[1].p": "fail", "undo:a": "fail, ok"}
    run = mode.run(s.TolerantMaps[kind](script=script)).dismiss("by hand")
    assert outstanding(undo_only(mode, run, "a")) == [("a", "a", None, "undo")]
    assert (mode.undo(run).rollback_failures, did(run).count("undo:b[1].p")) == ([], 1)


def test_the_async_twins():
    run = s.Chain(script={"undo:b": "fail"}).run()

    async def act():
        await run.aundo(only="b", reason="why", if_status=["completed"])
        return len(run.rollback_failures), (await run.adismiss("by hand")).rollback_failures

    assert asyncio.run(act()) == (1, [])


def test_a_step_of_a_case_that_was_not_taken_is_refused():
    other = chain("NotTaken", z=s.step(Act))
    choosing = chain("Choosing", b=s.switch(lambda: "taken", {"taken": s.Chain, "other": other}))
    run = choosing().run()
    with pytest.raises(InputError, match="did not take"):
        run.undo(only="b.z")
    assert hooks(run.undo(only="b.c")) == "undo:b.c"
