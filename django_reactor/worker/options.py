"""What `reactor_worker` was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from django_reactor.storage.db import database

DEFAULT_CONCURRENCY = 100


@dataclass(frozen=True)
class WorkerOptions:
    queues: Sequence[str]
    processes: int = 1
    #: These three are for each process.
    threads: int = 1
    concurrency: int = DEFAULT_CONCURRENCY
    megabytes: int | None = None
    burst: bool = False

    @property
    def slots(self) -> int:
        """The most runs and jobs that a process has at once."""
        return self.concurrency + self.threads


def database_is_in_memory() -> bool:
    return database.is_in_memory(database.connection())
