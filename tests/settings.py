"""Settings for pytest, and for the processes that tests spawn.

DATABASE_URL picks the database; the default is SQLite. `conftest.py` gives each pytest process a
test database and a Redis of its own, and `spawn` passes those on in the TEST_* variables.
"""

import gc
import json
import os

from devtools.database_url import database_settings

# At Python's default, an eighth of each process's start goes on collecting what it has imported.
gc.set_threshold(20_000)

SECRET_KEY = os.environ.get("TEST_SECRET_KEY", "only-for-tests")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "testserver"]
ROOT_URLCONF = "tests.urls"
STATIC_URL = "/static/"
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_rq",
    "django_reactor",
    "tests.testapp",
    "testproject.shop",
]

MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

DATABASES = {"default": database_settings(os.environ.get("DATABASE_URL", "sqlite:///:memory:"))}
if "TEST_DATABASE_NAME" in os.environ:
    DATABASES["default"]["NAME"] = os.environ["TEST_DATABASE_NAME"]
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # No test cuts the power, and a process that is killed loses nothing by this.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"

# Tests flush Redis, so the default must lead nowhere rather than to a developer's own server.
CACHES = {
    "default": {
        "BACKEND": "django_redis.cache.RedisCache",
        "LOCATION": os.environ.get("TEST_REDIS_URL", "unix:///nonexistent/redis.sock"),
    },
}
RQ_QUEUES = {
    "default": {"USE_REDIS_CACHE": "default"},
    "other": {"USE_REDIS_CACHE": "default"},
}

# DRF's other defaults stay, AllowAny among them.
REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"}
GATEWAY_WEBHOOK_SECRET = "only-for-tests"

DJANGO_REACTOR = json.loads(os.environ.get("TEST_DJANGO_REACTOR", "{}"))

MAILERS = {"default": {"BACKEND": "django.core.mail.backends.locmem.EmailBackend"}}
