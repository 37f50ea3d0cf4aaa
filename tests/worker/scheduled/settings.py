"""A project with the app `scheduled`, whose schedules no other test's workers should fire."""

from tests.settings import *  # noqa: F403

INSTALLED_APPS = [*INSTALLED_APPS, "tests.worker.scheduled"]  # noqa: F405
