"""Deletes finished runs, a few at a time, and keeps those that another run still needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from itertools import groupby
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db.models import CASCADE, Exists, ManyToOneRel, Model, OuterRef, Q, QuerySet
from django.utils import timezone

from django_reactor.statuses import FINISHED, Kind, Status
from django_reactor.storage.db import tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.database import Now, write_transaction
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.finding import backfill
from django_reactor.storage.limits import holds

if TYPE_CHECKING:
    from django_reactor.models import Execution

BATCH_SIZE = 100
_OVER = Q(status__in=FINISHED, rollback_failed=False, token=None, due_at=None)


def deletable() -> "QuerySet[Execution]":
    """The runs that may go whatever their age, unless one `is_needed` by way of others."""
    # A step of its parent may yet read an async unit, so it outlives that run.
    return _spent().filter(parent=None)


def is_needed(run_id: UUID) -> bool:
    """Whether this finished run is kept for another that refers to it."""
    if not tables.Reference.objects.filter(target=run_id).exists():
        return False
    return run_id not in _Sweep(tables.Execution.objects.filter(id=run_id)).unneeded([run_id])


def prunable(older_than: float) -> int:
    """How many runs `prune` would delete, not counting the async units that follow them."""
    sweep = _Sweep(_spent().filter(_older_than(older_than)))
    batches = _batches(sweep.due.filter(parent=None), "id")
    return sum(len(sweep.unneeded(ids).intersection(ids)) for ids in batches)


def prune(older_than: float, batches: int | None = None) -> int:
    """Delete the runs that finished more than `older_than` seconds ago, and count them."""
    if backfill.is_behind():
        return 0  # What an older release's runs refer to is not known yet.
    _review_kept()
    old = _older_than(older_than)
    sweep, before = _Sweep(_spent().filter(old)), -1
    candidates = _done_with().filter(old, kept_until=0, parent=None)
    counts: list[int] = []
    # Each pass frees the async units of the runs that it deletes.
    while len(counts) > before:
        before = len(counts)
        for ids in _batches(candidates, "finished_at"):
            _note_marks(dict.fromkeys(ids, 0))  # Whoever ended a run may not have.
            if gone := sweep.delete(ids):
                counts.append(gone)
            if len(counts) == batches:
                return sum(counts)
    return sum(counts)


def delete(runs: "QuerySet[Execution]") -> int:
    """Delete those of `runs` that nothing needs, with all their records, and count them."""
    ids = [] if backfill.is_behind() else list(runs.values_list("id", flat=True))
    return _Sweep(_spent().filter(id__in=ids)).delete(ids)


def _spent() -> "QuerySet[Execution]":
    live_marks = tables.Hold.objects.filter(execution=OuterRef("id"), keep_until__gt=Now())
    return _done_with().filter(~Exists(live_marks))


def _done_with() -> "QuerySet[Execution]":
    units = tables.Execution.objects.filter(parent=OuterRef("id"), kind=Kind.UNIT)
    references = tables.Reference.objects.filter(target=OuterRef("id"))
    referrers = tables.Execution.objects.filter(id=OuterRef("execution_id"))
    return tables.Execution.objects.filter(
        _OVER,
        ~Exists(units.exclude(status__in=FINISHED, rollback_failed=False)),
        ~Exists(references.filter(Exists(referrers.exclude(_OVER)))),
    )


def _older_than(seconds: float) -> Q:
    return Q(finished_at__lt=timezone.now() - timedelta(seconds=seconds))


def _batches(runs: "QuerySet[Execution]", order: str) -> Iterator[list[UUID]]:
    rest = runs = runs.order_by(order, "id")
    while page := list(rest.values_list(order, "pk")[:BATCH_SIZE]):
        yield [run_id for _, run_id in page]
        last, last_id = page[-1]
        seen = Q(**{order: last}, id__lte=last_id)
        rest = runs.filter(~seen, **{f"{order}__gte": last})


def _review_kept() -> None:
    """Let pruning see the runs whose periods are over. It stops at a batch that is as it was."""
    # Said this way round, or SQLite would read all that have no parent.
    runs = tables.Execution.objects.exclude(parent__isnull=False)
    kept = runs.filter(kept_until__gt=0, finished_at__isnull=False)
    soonest = kept.order_by("kept_until").values_list("id", "kept_until")
    while _note_marks(dict(soonest[:BATCH_SIZE])):
        pass


def _note_marks(noted: dict[UUID, float]) -> bool:
    """Correct the `kept_until` of these runs, and say if any was wrong. Only the marks decide."""
    ends = holds.marks_ends(*noted)
    if not (wrong := [run_id for run_id, until in noted.items() if ends.get(run_id, 0) != until]):
        return False
    runs = tables.Execution.objects
    with write_transaction():
        free = runs.select_for_update(skip_locked=True).filter(id__in=wrong)
        ids = list(free.values_list("id", flat=True))
        ends = holds.marks_ends(*ids)  # An undo may have freed one since.
        for until, alike in groupby(ids, lambda run_id: ends.get(run_id, 0)):
            runs.filter(id__in=list(alike)).update(kept_until=until)
    return bool(ids)


def _delete_rows(ids: tuple[UUID, ...]) -> None:
    """Not by cascade: for a project's `post_delete` receiver, Django would load every value."""
    for link in _links_to(tables.Execution):
        model = link.field.model
        models = model, *(other.field.model for other in _links_to(model))
        if link.on_delete is CASCADE and all(map(_is_ours, models)):
            Rows(model).filter(**{link.field.attname: ids}).delete()
    Rows(tables.Reference).filter(target=ids).delete()
    Rows(tables.Execution).filter(parent_id=ids, kind=Kind.LANE.value).delete()
    # The project's own keys, to a run or to its rows, are Django's to follow.
    tables.Execution.objects.filter(id__in=ids).only("id").delete()


def _links_to(model: type[Model]) -> list[ManyToOneRel]:
    return [x for x in model._meta.get_fields(include_hidden=True) if isinstance(x, ManyToOneRel)]


def _is_ours(model: type[Model]) -> bool:
    return model._meta.app_label == tables.Execution._meta.app_label


def _undoable() -> "QuerySet[Execution]":
    records = tables.StepRecord.objects.filter(execution=OuterRef("id"), element=None)
    return tables.Execution.objects.filter(
        Q(Exists(records.filter(hooks__contains="undo")), status=Status.COMPLETED)
        | Q(Exists(records.exclude(hooks="")), status=Status.HALTED)
    )


def _among(rows: "QuerySet[Any]", ids: Iterable[UUID], *columns: str) -> list[Any]:
    """For each row whose first column is one of `ids`, these columns."""
    pages = (rows.filter(**{f"{columns[0]}__in": chunk}) for chunk in chunks(ids))
    return [row for page in pages for row in page.values_list(*columns, flat=len(columns) == 1)]


class _Sweep:
    """Deletes runs that are `due`, unless references lead to them from a run that may still act."""

    def __init__(self, due: "QuerySet[Execution]") -> None:
        self.due = due
        #: So that a long chain of references is followed once.
        self.needed: set[UUID] = set()

    def delete(self, ids: Collection[UUID]) -> int:
        if not (ids := self.unneeded(ids)):
            return 0
        with write_transaction():
            # Locked and looked at again, for an undo or a reference that has come meanwhile.
            ids = self.unneeded(ids, lock=True)
            for chunk in chunks(ids):
                holds.release(holds.of_run(*chunk), periods="free")
                _delete_rows(chunk)
        return len(ids)

    def unneeded(self, ids: Iterable[UUID], *, lock: bool = False) -> set[UUID]:
        """Those that can go, with the due runs that refer to them. So a cycle goes as a whole."""
        runs = tables.Execution.objects.all()
        over = (runs.select_for_update(skip_locked=True) if lock else runs).filter(_OVER)
        #: For each run, those that it refers to or has started as units.
        uses: defaultdict[UUID, set[UUID]] = defaultdict(set)
        parents: dict[UUID, UUID | None] = {}
        seen: set[UUID] = set()
        new = set(ids)
        while new := new - seen - self.needed:
            seen |= new
            found = dict(_among(over, new, "id", "parent_id"))
            parents |= found
            links = _among(tables.Reference.objects.all(), found, "target", "execution_id")
            links += [(unit, parent) for unit, parent in found.items() if parent]
            for used, user in links:
                uses[user].add(used)
            new = {user for _, user in links}

        due = set(_among(self.due, parents, "id"))
        staying = [unit for unit in due if parents[unit] and parents[unit] not in due]
        while staying:
            due.discard(run_id := staying.pop())
            staying += [unit for unit in uses.get(run_id, ()) if parents[unit] == run_id]

        # A process of an older release may have deleted a run and left its references.
        acting = _among(runs, uses.keys() - parents.keys(), "id")
        acting += _among(_undoable(), (uses.keys() & parents.keys()) - due, "id")
        while acting:
            self.needed.add(run_id := acting.pop())
            acting += uses.pop(run_id, ())
        return due - self.needed
