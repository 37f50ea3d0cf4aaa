"""A Redis and a worker that last as long as the demo."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.test import override_settings

from devtools.processes import Process
from devtools.servers import Redis

WORKER_LOG = settings.DATA_DIR / "worker.log"


@contextmanager
def redis_and_worker() -> Iterator[None]:
    # With two processes, the worker replaces one that is killed.
    command = [sys.executable, "-m", "django", "reactor_worker", "--processes=2"]
    with Redis() as redis:
        variables = {
            **os.environ,
            "REDIS_URL": redis.url,
            "DJANGO_SETTINGS_MODULE": f"{__package__}.worker_settings",
        }
        cache = {**settings.CACHES["default"], "LOCATION": redis.url}
        with (
            override_settings(CACHES={"default": cache}),
            closing(Process(command, WORKER_LOG, env=variables)) as worker,
        ):
            yield
            worker.terminate()
