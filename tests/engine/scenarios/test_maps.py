"""What holds for inline maps and fan-outs alike."""

import pytest

from django_reactor.engine.executors.pacing import MAX_BATCH
from tests.engine.scenarios.modes import assert_did, element_statuses, outstanding, paths
from tests.testapp.models import Account, Effect, Widget
from tests.testapp.reactors import scenarios as s

ALL_RAN = "run:a run:b[0].p run:b[1].p run:b[2].p"
ALL_UNDONE = "undo:b[2].p undo:b[1].p undo:b[0].p undo:a"


def test_a_failed_element_rolls_back_then_the_others_highest_first(mode, kind):
    run = mode.run(s.PairMaps[kind](items=[0, 1, 2, 3], script={"run:b[2].q": "fail"}))
    assert_did(
        run,
        "run:a run:b[0].p run:b[0].q run:b[1].p run:b[1].q run:b[2].p run:b[2].q",
        "compensate:b[2].q undo:b[2].p",
        "undo:b[1].q undo:b[1].p undo:b[0].q undo:b[0].p undo:a",
    )
    assert (run.failure.step, run.failure.path, run.failure.index) == ("b", "b[2].q", 2)
    assert element_statuses(run) == ["undone", "undone", "failed", "never_started"]


def test_a_later_failure_undoes_every_element_in_the_maps_place(mode, kind):
    run = mode.run(s.Maps[kind](script={"run:c": "fail"}))
    assert_did(run, ALL_RAN, "run:c compensate:c", ALL_UNDONE)


def test_a_manual_undo_undoes_every_element(mode, kind):
    run = mode.run(s.Maps[kind]())
    assert list(run.results["b"]) == ["b[0].p", "b[1].p", "b[2].p"]
    assert_did(mode.undo(run), ALL_RAN, "run:c undo:c", ALL_UNDONE)
    assert (run.status, element_statuses(run)) == ("undone", ["undone"] * 3)


def test_when_every_element_would_fail_only_the_first_starts(mode, kind):
    run = mode.run(s.Maps[kind](script={f"run:b[{index}].p": "fail" for index in range(3)}))
    assert_did(run, "run:a run:b[0].p compensate:b[0].p undo:a")


def test_without_fail_fast_a_failed_element_is_rolled_back_once(mode, kind):
    run = mode.run(s.TolerantMaps[kind](script={"run:b[1].q": "fail", "run:c": "fail"}))
    assert_did(
        run,
        "run:a run:b[0].p run:b[0].q run:b[1].p run:b[1].q compensate:b[1].q undo:b[1].p",
        "run:b[2].p run:b[2].q run:c compensate:c",
        "undo:b[2].q undo:b[2].p undo:b[0].q undo:b[0].p undo:a",
    )


def test_without_fail_fast_the_results_tell_each_outcome(mode, kind):
    run = mode.run(s.DescribedMaps[kind](items=[7, 8, 9], script={"run:b[1].p": "fail"}))
    assert run.succeeded
    assert run.results["b"] == {
        "values": ["b[0].p", "b[2].p"],
        "count": 2,
        "outcomes": [
            (0, 7, "succeeded", "b[0].p"),
            (1, 8, "failed", None),
            (2, 9, "succeeded", "b[2].p"),
        ],
        "failures": [(1, "b[1].p", "boom")],
    }


def test_without_fail_fast_a_map_succeeds_though_every_element_fails(mode, kind):
    run = mode.run(s.TolerantMaps[kind](items=[0], script={"run:b[0].p": "fail"}))
    assert (run.status, list(run.results["b"])) == ("completed", [])


def test_a_hook_that_fails_in_a_tolerated_element_is_reported_and_stays_outstanding(mode, kind):
    script = {"run:b[0].q": "fail", "undo:b[0].p": "fail, ok"}
    run = mode.run(s.TolerantMaps[kind](items=[0], script=script))
    assert (run.status, outstanding(run)) == ("completed", [("b", "b[0].p", 0, "undo")])
    assert_did(
        mode.undo(run),
        "run:a run:b[0].p run:b[0].q compensate:b[0].q undo:b[0].p run:c",
        "undo:c undo:b[0].p undo:a",
    )
    assert run.rollback_failures == []


def test_one_elements_failed_undo_stops_no_other_and_is_tried_again_alone(mode, kind):
    run = mode.run(s.Maps[kind](script={"run:c": "fail", "undo:b[1].p": "fail, ok"}))
    assert_did(run, ALL_RAN, "run:c compensate:c", ALL_UNDONE)
    assert outstanding(run) == [("b", "b[1].p", 1, "undo")]
    assert run.failure.rollback_failures == run.rollback_failures

    assert_did(mode.undo(run), ALL_RAN, "run:c compensate:c", ALL_UNDONE, "undo:b[1].p")
    assert (outstanding(run), element_statuses(run)) == ([], ["undone"] * 3)


def test_the_failed_elements_own_failed_hook_is_not_repeated_until_undo(mode, kind):
    script = {"run:b[1].p": "fail", "compensate:b[1].p": "fail, ok"}
    first = "run:a run:b[0].p run:b[1].p compensate:b[1].p undo:b[0].p undo:a"
    run = mode.run(s.Maps[kind](script=script))
    assert_did(run, first)
    assert outstanding(run) == [("b", "b[1].p", 1, "compensate")]
    assert_did(mode.undo(run), first, "compensate:b[1].p")
    assert outstanding(run) == []


def test_a_collect_that_raises_fails_the_map_and_undoes_every_element(mode, kind):
    run = mode.run(s.BadCollectMaps[kind]())
    assert_did(run, ALL_RAN, ALL_UNDONE)
    assert (run.failure.step, run.failure.exception_class) == ("b", "ZeroDivisionError")


def test_an_empty_map_succeeds_and_has_nothing_to_undo(mode, kind):
    run = mode.run(s.Maps[kind](items=[]))
    assert (list(run.results["b"]), len(run.results["b"])) == ([], 0)
    assert_did(mode.undo(run), "run:a run:c undo:c undo:a")
    assert run.rollback_failures == []


def test_a_map_of_one_item_runs_and_undoes_it(mode, kind):
    run = mode.run(s.Maps[kind](items=[5], script={"run:c": "fail"}))
    assert_did(run, "run:a run:b[0].p run:c compensate:c undo:b[0].p undo:a")


def test_an_elements_skipped_step_is_not_undone(mode, kind):
    run = mode.undo(mode.run(s.Maps[kind](script={"run:b[1].p": "skip"})))
    assert_did(run, ALL_RAN, "run:c undo:c undo:b[2].p undo:b[0].p undo:a")


def test_a_halt_in_an_element_ends_the_run_even_without_fail_fast(mode, kind):
    run = mode.run(s.TolerantMaps[kind](script={"run:b[1].p": "halt"}))
    assert_did(run, "run:a run:b[0].p run:b[0].q run:b[1].p")
    assert (run.status, run.reason) == ("halted", "enough")


def test_an_element_retries_its_own_step_and_repeats_no_other(mode, kind):
    run = mode.run(s.RetriedMaps[kind](items=[0, 1], script={"run:b[1].q": "fail, fail, ok"}))
    assert_did(run, "run:a run:b[0].p run:b[0].q run:b[1].p", "run:b[1].q " * 3, "run:c")


def test_a_generator_is_read_once_however_often_the_run_parks(mode, kind):
    run = mode.run(s.GeneratorMaps[kind](items=[4, 5], script={"run:b[0].q": "fail, ok"}))
    assert list(run.results["b"]) == ["b[0].q", "b[1].q"]
    mode.undo(run)
    assert Effect.objects.names("") == ["source", "yield:4", "yield:5"]


def test_a_source_that_raises_part_way_starts_no_element(mode, kind):
    run = mode.run(s.GeneratorMaps[kind](script={"yield:2": "fail"}))
    assert_did(run, "run:a undo:a")
    assert (run.failure.step, element_statuses(run)) == ("b", [])


def test_a_source_that_is_no_iterable_fails_the_map(mode, kind):
    run = mode.run(s.NotIterableMaps[kind]())
    assert_did(run, "run:a undo:a")
    assert (run.failure.step, "int" in run.failure.reason) == ("b", True)


def test_a_queryset_is_fixed_in_its_order_when_the_map_starts(mode, kind):
    Widget.objects.bulk_create(Widget(name=name) for name in "cab")
    assert list(mode.run(s.QuerySetMaps[kind]()).results["b"]) == ["a", "b", "c"]


def test_a_manager_is_a_source(mode, kind):
    Widget.objects.create(name="stray")
    Widget.objects.create(name="owned", account=Account.objects.create())
    assert list(mode.run(s.ManagerMaps[kind]()).results["b"]) == ["owned"]


def test_each_element_gets_its_item_its_defaults_and_its_index(mode, kind):
    run = mode.run(s.PositiveMaps[kind](items=[5, 6]))
    assert list(run.results["b"]) == [(5, 2, 0), (6, 2, 1)]


def test_an_invalid_item_fails_its_element_before_any_of_its_steps(mode, kind):
    run = mode.run(s.PositiveMaps[kind](items=[5, -1, 6]))
    assert_did(run, "run:a run:b[0].p undo:b[0].p undo:a")
    failure = run.failure
    assert (failure.step, failure.index, failure.exception_class) == ("b", 1, "InputError")


def test_a_later_step_reads_the_results(mode):
    value = mode.run(s.ReadMap(items=[4, 5])).value
    assert (value["values"], value["count"], value["failures"]) == (["b[0].p", "b[1].p"], 2, [])


@pytest.mark.slow
@pytest.mark.matrix_skip
@pytest.mark.parametrize(
    ("reactor", "where"),
    [(s.CheapMap, "caller"), (s.CheapFanOut, "workers")],
    ids=["inline", "fan_out"],
)
def test_ten_thousand_elements_roll_back_whole_when_the_last_fails(request, reactor, where):
    size = 10_000
    run = reactor(items=[1] * (size - 1) + [0])
    run = request.getfixturevalue(where).begin(run).wait(280)

    assert (run.status, run.failure.index, run.rollback_failures) == ("failed", size - 1, [])
    trace = [str(entry) for entry in run.trace]
    ran = {event for event in trace if event.startswith("run:b[")} - {f"run:b[{size - 1}].p"}
    undone = [event for event in trace if event.startswith("undo:b[")]
    assert sorted(undone) == sorted(event.replace("run:", "undo:") for event in ran)
    assert set(element_statuses(run)[:-1]) <= {"undone", "never_started"}
    assert (trace[-1], paths(run, "undo")) == ("undo:a", ["a"])
    if reactor is s.CheapMap:
        assert undone == [f"undo:b[{index}].p" for index in reversed(range(size - 1))]
    else:
        # Each of the other five lanes may have held a batch that it had not begun.
        assert len(undone) >= size - 1 - 5 * MAX_BATCH
    row = {**vars(run.execution), "inputs": "", "_state": ""}
    assert len(str(row)) < 20_000
