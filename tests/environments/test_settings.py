"""Other settings, on SQLite. The project's user model has a UUID key that is not called `id`."""

import pytest

pytestmark = [pytest.mark.matrix_skip, pytest.mark.slow]


def test_everything_works_with_a_custom_user_and_without_time_zones(project):
    project.settings["USE_TZ"] = False
    project.perform("migrate", "tour")


def test_a_separate_journal_works_under_atomic_requests(project):
    project.settings["DATABASES"]["default"]["ATOMIC_REQUESTS"] = True
    project.settings["DATABASES"]["default"]["OPTIONS"] = {"transaction_mode": "IMMEDIATE"}
    project.settings["DATABASES"]["journal"] = project.sqlite("journal")
    project.settings |= {
        "DATABASE_ROUTERS": ["tests.environments.project.routers.JournalApart"],
        "DJANGO_REACTOR": {"DATABASE": "journal"},
    }
    project.perform("migrate", "tour", "transactions")


def test_a_paused_run_survives_a_rotated_secret_key(project):
    project.settings["SECRET_KEY"] = "old"
    project.perform("migrate", "pause")
    project.settings |= {"SECRET_KEY": "new", "SECRET_KEY_FALLBACKS": ["old"]}
    project.perform("resume")


def test_two_workers_share_sqlite_with_its_default_options(project):
    project.perform("migrate")
    workers = [project.start("-m", "django", "reactor_worker", "--threads=2") for _ in range(2)]
    project.perform("crowd")
    for worker in workers:
        assert worker.terminate() == 0
        project.assert_untroubled(worker)


def test_manage_py_test_needs_only_a_database_in_memory(project):
    project.settings["CACHES"] = {
        "default": {
            "BACKEND": "django_redis.cache.RedisCache",
            "LOCATION": "unix:///nonexistent/redis.sock",
        },
    }
    runner = project.start("-m", "django", "test", "tests.environments.project.suite")
    assert runner.wait(240) == 0, runner.output
    assert "Ran 6 tests" in runner.output
    project.assert_untroubled(runner)
