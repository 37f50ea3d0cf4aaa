"""`django.tasks`, as Django documents it."""

import json
import logging
from datetime import timedelta
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.core import checks
from django.db import transaction
from django.tasks import default_task_backend, signals, task, task_backends
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.utils import timezone

from django_reactor import ReactorError, Run
from django_reactor.definition import registry
from django_reactor.models import Execution
from django_reactor.testing import drain
from django_reactor.worker.queues import choose_queues
from tests.tasks import jobs
from tests.tasks.settings import TASKS
from tests.testapp.models import Effect
from tests.testapp.reactors.api_sagas import ApiEcho

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _backend(settings, monkeypatch):
    """Its reactors are registered only for these tests."""
    monkeypatch.setattr(registry, "_plans", {plan.name: plan for plan in registry.all_plans()})
    settings.TASKS = TASKS
    from django_reactor.tasks import reactors

    for reactor in (reactors.Task, reactors.AsyncTask):
        registry.register(reactor._plan)


@pytest.fixture
def heard():
    """Each signal, with the status that it told of and the one that was stored by then."""
    heard, names = (
        [],
        {getattr(signals, f"task_{x}"): x for x in ("enqueued", "started", "finished")},
    )

    def hear(sender, signal, task_result, **details):
        stored = default_task_backend.get_result(task_result.id)
        heard.append((sender.__name__, names[signal], task_result.status, stored.status))

    for signal in names:
        signal.connect(hear)
    yield heard
    for signal in names:
        signal.disconnect(hear)


def done(result):
    drain()
    result.refresh()
    return result


def test_a_task_is_ready_and_then_has_its_result():
    result = jobs.add.enqueue(2, second=3)
    assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
    assert jobs.add.get_result(result.id) == result
    with pytest.raises(ValueError, match="not finished"):
        _ = result.return_value
    done(result)
    assert (result.status, result.return_value, result.errors) == ("SUCCESSFUL", 5, [])
    assert (result.args, result.kwargs, result.attempts) == ([2], {"second": 3}, 1)
    assert result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at
    assert all(result.worker_ids)


def test_values_are_normalised_as_json():
    given = {"$": (1, b"two"), "none": None}
    assert done(jobs.echo.enqueue(given)).return_value == {"$": [1, "two"], "none": None}
    with pytest.raises(TypeError, match="Unsupported type"):
        jobs.echo.enqueue(timezone.now())
    assert Execution.objects.count() == 1


@pytest.mark.parametrize(
    ("how", "path"),
    [
        ("raise", "json.decoder.JSONDecodeError"),
        ("exit", "builtins.SystemExit"),
        ("cancel", "asyncio.exceptions.CancelledError"),
        ("be unprintable", "tests.tasks.jobs.Unprintable"),
        ("halt", "django_reactor.definition.outcomes.Halt"),
        ("return an object", "builtins.TypeError"),
    ],
)
def test_an_error_fails_the_task_and_is_logged_once_with_its_traceback(how, path, caplog):
    result = done(jobs.go_wrong.enqueue(how))
    [error] = result.errors
    assert (result.status, result.attempts, error.exception_class_path) == ("FAILED", 1, path)
    assert error.traceback.startswith("Traceback")
    assert Run.get(result.id).failure.exception_class == error.exception_class.__name__
    [record] = [x for x in caplog.records if x.levelno == logging.ERROR]
    assert (record.name, record.exc_info[0]) == ("django.tasks", error.exception_class)
    with pytest.raises(ValueError, match="Task failed"):
        _ = result.return_value


@pytest.mark.parametrize(("how", "end"), [(jobs.echo, "SUCCESSFUL"), (jobs.go_wrong, "FAILED")])
def test_each_signal_is_sent_once_and_agrees_with_what_is_stored(heard, how, end):
    result = done(how.enqueue("raise"))
    Run.get(result.id).undo()
    result.refresh()
    assert result.status == end
    assert heard == [
        ("Backend", "enqueued", "READY", "READY"),
        ("Backend", "started", "RUNNING", "RUNNING"),
        ("Backend", "finished", end, end),
    ]


def test_a_task_that_is_called_off_fails_without_starting(heard):
    result = jobs.note.enqueue("sent")
    Run.get(result.id).halt("Not needed.")
    [error] = done(result).errors
    assert (error.exception_class, "Not needed." in error.traceback) == (ReactorError, True)
    assert [x[1:3] for x in heard] == [("enqueued", "READY"), ("finished", "FAILED")]
    assert not Effect.objects.exists()


def test_a_task_can_take_its_context():
    result = done(jobs.introspect.enqueue())
    assert result.return_value == [result.id, 1, "RUNNING", "RUNNING", 1]


def test_async_code_enqueues_an_async_task_and_reads_its_result():
    result = async_to_sync(jobs.count_later.aenqueue)()
    drain()
    async_to_sync(result.arefresh)()
    assert result.return_value == [1, 0]


def test_it_waits_for_run_after_and_keeps_its_priority_and_queue():
    later = jobs.add.using(
        run_after=timezone.now() + timedelta(hours=1), priority=7, queue_name="other"
    )
    result = later.enqueue(1)
    assert Execution.objects.values_list("priority", "queue").get() == (7, "other")
    assert jobs.add.get_result(result.id).task == later
    for seconds, status in ((3590, "READY"), (20, "SUCCESSFUL")):
        drain(until=seconds)
        result.refresh()
        assert result.status == status
    past = jobs.add.using(run_after=timezone.now() - timedelta(hours=1))
    assert done(past.enqueue(1)).return_value == 1


def test_higher_priorities_go_first():
    for priority in (-1, 0, 50):
        jobs.note.using(priority=priority).enqueue(str(priority))
    drain()
    assert [effect.name for effect in Effect.objects.order_by("id")] == ["50", "0", "-1"]


def test_it_is_enqueued_with_the_caller_s_transaction():
    with transaction.atomic():
        result = jobs.add.enqueue(1)
        transaction.set_rollback(True)
    with pytest.raises(TaskResultDoesNotExist):
        result.refresh()


def test_only_its_own_results_are_found():
    others = [jobs.add.using(backend="second").enqueue(1).id, str(ApiEcho(data=1).start().id)]
    for result_id in ("123", str(uuid4()), *others):
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(result_id)
    assert task_backends["second"].get_result(others[0]).backend == "second"
    with pytest.raises(TaskResultMismatch):
        jobs.echo.get_result(jobs.add.enqueue(1).id)


def test_what_no_worker_could_run_is_refused():
    with pytest.raises(InvalidTask, match="would not find"):
        task(jobs.undecorated).enqueue()
    with pytest.raises(InvalidTask, match="not valid for backend"):
        jobs.add.using(queue_name="nowhere")


def test_a_task_that_this_code_lacks_is_kept_for_code_that_has_it(monkeypatch):
    result = jobs.add.enqueue(1)
    with monkeypatch.context() as older:
        older.delattr(jobs, "add")
        drain()
        assert Run.get(result.id).status == "blocked"
    assert "tests.tasks.jobs.add cannot be imported" in done(result).errors[0].traceback
    Run.get(result.id).recover(background=True)
    assert done(result).return_value == 1


def test_a_task_and_its_result_outlast_the_removal_of_its_queue(settings):
    result = jobs.add.using(queue_name="other").enqueue(1, 2)
    settings.TASKS = {"default": TASKS["second"]}
    drain()
    result = jobs.add.get_result(result.id)
    assert (result.return_value, result.task.queue_name) == (3, "other")


def test_a_task_is_given_a_context_if_the_code_that_runs_it_takes_one(monkeypatch):
    result = jobs.echo.enqueue(7)

    def echo(context, value):
        return context.attempt, value

    echo.__qualname__ = "echo"
    monkeypatch.setattr(jobs, "echo", task(echo, takes_context=True))
    drain()
    result.refresh()
    assert result.return_value == [1, 7]


def test_a_task_is_kept_for_code_that_has_its_back_end(settings):
    result = jobs.add.using(backend="second").enqueue(1, 2)
    settings.TASKS = {"default": TASKS["default"]}
    drain()
    settings.TASKS = TASKS
    Run.get(result.id).recover(background=True)
    assert done(result).return_value == 3


def test_its_queues_are_checked_and_served(settings):
    settings.TASKS = {"default": {**TASKS["default"], "QUEUES": ["mail"]}}
    [error] = [x for x in checks.run_checks(tags=["django_reactor"]) if "TASKS" in x.msg]
    assert (error.id, "'mail'" in error.hint) == ("django_reactor.E003", True)
    assert "mail" in choose_queues([])
    assert default_task_backend.check() == []
    settings.INSTALLED_APPS = ["django.contrib.contenttypes"]
    assert [x.id for x in default_task_backend.check()] == ["django_reactor.E009"]


@pytest.mark.django_db(transaction=True)
def test_a_worker_runs_tasks_and_one_whose_process_dies_runs_again(worker, eventually):
    enqueued = [
        jobs.die_once.enqueue(),
        jobs.count_later.using(queue_name="other").enqueue(),
        jobs.go_wrong.enqueue("raise"),
    ]
    command = worker(env={"DJANGO_SETTINGS_MODULE": "tests.tasks.settings"})
    ends = {"die_once SUCCESSFUL", "count_later SUCCESSFUL", "go_wrong FAILED"}
    eventually(lambda: set(Effect.objects.values_list("name", flat=True)) == ends)
    assert (command.terminate(), Effect.objects.count()) == (0, 3)
    died, counted, failed = (default_task_backend.get_result(x.id) for x in enqueued)
    assert died.return_value == died.attempts >= 2
    assert died.started_at < died.last_attempted_at
    assert counted.return_value == [counted.attempts, 0]
    assert failed.errors[0].exception_class is json.JSONDecodeError
    assert command.output.count("json.decoder.JSONDecodeError") == 1
