"""What a workload uses, besides time."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

_OTHER_CLIENTS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
    AND pid <> pg_backend_pid()
"""


def with_peak_connections(work: Callable[[], float]) -> tuple[float, int]:
    """What `work` returns, and the most connections that workers and caller had open at once."""
    done = threading.Event()

    def watch() -> int:
        peak = 0
        while not done.wait(0.05):
            peak = max(peak, connection.execute(_OTHER_CLIENTS).fetchone()[0])
        return peak

    url = os.environ["DATABASE_URL"].partition("?")[0]
    with psycopg.connect(url, autocommit=True) as connection, ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            figure = work()
        finally:
            done.set()
        return figure, watching.result()


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def working_child(supervisor: int) -> int:
    """The process that does a worker's work."""
    [child] = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    return int(child)
