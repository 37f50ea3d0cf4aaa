"""Renews this process's leases from a thread, however long a step takes."""

import logging
import os
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from django_reactor.conf import config
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.database import (
    Now,
    connection,
    lone_statement,
    write_transaction,
)
from django_reactor.storage.db.lifeline import Lifeline
from django_reactor.storage.db.sql import FromNow

logger = logging.getLogger("django_reactor")


def new_lease(*, in_caller: bool) -> dict[str, Any]:
    """The columns that make this process an execution's executor. `lease_until` counts from now."""
    return {
        "token": uuid4(),
        "lease_until": FromNow(config().lease),
        "owner": f"{socket.gethostname()}, process {os.getpid()}",
        "in_caller": in_caller,
        "due_at": None,
    }


NO_LEASE = {"token": None, "lease_until": None}
#: A rescue moves the version this far, so that an executor cannot take it for its own last commit.
RESCUE_JUMP = 1 << 32


def beat_interval() -> float:
    """How often the thread looks, and so how soon a live executor is heard from after an outage."""
    return min(0.25, config().lease / 10)


@dataclass(eq=False, slots=True)
class Lease:
    execution_id: UUID
    token: UUID | None
    renewed_at: float = field(default_factory=time.monotonic)

    @property
    def pair(self) -> tuple[UUID, UUID | None]:
        """What identifies it, since executions that were claimed together share a token."""
        return self.execution_id, self.token

    @property
    def needs_renewal(self) -> bool:
        return time.monotonic() - self.renewed_at > config().lease / 4


class Heartbeat:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._leases: set[Lease] = set()
        self._lock = threading.Lock()
        self._beating = False

    def add(self, lease: Lease) -> None:
        with self._lock:
            self._leases.add(lease)
            if not self._beating:
                threading.Thread(target=self._beat, name="reactor-heartbeat", daemon=True).start()
                self._beating = True

    def discard(self, lease: Lease) -> None:
        with self._lock:
            self._leases.discard(lease)

    def _beat(self) -> None:
        failing, lifeline = False, Lifeline("renewing leases")
        while leases := self._after_a_pause():
            try:
                if old := [lease for lease in leases if lease.needs_renewal]:
                    with lifeline.in_use():
                        renew(old)
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning("Could not renew leases, and will keep trying: %r", error)
                failing = True
                lifeline.close()
        lifeline.close()

    def _after_a_pause(self) -> list[Lease]:
        time.sleep(beat_interval())
        with self._lock:
            self._beating = bool(self._leases)
            return list(self._leases)


def renew(leases: list[Lease]) -> None:
    if not leases:
        return
    began = time.monotonic()
    free = _extend([x.execution_id for x in leases], [x.token for x in leases], connection().vendor)
    for lease in leases:
        if lease.execution_id in free:
            lease.renewed_at = began


def _extend(ids: list[UUID], tokens: list[UUID | None], vendor: str) -> set[UUID]:
    """Skips locked rows: one that a long transaction holds must not hold up the other leases."""
    if vendor == "postgresql":
        with lone_statement():
            return _renew_on_postgresql(ids, tokens, config().lease)
    ours = tables.Execution.objects.filter(id__in=ids, token__in=tokens)
    with write_transaction():
        free = set(ours.select_for_update(skip_locked=True).values_list("id", flat=True))
        ours.filter(id__in=free).update(lease_until=Now() + config().lease)
    return free


heartbeat = Heartbeat()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=heartbeat.reset)


def _renew_on_postgresql(ids: list[UUID], tokens: list[Any], seconds: float) -> set[UUID]:
    """One statement, so that a process which freezes meanwhile leaves no row locked."""
    parameters: list[Any] = [seconds, ids, tokens]
    with connection().cursor() as cursor:
        cursor.execute(
            f"UPDATE {sql.EXECUTIONS} SET {sql.assignments('postgresql', ['lease_until'])} "
            f"WHERE id IN (SELECT id FROM {sql.EXECUTIONS} WHERE id = ANY(%s) AND token = ANY(%s) "
            "FOR NO KEY UPDATE SKIP LOCKED) RETURNING id",
            parameters,
        )
        return {row[0] for row in cursor.fetchall()}
