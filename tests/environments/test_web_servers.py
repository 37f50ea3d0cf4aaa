"""Runs inside the requests of real web servers."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, RemoteDisconnected

import pytest

from devtools.servers import HOST, free_port

pytestmark = [pytest.mark.matrix_skip, pytest.mark.slow]

COMPLETED = {"status": "completed", "results": ["reserve", "look_up", "confirm"]}


@pytest.fixture
def port(project):
    project.perform("migrate", "new_basket")
    return free_port()


def get(port, url):
    with closing(HTTPConnection(HOST, port, timeout=120)) as connection:
        connection.request("GET", url)
        response = connection.getresponse()
        return json.load(response) if response.status == 200 else response.status


def test_a_request_that_gunicorn_times_out_leaves_its_run_aborted(project, port, eventually):
    server = project.start(
        *("-m", "gunicorn", f"--bind={HOST}:{port}", "--preload", "--timeout=4"),
        *("--no-control-socket", "tests.environments.project.wsgi"),
    )
    eventually(lambda: "Booting worker" in server.output, timeout=120)
    with suppress(RemoteDisconnected):
        assert get(port, "/reserve/?basket=1&hang=true") == 500
    assert "WORKER TIMEOUT" in server.output
    project.perform("undo_aborted")

    assert get(port, "/reserve/?basket=1") == COMPLETED
    assert get(port, "/areserve/?basket=1&fail=true")["status"] == "failed"


def test_concurrent_requests_run_sagas_under_uvicorn(project, port, eventually):
    server = project.start(
        *("-m", "uvicorn", f"--host={HOST}", f"--port={port}"),
        *("--factory", "django.core.asgi:get_asgi_application"),
    )
    eventually(lambda: "Uvicorn running" in server.output, timeout=120)
    urls = ["/areserve/?basket=1", "/reserve/?basket=1"] * 4
    with ThreadPoolExecutor(len(urls)) as pool:
        assert list(pool.map(partial(get, port), urls)) == [COMPLETED] * len(urls)
    assert get(port, "/areserve/?basket=1&fail=true")["status"] == "failed"
    project.assert_untroubled(server)
