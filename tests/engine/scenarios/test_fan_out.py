"""What is particular to elements that run on workers, at the same time."""

import os
import random
from collections import Counter
from itertools import accumulate
from threading import Event
from types import SimpleNamespace

import django_rq
import pytest

from django_reactor.engine.execute import execute_on_worker
from django_reactor.engine.executors import pacing
from django_reactor.models import Execution
from django_reactor.storage.queueing import claims
from tests.engine.scenarios.modes import assert_did, did, element_statuses, outstanding, paths
from tests.testapp.models import Effect
from tests.testapp.reactors import scenarios as s


def test_a_fan_out_hands_the_run_to_workers(caller):
    run = s.FanOut().run()
    assert (run.status, did(run)) == ("queued", ["run:a"])
    assert caller.settle(run).succeeded


def test_elements_run_at_once_and_their_results_keep_the_sources_order(workers):
    script = {"run:b[0].q": "until=run:b[1].q", "run:b[1].p": "until=run:b[2].q"}
    run = workers.run(s.PairFanOut(script=script))
    assert list(run.results["b"]) == ["b[0].q", "b[1].q", "b[2].q"]
    assert did(run).index("run:b[2].q") < did(run).index("run:b[1].q")


def test_no_more_elements_run_at_once_than_concurrency_allows(workers):
    script = {f"run:b[{index}].p": "nap=0.05" for index in range(12)}
    script["run:b[0].p"] = "until=run:b[1].p"
    run = workers.run(s.NarrowFanOut(items=list(range(12)), script=script))
    in_flight = accumulate(1 if event.endswith(".p") else -1 for event in did(run)[1:-1])
    assert (run.status, max(in_flight)) == ("completed", 2)


def test_an_element_in_flight_finishes_and_is_undone_before_earlier_steps(workers):
    script = {"run:b[0].p": "until=compensate:b[1].p", "run:b[1].p": "until=run:b[0].p fail"}
    run = workers.run(s.PairFanOut(items=[0, 1], script=script))
    assert did(run)[3:] == [
        *("compensate:b[1].p", "run:b[0].q"),
        *("undo:b[0].q", "undo:b[0].p", "undo:a"),
    ]
    assert run.failure.index == 1


@pytest.mark.parametrize("first", ["halt", "fail"])
def test_a_failure_before_the_map_settles_beats_a_halt(workers, eventually, first):
    second = "fail" if first == "halt" else "halt"
    script = {"run:b[0].p": f"until=go {second}", "run:b[1].p": f"until=run:b[0].p {first}"}
    run = s.FanOut(items=[0, 1], script=script).start()
    eventually(lambda: element_statuses(run)[1:] in (["halted"], ["failed"]))
    Effect.objects.record("go")
    assert workers.settle(run).status == "failed"
    assert run.failure.index == (0 if second == "fail" else 1)
    assert did(run)[-1] == "undo:a"


def test_workers_share_a_rollback_and_end_it_before_earlier_steps(workers):
    script = {"run:c": "fail", "undo:b[2].p": "until=undo:b[0].p"}
    run = workers.run(s.FanOut(script=script))
    assert run.rollback_failures == []
    assert sorted(paths(run, "undo")[:-1]) == ["b[0].p", "b[1].p", "b[2].p"]
    assert did(run)[-1] == "undo:a"


def test_a_parked_element_holds_no_share_of_concurrency_and_rolls_back(background):
    script = {"run:b[1].q": "fail"}
    run = background.run(s.SleepingFanOut(items=[s.HOUR, 0], script=script))
    assert_did(
        run,
        "run:a run:b[0].p run:b[1].p run:b[1].q compensate:b[1].q undo:b[1].p undo:b[0].p undo:a",
    )


def test_sleeping_elements_wake_in_their_own_time(drained):
    run = drained.run(s.SleepingFanOut(items=[3 * s.HOUR, s.HOUR, 2 * s.HOUR]))
    assert_did(run, "run:a run:b[0].p run:b[1].p run:b[2].p run:b[1].q run:b[2].q run:b[0].q run:c")
    assert list(run.results["b"]) == ["b[0].q", "b[1].q", "b[2].q"]


def test_an_element_that_is_due_as_soon_as_it_parks_repeats_nothing(background):
    run = background.run(s.BlinkingFanOut(items=list(range(20))))
    every = [f"b[{index}].{name}" for index in range(20) for name in "pq"]
    assert sorted(paths(run, "run")) == sorted(["a", *every, "c"])


def test_an_element_parked_between_attempts_is_compensated_when_another_fails(background):
    script = {"run:b[0].q": f"retry-after={s.HOUR}", "run:b[1].p": "fail"}
    assert_did(
        background.run(s.RetriedMaps["fan_out"](script=script)),
        "run:a run:b[0].p run:b[0].q run:b[1].p compensate:b[1].p",
        "compensate:b[0].q undo:b[0].p undo:a",
    )


def test_paused_elements_roll_back_when_another_fails(mode):
    run = mode.run(s.PausedMaps["fan_out"](script={"run:b[1].q": "fail"}))
    assert sorted(run.interrupts) == ["b[0].ask", "b[1].ask", "b[2].ask"]
    assert_did(
        mode.resume(run, "b[1].ask"),
        "run:a run:b[0].p run:b[1].p run:b[2].p run:b[1].q compensate:b[1].q undo:b[1].p",
        "undo:b[2].p undo:b[0].p undo:a",
    )
    assert (run.status, run.interrupts) == ("failed", [])


def test_nested_fan_outs_larger_than_the_pool_finish_and_roll_back(workers):
    run = workers.run(s.NestedFanOut(items=list(range(8)), script={"run:c": "fail"}))
    every = sorted(["a", *(f"b[{i}].m[{j}].p" for i in range(8) for j in range(8))])
    assert sorted(paths(run, "run")) == [*every, "c"]
    assert sorted(paths(run, "undo")) == every
    assert did(run)[-1] == "undo:a"


def test_a_caller_undoes_a_fan_out_with_no_worker(drained):
    run = drained.run(s.NestedFanOut(items=[0, 1], script={"undo:b[1].m[0].p": "fail, ok"}))
    undone = ["c", "b[1].m[1].p", "b[1].m[0].p", "b[0].m[1].p", "b[0].m[0].p", "a"]
    assert (run.undo().status, paths(run, "undo")) == ("undone", undone)
    assert outstanding(run) == [("b", "b[1].m[0].p", 0, "undo")]
    assert paths(run.undo(), "undo") == [*undone, "b[1].m[0].p"]


def test_elements_run_on_their_own_queue(workers, settings, eventually):
    settings.DJANGO_REACTOR = {}
    run = s.FanOutToOtherQueue(items=[0]).start()
    # This worker stops once it has fanned out, even if the element ends before the run has parked.
    fanned_out = Execution.objects.filter(id=run.id, has_side_rows=True)
    execute_on_worker(claims.claim(run.id), SimpleNamespace(is_set=fanned_out.exists))
    eventually(lambda: element_statuses(run) == ["succeeded"])
    assert Effect.objects.get(name="run:b[0].p").pid != os.getpid()
    eventually(lambda: "'default'" in run.refresh().waiting_for)


def test_a_caller_undoes_a_fan_out_that_no_worker_is_left_to_finish(drained):
    run = s.FanOut().start()
    execute_on_worker(claims.claim(run.id), Event())
    assert (run.refresh().status, did(run)) == ("waiting", ["run:a"])
    assert run.undo().status == "undone"
    assert_did(drained.settle(run), "run:a undo:a")


@pytest.mark.parametrize(("rival", "done"), [(True, 1), (False, 5)])
def test_a_lane_gives_way_after_its_batch_only_if_a_run_is_waiting(
    drained, monkeypatch, rival, done
):
    monkeypatch.setattr(pacing, "BATCH_SECONDS", 0)
    monkeypatch.setattr(pacing, "TURN_SECONDS", 1e6)
    run = s.CheapFanOut(items=[1] * 5).start()
    execute_on_worker(claims.claim(run.id), Event())
    if rival:
        s.FanOut().start()
    execute_on_worker(claims.claim(Execution.objects.get(kind="lane").id), Event())
    assert element_statuses(run).count("succeeded") == done
    assert len(drained.settle(run).results["b"]) == 5


@pytest.mark.matrix_skip
def test_the_work_in_redis_does_not_grow_with_the_map(workers):
    queue = django_rq.get_queue("other")
    run = s.CheapFanOut(items=[1] * 300).start()
    jobs, lanes = [], []
    while run.refresh().status in ("queued", "running", "waiting"):
        jobs.append(queue.count)
        lanes.append(Execution.objects.filter(kind="lane", finished_at=None).count())
    assert len(run.results["b"]) == 300
    assert max(jobs) < 64
    assert 0 < max(lanes) < 16


def shuffled_script(seed, size):
    chance = random.Random(seed)
    script = {
        f"run:b[{index}].{name}": f"nap={chance.choice([0, 0, 0.002, 0.01, 0.03])}"
        for index in range(size)
        for name in "pq"
    }
    for failing in chance.sample(sorted(script), chance.choice([1, 1, 2])):
        script[failing] += " fail"
    return script


def assert_nothing_is_left_in_place(run):
    script = run.inputs["script"]
    failed = [path for path in paths(run, "run") if "fail" in script.get(f"run:{path}", "")]
    assert (run.status, run.rollback_failures) == ("failed", [])
    assert run.failure.path in failed
    assert max(Counter(did(run)).values()) == 1
    assert sorted(paths(run, "compensate")) == sorted(failed)
    assert set(paths(run, "undo")) == set(paths(run, "run")) - set(failed)
    assert did(run)[-1] == "undo:a"
    assert set(element_statuses(run)) <= {"undone", "failed", "never_started"}


@pytest.mark.slow
@pytest.mark.postgresql
def test_no_succeeded_element_escapes_rollback_whatever_the_order_and_timing(workers):
    for wave in range(0, 100, 4):
        # Few enough at once that each run's elements overlap, and with delays to shuffle the jobs.
        runs = [
            s.PairFanOut(items=list(range(5)), script=shuffled_script(seed, 5)).start(
                delay=random.Random(seed).random() / 50
            )
            for seed in range(wave, wave + 4)
        ]
        for run in runs:
            assert_nothing_is_left_in_place(workers.settle(run))
