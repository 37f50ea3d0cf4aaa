"""The same for both releases, and the package's defaults. `__main__` sets the variables."""

import os

from devtools.database_url import database_settings

SECRET_KEY = "only-for-tests"
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django_rq", "django_reactor", "tests.release.rollout"]
DATABASES = {"default": database_settings(os.environ["ROLLOUT_DATABASE_URL"])}
RQ_QUEUES = {"default": {"URL": os.environ["ROLLOUT_REDIS_URL"]}}
#: Which code this process runs: "old" or "new".
RELEASE = os.environ.get("ROLLOUT_RELEASE", "new")
