"""The real django-tenants."""

import pytest

pytestmark = [pytest.mark.postgresql, pytest.mark.slow]


@pytest.mark.parametrize("settings_", [{}, {"TENANT_LIMIT_SET_CALLS": True}], ids=str)
def test_run_stays_in_its_tenant(project, new_database, settings_):
    project.package = "tests.environments.tenancy"
    project.settings |= {"DATABASES": {"default": new_database()}, **settings_}
    project.perform("migrate")
    worker = project.start("-m", "django", "reactor_worker")
    project.perform("tour", "async_view", "desk_is_cleared")
    assert worker.terminate() == 0
    project.assert_untroubled(worker)
    assert project.start_scenarios("deleted_tenant").wait(240) == 0, project.processes[-1].output
