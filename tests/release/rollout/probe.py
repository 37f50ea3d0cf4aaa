"""A writer that notes how long each of its writes takes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from django.db import connections
from django.db.models import F

from django_reactor.models import Execution


@contextmanager
def probing(run_id):
    """Updates a finished run every 10 ms. Gives the list of the seconds that each took."""
    waits, stopping = [], threading.Event()

    def keep_writing():
        with closing(connections["default"]) as connection:
            connection.ensure_connection()
            while not stopping.wait(0.01):
                began = time.monotonic()
                assert Execution.objects.filter(id=run_id).update(version=F("version") + 1)
                waits.append(time.monotonic() - began)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_writing)
        try:
            yield waits
        finally:
            stopping.set()
        writer.result()
