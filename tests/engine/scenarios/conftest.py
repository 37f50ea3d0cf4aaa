"""One pair of worker processes serves every scenario.

They listen to the queue "other" alone, so they leave the runs of the other two modes in peace.
"""

import pytest
from django.apps import apps

from tests.engine.scenarios.modes import MODES, Drained, InCaller, OnWorkers
from tests.support.spawning import Spawner
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def transactional_db(django_db_setup, django_db_blocker):
    """Real commits, cleared row by row: a flush is slow, and could deadlock with the workers."""
    with django_db_blocker.unblock():
        yield
        for app in ("django_reactor", "testapp"):
            for model in apps.get_app_config(app).get_models():
                model._base_manager.all().delete()


@pytest.fixture(scope="package")
def _worker_processes(django_db_setup, _session_redis, tmp_path_factory):
    spawn = Spawner(tmp_path_factory.mktemp("scenarios"))
    command = spawn(
        "reactor_worker", "other", "--processes", "2", "--threads", "3", reactor={"QUEUE": "other"}
    )
    try:
        eventually(lambda: command.output.count("is ready") >= 2, timeout=120)
        yield command
    finally:
        spawn.close()


@pytest.fixture
def workers(_worker_processes, settings):
    settings.DJANGO_REACTOR = {"QUEUE": "other"}
    before = len(_worker_processes.output)
    yield OnWorkers()
    print(_worker_processes.output[before:][-5000:])


@pytest.fixture
def caller():
    return InCaller()


@pytest.fixture
def drained():
    return Drained()


@pytest.fixture(params=MODES)
def mode(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["drained", "workers"])
def background(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["inline", "fan_out"])
def kind(request):
    """Which of the two maps."""
    return request.param
