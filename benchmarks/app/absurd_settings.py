"""A project with nothing in it but django-absurd."""

from benchmarks.app.settings import DATABASES, SECRET_KEY, USE_TZ  # noqa: F401

INSTALLED_APPS = ["django_absurd"]
TASKS = {
    "default": {
        "BACKEND": "django_absurd.backends.AbsurdBackend",
        "OPTIONS": {"ENABLE_ADMIN": False},
    }
}
# Like the others, it logs no line for each run or step.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "loggers": {"django_absurd": {"handlers": ["console"], "level": "WARNING"}},
}
