"""Parallel steps on a worker with default options, when its process dies or must be ended."""

import pytest

from tests.testapp.models import Effect
from tests.testapp.reactors import parallel_sagas as p

LONG_LEASE = {"LEASE": 3600}


def statuses(run, path):
    return list(run.execution.records.filter(path=path).values_list("status", flat=True))


def test_every_body_in_flight_at_a_crash_is_recorded_and_run_again(worker):
    script = {
        "run:b": "until=run:c until=run:d",
        "run:c": "until=never, ok",
        "run:d": "until=never, ok",
    }
    run = p.Exiting(script=script).start()
    worker(reactor=LONG_LEASE)
    assert run.wait(60).succeeded
    assert [statuses(run, path) for path in "bcd"] == [["interrupted", "completed"]] * 3


@pytest.mark.matrix_skip
def test_only_the_sibling_that_hangs_times_out(worker, eventually):
    run = p.Hanging(script={"run:c": "until=go"}).start()
    process = worker(reactor=LONG_LEASE)
    eventually(lambda: "cannot interrupt a step" in process.output)
    Effect.objects.record("go")
    assert (run.wait(60).failure.exception_class, run.failure.path) == ("TimeoutError", "b")
    assert Effect.objects.names(run.id)[-3:] == ["compensate:b", "undo:c", "undo:a"]
    assert Effect.objects.names(run.id).count("run:c") == 1


@pytest.mark.matrix_skip
def test_a_run_keeps_its_one_thread_until_its_last_plain_body_ends(worker, reached, eventually):
    first = p.Three(script={"run:d": "until=go"}).start()
    worker()
    eventually(lambda: statuses(first, "b") and statuses(first, "c"))
    second, beside = p.Three().start(), p.FiveNoOps().start()
    assert beside.wait(60).succeeded
    assert Effect.objects.names(second.id) == []
    Effect.objects.record("go")
    assert first.wait(60).succeeded
    assert second.wait(60).succeeded
