"""Fixtures for every test. Each pytest process has a database and a Redis to itself."""

import gc
import os
import secrets
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection
from django.test import override_settings
from redis import Redis

from devtools import servers
from django_reactor import notifiers
from tests.support import costs, waiting
from tests.support.spawning import Spawner

SPAWNER = pytest.StashKey[Spawner]()

# Container images set this, and each spawned process would then compile the project anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_configure(config):
    """Name the test database so that runs never collide, and other processes can open it."""
    name = f"test_reactor_{secrets.token_hex(4)}"
    if connection.vendor == "sqlite":
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        name = str(Path(folder.name, name))
    connection.settings_dict["TEST"]["NAME"] = name


def pytest_collection_finish():
    """Spare the collector all that has been imported, which it would go through again and again."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spawn" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("postgresql") and connection.vendor != "postgresql":
            item.add_marker(pytest.mark.skip(reason="needs PostgreSQL"))
        if item.get_closest_marker("matrix_skip") and connection.vendor != "sqlite":
            item.add_marker(pytest.mark.skip(reason="the run on SQLite covers it"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the output of the processes that a failed test spawned."""
    report = yield
    if report.failed and SPAWNER in item.stash:
        for process in item.stash[SPAWNER].processes:
            command = " ".join(" ".join(process.command[1:]).split())
            title = f"Output of process {process.pid}: {command[:80]}"
            report.sections.append((title, process.output[-20_000:]))
    return report


@pytest.fixture(scope="session", autouse=True)
def _session_redis():
    with servers.Redis() as server:
        cache = {**settings.CACHES["default"], "LOCATION": server.url}
        with override_settings(CACHES={**settings.CACHES, "default": cache}):
            yield server


@pytest.fixture
def redis(_session_redis):
    """A client of the Redis behind the cache and the queues, emptied for this test."""
    with Redis.from_url(_session_redis.url) as client:
        client.flushall()
        # A link that has just met an outage or a full queue would leave Redis alone for a moment.
        notifiers.reset()
        yield client


@pytest.fixture
def redis_server(_session_redis, redis):
    """That Redis, to `stop()`, `start()` or `restart()`. It is running again after the test."""
    yield _session_redis
    _session_redis.restart()


@pytest.fixture
def spawn(request, transactional_db, redis, tmp_path_factory):
    """Start processes on this test's database and Redis: see `Spawner`.

    The test's writes are committed, so that they see them. They are killed when it ends.
    """
    spawner = request.node.stash[SPAWNER] = Spawner(tmp_path_factory.mktemp("spawned"))
    yield spawner
    spawner.close()


@pytest.fixture
def worker(spawn):
    """Start `reactor_worker`: `worker("--threads", 4, reactor={"LEASE": 1})`.

    Checking the hundreds of reactors here would be a fifth of its start, so only `spawn` does.
    """
    return partial(spawn, "reactor_worker", "--skip-checks")


@pytest.fixture
def django_assert_num_queries(django_assert_num_queries):
    with costs.steady_clock():
        yield django_assert_num_queries


@pytest.fixture
def django_assert_max_num_queries(django_assert_max_num_queries):
    with costs.steady_clock():
        yield django_assert_max_num_queries


@pytest.fixture
def eventually():
    """`eventually(predicate, timeout=30)` polls until the predicate is true, and returns it."""
    return waiting.eventually
