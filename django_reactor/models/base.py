"""What the tables have in common."""

import os
import time
from typing import Any, TypeVar
from uuid import UUID

from django.db import models

from django_reactor.conf import config

M = TypeVar("M", bound=models.Model)


def new_id() -> UUID:
    """A version 7 UUID. Ids sort by time, so new rows stay together however large the table."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    moment = milliseconds << 16 | 7 << 12 | nanoseconds * 4096 // 1_000_000
    return UUID(int=moment << 64 | 2 << 62 | int.from_bytes(os.urandom(8)) >> 2)


class JournalManager(models.Manager[M]):
    """Reads from the `DATABASE` setting's alias, whatever the project's routers prefer."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(config().database)


LINK: dict[str, Any] = {"db_constraint": False, "db_index": False}
UNNAMED_LINK: dict[str, Any] = {**LINK, "related_name": "+"}
INDEXED_LINK: dict[str, Any] = {"db_constraint": False}
