"""The worker outlives its servers and its connections."""

from uuid import uuid4

import django_rq
import pytest
from django.db import connection
from rq import Worker

from devtools.servers import PostgreSQL
from django_reactor.notifiers.rq import JOB_FUNCTION
from tests.testapp.models import Effect
from tests.testapp.reactors.worker_sagas import WorkerDisconnected, WorkerOrder, WorkerProbe


def test_it_works_through_a_redis_outage_and_goes_back_to_rq(
    worker, ready, redis_server, redis, eventually
):
    process = ready(worker("--threads", 2))
    redis_server.stop()
    assert WorkerOrder().start().wait(30).succeeded
    redis_server.start()
    eventually(lambda: Worker.count(redis) == 2)
    job = django_rq.enqueue("operator.add", 1, 2)
    assert eventually(job.return_value) == 3
    assert WorkerOrder().start().wait(30).succeeded
    assert process.terminate() == 0
    assert "Traceback" not in process.output


@pytest.mark.matrix_skip
def test_a_burst_needs_no_redis(worker, redis_server):
    redis_server.stop()
    run = WorkerOrder().start()
    assert worker("--burst").wait() == 0
    assert run.refresh().succeeded


def test_jobs_share_one_database_connection_and_its_query_log_is_reset(worker):
    worker()
    probes = [WorkerProbe().start().wait(30).value for _ in range(3)]
    assert probes[-1]["connects"] == 1
    assert probes[-1]["logged"] < 100


@pytest.mark.postgresql
def test_connections_that_died_while_idle_fail_no_run(worker):
    process = worker()
    assert WorkerOrder().start().wait(30).succeeded
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    run = WorkerOrder().start()
    assert run.wait(60).succeeded
    assert Effect.objects.names(run.id) == ["reserve", "charge", "ship"]
    assert process.running


@pytest.mark.postgresql
@pytest.mark.parametrize("options", [(), ("--concurrency", 1)])
def test_losing_a_connection_that_a_body_opened_itself_fails_no_step_or_hook(worker, options):
    run = WorkerDisconnected().start()
    assert worker("--burst", *options).wait() == 0
    assert (run.refresh().failure.reason, run.rollback_failures) == ("Declined.", [])
    assert Effect.objects.names(run.id) == ["reserve", "charge", "void", "release"]


@pytest.mark.slow
@pytest.mark.postgresql
def test_it_outlives_a_database_restart(spawn, worker, ready, eventually, short_lease):
    script = """
        from tests.testapp.reactors.worker_sagas import WorkerOrder
        assert WorkerOrder().start().wait(30).succeeded
    """
    with PostgreSQL(fsync=False) as database:
        env = {"DATABASE_URL": database.url, "TEST_DATABASE_NAME": "postgres"}
        assert spawn("migrate", "--run-syncdb", env=env).wait() == 0
        process = ready(worker(env=env))
        assert spawn.python(script, env=env).wait() == 0
        database.stop()
        eventually(lambda: "Looking for due runs failed" in process.output)
        job = django_rq.enqueue(JOB_FUNCTION, str(uuid4()), "default")
        eventually(lambda: not job.connection.exists(job.key))
        database.start()
        assert spawn.python(script, env=env).wait() == 0
        assert process.terminate() == 0
        assert "Traceback" not in process.output
