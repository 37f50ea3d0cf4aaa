"""Renews this process's leases from a thread, however long a step takes."""

import logging
import os
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from django_reactor.conf import config
from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.chunks import chunks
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
#: Few enough for the 999 parameters of an old SQLite, and to keep no row locked for long.
_RENEWED_AT_ONCE = 400
#: An execution's id and a token.
Pair = tuple[UUID, UUID | None]


def beat_interval() -> float:
    """How often the thread looks, and so how soon a live executor is heard from after an outage."""
    return min(0.25, config().lease / 10)


@dataclass(eq=False, slots=True)
class Lease:
    execution_id: UUID
    token: UUID | None
    renewed_at: float = field(default_factory=time.monotonic)

    @property
    def pair(self) -> Pair:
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


heartbeat = Heartbeat()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=heartbeat.reset)


def renew(leases: Sequence[Lease]) -> None:
    """Skips locked rows: one that a long transaction holds must not hold up the other leases."""
    for some in chunks(leases, _RENEWED_AT_ONCE):
        began = time.monotonic()
        extend = _extend_on_postgresql if connection().vendor == "postgresql" else _extend
        renewed = extend({lease.pair for lease in some})
        for lease in some:
            if lease.pair in renewed:
                lease.renewed_at = began


def _extend(pairs: set[Pair]) -> set[Pair]:
    ids, tokens = zip(*pairs, strict=True)
    rows = tables.Execution.objects
    likely = rows.filter(id__in=ids, token__in=set(tokens)).select_for_update(skip_locked=True)
    with write_transaction():
        ours = pairs.intersection(likely.values_list("id", "token"))
        rows.filter(id__in=[x for x, _ in ours]).update(lease_until=Now() + config().lease)
    return ours


def _extend_on_postgresql(pairs: set[Pair]) -> set[Pair]:
    """One statement, so that a process which freezes meanwhile leaves no row locked.

    It has no join, which the planner might answer by reading the table once for each lease.
    """
    ids, as_text = [x for x, _ in pairs], [f"{x}{token}" for x, token in pairs]
    parameters: list[Any] = [config().lease, ids, as_text]
    with lone_statement(), connection().cursor() as cursor:
        cursor.execute(
            f"UPDATE {sql.EXECUTIONS} SET {sql.assignments('postgresql', ['lease_until'])} "
            f"WHERE id = ANY(ARRAY(SELECT id FROM {sql.EXECUTIONS} WHERE id = ANY(%s) "
            "AND id::text || token::text = ANY(%s) FOR NO KEY UPDATE SKIP LOCKED)) "
            "RETURNING id, token",
            parameters,
        )
        return set(cursor.fetchall())


def renewable(ids: Sequence[UUID]) -> set[UUID]:
    """Those whose rows no transaction keeps from being renewed. On SQLite it waits for that."""
    database = connection()
    if database.in_atomic_block or not database.get_autocommit():
        return set(ids)  # The locks that it takes to find out would stay, and stop renewals.
    if database.vendor == "sqlite":
        with write_transaction():
            return set(ids)
    lock = "FOR NO KEY UPDATE" if database.vendor == "postgresql" else "FOR UPDATE"
    with lone_statement(), database.cursor() as cursor:
        cursor.execute(
            f"SELECT id FROM {sql.EXECUTIONS} WHERE id IN ({sql.placeholders(len(ids))}) "
            f"{lock} SKIP LOCKED",
            sql.adapted(database, ids),
        )
        return {x for (x,) in sql.converted(database, tables.Execution, ["id"], cursor.fetchall())}
