import pytest

from django_reactor import InvalidState, Lock, Reactor, Run, async_step, step
from django_reactor.inspection import compatibility
from django_reactor.inspection.compatibility import stranded_runs
from tests.engine.deploys.versions import BEFORE, HARMLESS, LOSING_A_HOOK, STRANDING
from tests.engine.limits.places import drained, holding, logged
from tests.support.costs import captured_queries

HOOKS = ["peel", "unfly", "unpack"]


@pytest.fixture
def paused(deploy):
    run = drained(deploy().Order().start())
    assert (run.status, logged()) == ("paused", BEFORE)
    return run


def resumed(run):
    return drained(run.resume("approval", None, background=True))


def reasons(run):
    return " ".join({row.id: found for row, found in stranded_runs()}.get(run.id, []))


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_paused_run_carries_on_and_repeats_nothing(paused, deploy, kind):
    edits, rest = HARMLESS[kind]
    deploy(edits)
    assert reasons(paused) == ""
    assert resumed(paused).succeeded
    assert logged() == BEFORE + rest
    assert paused.undo().rollback_failures == []
    assert logged() == BEFORE + rest + HOOKS


@pytest.mark.parametrize("kind", STRANDING)
def test_a_stranded_run_is_listed_blocks_and_goes_on_once_its_code_is_back(paused, deploy, kind):
    edits, reason = STRANDING[kind]
    paused.resume("approval", None, background=True)
    deploy(edits)
    assert reason in reasons(paused)
    assert (drained(paused).status, logged()) == ("blocked", BEFORE)
    assert reason in paused.waiting_for
    deploy()
    assert reasons(paused) == ""
    assert drained(paused.recover()).succeeded
    assert logged() == [*BEFORE, "ship", "notify"]


@pytest.mark.parametrize("kind", LOSING_A_HOOK)
@pytest.mark.parametrize("state", ["paused", "completed"])
@pytest.mark.parametrize("background", [False, True])
def test_an_undo_that_is_gone_is_reported_and_stays_owed(paused, deploy, kind, state, background):
    edits, hook, path, reason = LOSING_A_HOOK[kind]
    run = resumed(paused) if state == "completed" else paused
    done = len(logged())
    deploy(edits)
    assert (reason in reasons(run)) == (state == "paused")
    [failure] = drained(run.undo(background=background)).rollback_failures
    assert (failure.path, reason in failure.reason) == (path, True)
    assert logged()[done:] == [other for other in HOOKS if other != hook]
    assert reason in reasons(run)
    deploy()
    assert reasons(run) == ""
    assert drained(run.undo(background=background)).rollback_failures == []
    assert logged()[done + 2 :] == [hook]


def test_recover_accepts_that_an_unstarted_step_is_gone(paused, deploy):
    deploy(STRANDING["unstarted_step_removed"][0])
    assert resumed(paused).status == "blocked"
    assert drained(paused.recover()).succeeded
    assert logged() == [*BEFORE, "ship"]


@pytest.mark.parametrize("kind", ["completed_step_renamed", "element_step_renamed"])
def test_recover_refuses_to_repeat_a_renamed_step(paused, deploy, kind):
    deploy(STRANDING[kind][0])
    assert "If that is a rename" in reasons(paused)
    with pytest.raises(InvalidState, match="If that is a rename"):
        resumed(paused).recover()
    assert logged() == BEFORE


def test_recover_does_not_roll_a_run_back_over_a_renamed_interrupt(paused, deploy):
    paused.resume("approval", None, background=True)
    deploy({"approval": "consent"})
    assert drained(paused).status == "blocked"
    assert drained(paused.recover()).interrupts == ["consent"]


def test_an_interrupt_that_is_gone_is_no_longer_pending(deploy):
    timed = {"interrupt\\(": "interrupt(timeout=60, "}
    run = drained(deploy(timed).Order().start())
    deploy({"approval": "consent"})
    assert drained(run, 3600).status == "blocked"
    assert drained(run.recover()).interrupts == ["consent"]
    assert drained(Run.deliver("shipping 1", None)).succeeded


@pytest.mark.parametrize("kind", ["added_below", "element_step_renamed", "reactor_renamed"])
def test_a_run_that_waits_for_a_lock_outlives_a_deploy(deploy, kind):
    with holding(Lock("printer")):
        run = drained(deploy().Order().start())
        deploy({**HARMLESS, **STRANDING}[kind][0])
    if kind in STRANDING:
        assert drained(run).status == "blocked"
        deploy()
        run.recover()
    assert (drained(run).status, logged()) == ("paused", BEFORE)


def test_elements_in_a_line_are_not_forgotten_while_their_run_is_blocked(deploy):
    three = {"over=\\[0\\]": "over=[0, 1, 2]"}
    with holding(Lock("printer")):
        run = drained(deploy(three).Order().start())
        deploy(STRANDING["unstarted_step_removed"][0])
    assert drained(run).status == "blocked"
    assert drained(run.recover()).status == "paused"
    assert logged() == ["pack", "fly", "stick", "stick", "stick"]


def test_the_check_pages_through_every_run_and_only_reads(deploy, monkeypatch):
    monkeypatch.setattr(compatibility, "PAGE_SIZE", 2)
    order = deploy().Order
    runs = [order(number=number).start() for number in range(6)]
    runs.pop().halt()
    deploy(STRANDING["reactor_renamed"][0])
    with captured_queries() as queries:
        assert [row.id for row, _ in stranded_runs()] == sorted(run.id for run in runs)
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


def test_the_unit_of_an_async_step_that_is_gone_can_be_undone(deploy):
    def define(**steps):
        return type("Mailer", (Reactor,), {"__qualname__": "test.<locals>.Mailer", **steps})

    unit = define(mail=async_step(lambda self: None))().run().results["mail"]
    define(other=step(lambda self: None))().run()
    assert drained(unit).status == "blocked"
    assert unit.undo().status == "undone"
