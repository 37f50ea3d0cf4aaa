"""What the real Sentry SDK sends, with its default integrations."""

import django_rq
import pytest

from django_reactor.notifiers.rq import JOB_FUNCTION
from tests.observability.buggy import Buggy, BuggyFanOut, secret_forms
from tests.observability.tracker import Tracker

pytestmark = pytest.mark.matrix_skip

EITHER_WAY = pytest.mark.parametrize("sentry", [False, True], ids=["stock", "logs"], indirect=True)
STARS = "**********"


@pytest.fixture
def sentry(request, spawn, tmp_path):
    return Tracker(spawn, tmp_path / "events", getattr(request, "param", False))


def assert_no_secret(*texts):
    assert [form for form in secret_forms() for text in texts if form in text] == []


@EITHER_WAY
@pytest.mark.parametrize("where", ["caller", "worker"])
def test_a_bug_is_one_event_with_its_traceback_and_no_secret(sentry, where):
    if where == "caller":
        process = sentry.python("for how in 'refuse', 'flake', 'bug': buggy.Buggy(how=how).run()")
    else:
        for how in ("refuse", "flake", "bug"):
            Buggy(how=how).start()
        process = sentry.command("reactor_worker", "--burst", "--threads", 2)
    assert process.wait() == 0
    [event] = sentry.events
    *causes, error = event["exception"]["values"]
    assert (error["type"], error["value"]) == ("KeyError", f"'{STARS}'\nWith {STARS}.")
    frame = error["stacktrace"]["frames"][-1]
    assert (frame["module"], frame["function"]) == ("tests.observability.buggy", "charge")
    assert frame["context_line"].strip() == "raise error from group"
    assert {cause["type"]: cause["value"] for cause in causes} == {
        "ExceptionGroup": f"Both {STARS}",
        "GatewayError": f"{STARS} was refused",
        "FileNotFoundError": f"[Errno 2] {STARS}",
    }
    assert (event["tags"]["path"], event["tags"]["reactor"][-5:]) == ("charge", "Buggy")
    assert f"SELECT '{STARS}'" in str(event["breadcrumbs"])
    assert_no_secret(sentry.text, process.output)


def test_an_event_has_no_secret_of_the_run_before_it(sentry):
    Buggy(how="bug").start()
    Buggy(how="bug", key="another key").start()
    assert sentry.command("reactor_worker", "--burst").wait() == 0
    assert sentry.classes == ["KeyError"] * 2
    assert_no_secret(sentry.text)


def test_a_failure_that_its_caller_raises_has_no_secret_in_its_cause(sentry):
    process = sentry.python("buggy.Buggy(how='refuse').run().value")
    assert process.wait() == 1
    [event] = sentry.events
    assert event["exception"]["values"][0]["value"] == f"'{STARS}'"
    assert_no_secret(sentry.text, process.output)


@pytest.mark.slow
def test_ten_thousand_elements_on_several_workers_are_one_event_for_each_bug(sentry):
    run = BuggyFanOut(size=10_000).start()
    worker = sentry.command("reactor_worker", "--burst", "--processes", 2, "--threads", 2)
    assert worker.wait(280) == 0
    assert len(run.refresh().value.failures) == 10_000
    assert sentry.classes == ["KeyError", "ZeroDivisionError"]


@EITHER_WAY
def test_a_crash_of_a_run_is_one_event(sentry):
    run = Buggy(how="exit").start()
    worker = sentry.command("reactor_worker", "--burst")
    assert worker.wait() == 0
    assert run.refresh().succeeded
    assert sentry.classes == ["SystemExit"]
    assert f"SystemExit: Enough of {STARS}." in worker.output
    assert_no_secret(sentry.text, worker.output)


def test_so_it_is_under_a_stock_rqworker(sentry, eventually):
    Buggy(how="exit").start()
    worker = sentry.command("rqworker", "--burst")
    eventually(lambda: "done, quitting" in worker.output)
    assert sentry.classes == ["SystemExit"]
    queue = django_rq.get_queue()
    [job] = map(queue.fetch_job, queue.failed_job_registry.get_job_ids())
    assert f"SystemExit: Enough of {STARS}." in job.latest_result().exc_string
    assert_no_secret(sentry.text, worker.output, job.latest_result().exc_string)


def test_and_with_redis_down_where_the_worker_lives_on(sentry, redis_server):
    redis_server.stop()
    run = Buggy(how="exit").start()
    assert sentry.command("reactor_worker", "--burst").wait() == 0
    assert run.refresh().succeeded
    assert sentry.classes == ["SystemExit"]


def test_and_when_the_job_crashes_before_it_has_a_run(sentry):
    django_rq.enqueue(JOB_FUNCTION, "no id", "default")
    assert sentry.command("reactor_worker", "--burst").wait() == 0
    assert sentry.classes == ["ValueError"]
