"""Steps side by side. A body that waits `until=` a sibling has begun proves an overlap."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections

from django_reactor import DefinitionError, InvalidState, Reactor, Run, step
from django_reactor.models import Hold
from django_reactor.testing import drain
from tests.engine.scenarios.modes import assert_did, did, paths
from tests.support.waiting import eventually
from tests.testapp.models import Effect
from tests.testapp.reactors import parallel_sagas as p

RING = {"run:b": "until=run:c", "run:c": "until=run:d", "run:d": "until=run:b"}
shared_writes = pytest.mark.skipif(connection.vendor == "sqlite", reason="it has one writer")


def hooks(run):
    return " ".join(event for event in did(run) if event.startswith(("undo", "compensate")))


def recorded(run, path):
    eventually(run.execution.records.filter(path=path, attempt__gt=0).exists)


def release(name):
    Effect.objects.record(name)


@pytest.fixture
def under_way(background_thread, mode):
    """Begins a run, and gives it with the function that waits until it rests."""

    def begin(reactor):
        future = background_thread(lambda: mode.run(reactor))
        first = eventually(Effect.objects.first)
        return Run.get(first.run), lambda: future.result().refresh()

    return begin


@pytest.fixture
def background_thread():
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit
        thread.submit(connections.close_all)


@pytest.mark.parametrize("reactor", [p.Three, p.Mixed])
def test_bodies_overlap_between_two_barriers(mode, reactor):
    run = mode.run(reactor(script=RING))
    first, *group, last = paths(run, "run")
    assert (run.value, first, sorted(group), last) == ("z", "a", ["b", "c", "d"], "z")


def test_they_overlap_under_arun():
    assert asyncio.run(p.Mixed(script=RING).arun()).succeeded


def test_wiring_alone_decides_and_timing_never_shows_in_the_results(mode):
    run = mode.run(p.Wired(script={"run:a": "until=run:c nap=0.05"}))
    assert (run.value, paths(run, "run")[-1]) == (["a", "b"], "b")


def test_nobody_overtakes_an_approval(mode):
    run = mode.run(p.Approved())
    assert (run.status, did(run)) == ("paused", ["run:a"])


def test_five_no_ops_cost_no_more_commits_than_in_sequence():
    assert p.FiveNoOps().run().execution.version <= p.FiveNoOpsInSequence().run().execution.version


def test_more_siblings_than_can_overlap_take_turns(mode):
    assert len(mode.run(p.Wide()).trace) == 70


def test_they_are_undone_in_reverse_order_of_ending(under_way):
    script = {"run:b": "until=1", "run:c": "until=2 fail", "run:d": "until=3 fail"}
    run, rested = under_way(p.Three(script=script))
    eventually(lambda: len(did(run)) == 4)
    for gate, path in ("3", "d"), ("1", "b"):
        release(gate)
        recorded(run, path)
    assert hooks(run) == ""
    with pytest.raises(InvalidState):
        run.halt()
    release("2")
    assert (rested().status, rested().failure.path) == ("failed", "d")
    assert hooks(run) == "compensate:c undo:b compensate:d undo:a"


@pytest.mark.parametrize(("reactor", "sibling"), [(p.Branches, ""), (p.Nested, "b.q")])
def test_after_a_failure_no_branch_starts_anything(under_way, reactor, sibling):
    script = {"run:b.p": "until=run:c.p fail", "run:b.q": "until=go", "run:c.p": "until=go"}
    run, rested = under_way(reactor(script=script))
    recorded(run, "b.p")
    release("go")
    assert rested().failure.path == "b.p"
    assert sorted(paths(run, "run")) == sorted(filter(None, ["a", "b.p", "c.p", sibling]))
    assert hooks(run) == f"undo:c.p {'undo:b.q ' * bool(sibling)}compensate:b.p undo:a"


def test_a_failure_beats_an_earlier_halt(under_way):
    script = {"run:b": "until=run:c halt", "run:c": "until=go fail"}
    run, rested = under_way(p.Three(script=script))
    recorded(run, "b")
    release("go")
    assert (rested().status, rested().failure.path) == ("failed", "c")
    assert "compensate:b" in hooks(run)


@pytest.mark.parametrize(("request_", "status"), [("halt", "halted"), ("undo", "undone")])
def test_a_request_lets_bodies_finish(mode, request_, status):
    script = {"run:b.p": f"until=run:c.p ask={request_}", "run:c.p": "until=accepted"}
    run = mode.run(p.Branches(script=script))
    assert (run.status, sorted(paths(run, "run"))) == (status, ["a", "b.p", "c.p"])
    assert sorted(paths(run, "undo")) == ["a", "b.p", "c.p"] * (request_ == "undo")


def test_a_long_body_is_told_of_a_failed_sibling(mode):
    run = mode.run(p.Cancelling(script={"run:c": "until=run:b fail"}))
    assert hooks(run) == "undo:b compensate:c undo:a"


def test_a_retry_does_not_wait_for_a_sibling(mode):
    script = {"run:b": "fail, fail, ask=nothing", "run:c": "until=refused"}
    assert mode.run(p.Retrying(script=script)).succeeded


def test_wake_ends_a_delay_beside_a_running_body(under_way):
    run, rested = under_way(p.RetryingLate(script={"run:b": "fail, ok", "run:c": "until=go"}))
    recorded(run, "b")
    run.wake()
    eventually(lambda: paths(run, "run").count("b") == 2)
    release("go")
    assert rested().succeeded


def test_a_step_that_waits_to_retry_is_compensated(mode):
    run = mode.run(p.RetryingLate(script={"run:b": "fail", "run:c": "until=run:b nap=0.1 fail"}))
    assert (run.failure.path, sorted(paths(run, "compensate"))) == ("c", ["b", "c"])


def test_a_payload_is_taken_beside_a_running_body(mode):
    assert mode.run(p.Asking(script={"run:c": "ask=b until=run:d"})).succeeded


def test_it_pauses_only_when_nothing_can_run(mode):
    run = mode.run(p.Asking())
    assert (run.status, paths(run, "run")) == ("paused", ["a", "c"])
    assert_did(mode.resume(run, "b"), "run:a run:c run:d run:z")


def test_a_sleep_ends_beside_a_running_body(background):
    assert background.run(p.Sleeping(script={"run:c": "until=run:d"})).succeeded


def test_a_caller_leaves_a_sleep_to_a_worker_once_the_rest_is_done():
    run = p.Sleeping().run()
    assert paths(run, "run") == ["a", "c"]
    drain()
    assert run.refresh().succeeded


def test_a_deadline_fires_beside_a_running_body(mode):
    run = mode.run(p.Bounded())
    assert (run.failure.exception_class, hooks(run)) == ("DeadlineExceeded", "undo:c undo:a")


def test_the_runs_deadline_starts_nothing_more():
    run = p.Branches(script={"run:b.p": "nap=1.1", "run:c.p": "nap=1.1"}).run(deadline=1)
    assert run.failure.exception_class == "DeadlineExceeded"
    assert sorted(paths(run, "undo")) == sorted(paths(run, "run")) == ["a", "b.p", "c.p"]


def test_past_a_pivot_it_blocks_and_goes_on_when_recovered(mode, under_way):
    script = {"run:b": "until=run:c.p fail, ok", "run:c.p": "until=go"}
    run, rested = under_way(p.PastAPivot(script=script))
    recorded(run, "b")
    release("go")
    assert (rested().status, rested().failure.path, hooks(run)) == ("blocked", "b", "")
    assert "c.q" not in paths(run, "run")
    assert mode.recover(run).succeeded
    assert sorted(paths(run, "run")) == ["a", "b", "b", "c.p", "c.q", "z"]


def test_a_pivot_in_a_branch_does_not_protect_it_from_a_sibling(under_way):
    run, rested = under_way(p.PivotWithin(script={"run:b.q": "fail", "run:c": "until=go fail"}))
    recorded(run, "b.q")
    release("go")
    assert (rested().status, rested().failure.path, rested().reason) == ("failed", "c", "")
    assert hooks(run) == "compensate:b.q undo:b.p compensate:c undo:a"


def test_a_tolerated_failure_stops_only_its_own_element(mode):
    script = {"run:b[0].p": "until=run:b[0].q fail", "run:c.p": "until=run:b[1].p"}
    run = mode.run(p.Tolerant(script=script))
    assert run.succeeded
    assert sorted(hooks(run).split()) == ["compensate:b[0].p", "undo:b[0].q"]


def test_they_overlap_within_an_element(mode, kind):
    script = {f"run:b[{n}].p": f"until=run:b[{n}].q" for n in range(3)}
    run = mode.run(p.InElements[kind](script={**script, "run:z": "fail"}))
    assert sorted(paths(run, "undo")) == sorted(paths(run, "run")[:-1])
    assert len(paths(run, "undo")) == 7


@pytest.mark.parametrize(("cue", "path"), [("fail", "c"), ("halt", "b[0].p")])
def test_a_fan_out_beside_an_ending_is_stopped_first(workers, cue, path):
    script = {
        "run:b[0].p": "until=go" + " fail" * (cue == "halt"),
        "run:c": f"until=run:b[0].p {cue}",
    }
    run = p.FanOutBeside(script=script).start()
    recorded(run, "c")
    eventually(lambda: run.refresh().execution.token is None)
    assert hooks(run) == ""
    release("go")
    assert (workers.settle(run).status, run.failure.path) == ("failed", path)
    assert sorted(paths(run, "run")) == ["a", "b[0].p", "c"]
    assert len(hooks(run).split()) == 3


@pytest.mark.parametrize("reactor", [p.Locking, p.Borrowing])
def test_siblings_are_separate_holders_of_a_lock(mode, reactor):
    run = mode.run(reactor())
    assert run.succeeded
    assert [event[:3] for event in did(run)[1:-1]] == ["run", "out", "lef"] * 3
    assert not Hold.objects.exists()


def test_a_hook_gets_the_lock_of_a_branch_that_was_cut_off(under_way):
    script = {"run:go": "until=run:c.q", "run:b.p": "ask=undo", "run:c.q": "until=accepted"}
    run, rested = under_way(p.KeptFromAHook(script=script))
    assert (rested().status, rested().rollback_failures) == ("undone", [])
    assert sorted(paths(run, "undo")) == sorted(paths(run, "run"))
    assert not Hold.objects.exists()


def test_an_atomic_sibling_commits_with_its_record_or_not_at_all(mode):
    run = mode.run(p.Atomic(script={"run:d": "fail"}))
    assert (run.failure.path, "d" in paths(run, "run")) == ("d", False)
    assert sorted(paths(run, "undo")) == sorted(paths(run, "run")) == ["a", "b", "c"]


@shared_writes
def test_an_atomic_sibling_holds_up_no_commit(under_way):
    run, rested = under_way(p.Atomic(script={"run:b": "until=go"}))
    recorded(run, "c"), recorded(run, "d")
    release("go")
    assert rested().succeeded


def test_an_id_that_needs_two_siblings_is_known_when_both_have_ended():
    run = p.Correlated().run()
    assert Run.deliver("b c", "early").id == run.id


def test_a_caller_that_ends_lets_the_other_bodies_finish():
    script = {"run:b": "until=run:c ctrl-c", "run:c": "until=run:b nap=0.1"}
    with pytest.raises(KeyboardInterrupt):
        p.Three(script=script).run()
    run = Run.get(Effect.objects.first().run)
    assert run.status == "aborted"
    assert sorted(hooks(run.undo()).split()) == ["compensate:b", "undo:a", "undo:c", "undo:d"]


def test_one_branch_is_undone_alone():
    run = p.Branches().run().undo(only="b")
    assert (run.status, hooks(run)) == ("completed", "undo:b.q undo:b.p")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parallel": True, "pivot": True}, "Remove parallel=True"),
        ({"parallel": 1}, "True or False"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(DefinitionError, match=message):

        class Mistaken(Reactor):
            a = step(lambda self: 1, **options)


def test_a_step_class_can_say_so_itself_and_have_a_deadline():
    class Hasty(p.Act):
        parallel, deadline = True, 60

    reactor = p.group("Hasty", b=step(Hasty), c=step(Hasty), d=step(Hasty))
    assert reactor(script=RING).run().succeeded
    run = reactor(script={"run:b": "snooze=3600"}).start()
    drain()
    assert run.refresh().failure.exception_class == "DeadlineExceeded"
