"""Settings for the processes of a chaos run. `__main__` sets the variables."""

import os

from devtools.database_url import database_settings

SECRET_KEY = "only-for-tests"
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django_rq", "django_reactor", "tests.chaos.bank"]
DATABASES = {"default": database_settings(os.environ["CHAOS_DATABASE_URL"])}
CACHES = {
    "default": {
        "BACKEND": "django_redis.cache.RedisCache",
        "LOCATION": os.environ["CHAOS_REDIS_URL"],
    },
}
RQ_QUEUES = {name: {"USE_REDIS_CACHE": "default"} for name in ("default", "poisoned")}
DJANGO_REACTOR = {"LEASE": 2, "ASYNC_WAIT": 3600}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s [%(process)d] %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
