"""Encrypts every stored secret again with SECRET_KEY, beside running workers."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add, or_
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import Case, CharField, Model, Q, QuerySet, TextField, When
from django.db.models.functions import Coalesce, Length

from django_reactor.codec.secrets.encryption import ANY_TOKEN, ROTATED_TOKEN, Rotation, rotate
from django_reactor.conf import config
from django_reactor.storage.db import database, tables

MOST_LISTED = 25
#: An execution's id and its token.
_Lease = tuple[UUID, UUID | None]

_PAGE_ROWS = 500
_BATCH_CHARACTERS = 4_000_000
_MOST_SWEEPS = 5
_POLL_SECONDS = 0.2

# A row's primary key, and its texts.
_Texts = dict[Any, tuple[str | None, ...]]


@dataclass(frozen=True)
class Place:
    table: str
    row: str
    column: str


@dataclass
class Sweep:
    """What one pass over all the tables found."""

    #: Secrets under a fallback key, and how many of those it could write back.
    old: int = 0
    rewritten: int = 0
    undecryptable: int = 0
    places: list[Place] = field(default_factory=list)


@dataclass(frozen=True)
class Result:
    rewritten: int
    last: Sweep
    #: Runs that may still write back what they read before it was rewritten.
    busy: list[UUID]

    @property
    def needs_fallbacks(self) -> bool:
        return bool(self.last.old or self.busy)


def rekey(patience: float) -> Result:
    """Sweeps until a sweep finds nothing old, and no executor can have anything old in memory.

    An executor copies what it has read into new rows. So a clean sweep proves something only if it
    began after every executor that may have read an old secret had let go.
    """
    rewritten, busy = 0, _owners_of_rewritten_runs()
    for sweeps in range(1, _MOST_SWEEPS + 1):
        sweep = _sweep()
        rewritten += sweep.rewritten
        waited_in_vain = busy and sweeps > 1
        if waited_in_vain or not (sweep.old or busy) or sweeps == _MOST_SWEEPS:
            break
        busy = _outlasting(_owners_of_rewritten_runs(), patience)
    return Result(rewritten, sweep, sorted(set(busy.values())))


def _sweep() -> Sweep:
    sweep = Sweep()
    for table in _tables():
        for keys in table.batches():
            _rewrite(table, keys, sweep)
    return sweep


def _rewrite(table: "_Table", keys: list[Any], sweep: Sweep) -> None:
    read = table.texts(table.rows.filter(pk__in=keys))
    changes: dict[Any, dict[str, Rotation]] = {}
    for key, texts in read.items():
        for column, text in zip(table.columns, texts, strict=True):
            rotation = rotate(text or "")
            sweep.old += rotation.old
            sweep.undecryptable += rotation.undecryptable
            if rotation.undecryptable and len(sweep.places) < MOST_LISTED:
                sweep.places.append(Place(table.model._meta.db_table, str(key), column))
            if rotation.old:
                changes.setdefault(key, {})[column] = rotation
    if changes:
        sweep.rewritten += database.transact(partial(table.replace, read, changes))


class _Table:
    def __init__(self, model: type[Model]) -> None:
        self.model = model
        self.rows = model._base_manager.using(config().database).order_by()
        self.columns = [
            column.name
            for column in model._meta.concrete_fields
            if isinstance(column, TextField | CharField) and not column.primary_key
        ]

    def holding(self, text: str) -> Q:
        return reduce(or_, (Q(**{f"{column}__contains": text}) for column in self.columns))

    def batches(self) -> Iterator[list[Any]]:
        """The keys of the rows that have secrets, in groups whose texts fit in memory."""
        length = reduce(add, (Coalesce(Length(column), 0) for column in self.columns))
        size = Case(When(self.holding(ANY_TOKEN), then=length), default=0)
        rest = rows = self.rows.order_by("pk").values_list("pk", size)
        while page := list(rest[:_PAGE_ROWS]):
            keys, total = [], 0
            for key, characters in page:
                if characters:
                    keys.append(key)
                    total += characters
                if total >= _BATCH_CHARACTERS:
                    yield keys
                    keys, total = [], 0
            if keys:
                yield keys
            rest = rows.filter(pk__gt=page[-1][0])

    def texts(self, rows: QuerySet[Any]) -> _Texts:
        return {row[0]: row[1:] for row in rows.values_list("pk", *self.columns)}

    def replace(self, read: _Texts, changes: dict[Any, dict[str, Rotation]]) -> int:
        """Leaves to the next sweep a row that is locked, and a text that has changed since."""
        can_skip = database.connection().features.has_select_for_update_skip_locked
        locked = self.rows.filter(pk__in=changes).select_for_update(skip_locked=can_skip)
        rewritten = 0
        for key, texts in self.texts(locked).items():
            same = {c for c, a, b in zip(self.columns, texts, read[key], strict=True) if a == b}
            if rotations := {c: x for c, x in changes[key].items() if c in same}:
                self.rows.filter(pk=key).update(**{c: x.text for c, x in rotations.items()})
                rewritten += sum(rotation.old for rotation in rotations.values())
        return rewritten

    def runs_with(self, text: str, run_ids: set[UUID]) -> set[UUID]:
        links = [
            column.attname
            for column in self.model._meta.concrete_fields
            if column.related_model is tables.Execution
        ]
        found: set[UUID] = set()
        for link in ["pk"] if self.model is tables.Execution else links:
            rows = self.rows.filter(self.holding(text), **{f"{link}__in": run_ids})
            found.update(rows.values_list(link, flat=True).distinct())
        return found


def _tables() -> list[_Table]:
    """Runs come first: a secret that moves, moves from a run's row to a record."""
    models = apps.get_app_config("django_reactor").get_models()
    ordered = sorted(models, key=lambda model: model is not tables.Execution)
    return [table for table in map(_Table, ordered) if table.columns]


def _leases() -> dict[_Lease, UUID]:
    """Each with the run whose journal its execution writes."""
    leased = tables.Execution.objects.filter(token__isnull=False).only("token", "kind", "parent")
    return {(row.id, row.token): row.run_id for row in leased}


def _owners_of_rewritten_runs() -> dict[_Lease, UUID]:
    """Each one's lease and run. A run that began under the present key is not among them."""
    leases = _leases()
    ids = sorted({each for (own, _), run in leases.items() for each in (own, run)})
    rewritten: set[UUID] = set()
    for start in range(0, len(ids), _PAGE_ROWS):
        for table in _tables():
            rewritten |= table.runs_with(ROTATED_TOKEN, set(ids[start : start + _PAGE_ROWS]))
    return {lease: run for lease, run in leases.items() if rewritten & {lease[0], run}}


def _outlasting(executors: dict[_Lease, UUID], patience: float) -> dict[_Lease, UUID]:
    deadline = time.monotonic() + patience
    while executors and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        held = _leases()
        executors = {lease: run for lease, run in executors.items() if lease in held}
    return executors
