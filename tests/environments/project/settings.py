"""A small project with a user model of its own. Each test sets the rest in PROJECT_SETTINGS."""

import json
import os

from tests.settings import ALLOWED_HOSTS, MIDDLEWARE, RQ_QUEUES, STATIC_URL, TEMPLATES  # noqa: F401

SECRET_KEY = "only-for-tests"
# Far from UTC, so that mixing up naive and aware times is hours wrong.
TIME_ZONE = "Pacific/Auckland"
ROOT_URLCONF = "tests.environments.project.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_USER_MODEL = "project.Member"
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "rest_framework",
    "django_rq",
    "django_reactor",
    "tests.environments.project",
]
# This app has no migrations, so neither may those that its user model is tied to.
MIGRATION_MODULES = dict.fromkeys(["admin", "auth", "contenttypes", "django_rq"])

globals().update(json.loads(os.environ["PROJECT_SETTINGS"]))
