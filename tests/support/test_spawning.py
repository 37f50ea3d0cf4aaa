import signal

import django_rq
import pytest

from tests.testapp.models import Effect


def test_a_spawned_process_shares_the_database_redis_and_settings(spawn, redis, settings):
    settings.DJANGO_REACTOR = {"LEASE": 1, "QUEUE": "default"}
    child = spawn.python(
        """
        import os, django_rq
        from django.conf import settings
        from tests.testapp.models import Effect
        Effect.objects.record(os.environ["NAME"])
        django_rq.get_connection("other").set("greeting", "hello")
        print(settings.DJANGO_REACTOR)
        """,
        reactor={"QUEUE": "other"},
        env={"NAME": "from the child"},
    )
    assert child.wait() == 0
    assert list(Effect.objects.values_list("name", "pid")) == [("from the child", child.pid)]
    assert redis.get("greeting") == django_rq.get_connection().get("greeting") == b"hello"
    assert "{'LEASE': 1, 'QUEUE': 'other'}" in child.output


@pytest.mark.matrix_skip
def test_a_frozen_process_can_be_thawed_and_terminated(spawn, eventually):
    child = spawn.python("import time; print('up'); time.sleep(600)")
    eventually(lambda: "up" in child.output)
    child.freeze()
    child.thaw()
    assert child.terminate() == -signal.SIGTERM


@pytest.mark.matrix_skip
def test_redis_comes_back_empty_at_the_same_address(redis, redis_server):
    redis.set("greeting", "hello")
    redis_server.restart()
    assert django_rq.get_connection().get("greeting") is None
