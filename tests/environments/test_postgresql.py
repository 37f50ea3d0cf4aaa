"""The ways of connecting to PostgreSQL."""

import pytest

from devtools.servers import PgBouncer

pytestmark = [pytest.mark.postgresql, pytest.mark.slow]


def test_everything_works_through_pgbouncer_in_transaction_mode(project, postgresql, new_database):
    with PgBouncer(postgresql) as bouncer:
        project.settings["DATABASES"]["default"] = new_database(through=bouncer)
        project.perform("migrate", "tour")


def test_everything_works_with_a_pool(project, new_database):
    project.settings["DATABASES"]["default"] = new_database(pool={"min_size": 1, "max_size": 8})
    project.perform("migrate", "tour")


def test_forked_workers_get_by_with_a_pool_smaller_than_their_threads(project, new_database):
    project.settings["DATABASES"]["default"] = new_database(pool={"min_size": 1, "max_size": 2})
    project.perform("migrate")
    worker = project.start("-m", "django", "reactor_worker", "--processes=2", "--threads=6")
    project.perform("crowd")
    assert worker.terminate() == 0
    project.assert_untroubled(worker)


def test_everything_works_with_prepared_statements(project, new_database):
    database = new_database(server_side_binding=True, prepare_threshold=0)
    project.settings["DATABASES"]["default"] = database
    project.perform("migrate", "tour")


def test_the_journal_can_have_a_database_to_itself(project, new_database):
    project.settings |= {
        "DATABASES": {"default": new_database(), "journal": new_database()},
        "DATABASE_ROUTERS": ["tests.environments.project.routers.EverythingToDefault"],
        "DJANGO_REACTOR": {"DATABASE": "journal"},
    }
    project.perform("migrate", "tour", "transactions")


def test_everything_works_without_time_zones_on_postgresql(project, new_database):
    project.settings |= {"USE_TZ": False, "DATABASES": {"default": new_database()}}
    project.perform("migrate", "tour")
