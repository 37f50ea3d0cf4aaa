"""The hooks that failed and are still outstanding, and how a person settles them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING
from uuid import UUID

from django.db.models import Max

from django_reactor import codec
from django_reactor.definition import paths
from django_reactor.state import history, parts
from django_reactor.state.history import COMPLETED, FAILED, RUN
from django_reactor.state.record import COLUMNS, Record
from django_reactor.storage.db import tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.journal import records
from django_reactor.storage.maps import maps
from django_reactor.storage.runs import part_requests

if TYPE_CHECKING:
    from django_reactor.models import Execution


def outstanding(
    run: "Execution", order_by: str = "id", most: int | None = None
) -> list[tuple[int, Record]]:
    """Each with the id of its row."""
    return [(pk, record) for pk, record, _ in _with_subjects(run, order_by, most)]


def dismiss(run: "Execution", reason: str) -> None:
    """Record each as done, so that no undo calls it again. The run's row is locked."""
    settled: dict[str, Record] = {}
    for _, failed, subjects in _with_subjects(run):
        for path in subjects:
            is_hook = failed.kind != "reactor"
            element_id = failed.element_id if is_hook else maps.element_id_at(run.id, path)
            action = failed.action if is_hook else _give_up_on(run.id, element_id, path)
            record = Record(element_id, path, parts.DISMISSAL, action, 0, run.round, "")
            record.status, record.value = COMPLETED, codec.dumps(reason)
            record.finished_at = record.started_at
            # A reactor's own records are kept under its prefix.
            record.path += "." * path.endswith("]")
            settled[path] = record
    for chunk in chunks(settled.values()):
        tables.StepRecord.objects.bulk_create(
            tables.StepRecord(execution_id=run.id, **asdict(record)) for record in chunk
        )


def _give_up_on(run_id: UUID, element_id: int | None, path: str) -> str:
    """For a construct or element whose rollback could not even begin. Gives the action it owed."""
    if path.endswith("]"):
        Rows(tables.ElementOutcome).filter(id=element_id).update(owed_from=None)
    past = history.History()
    past.records = records.at(run_id, element_id, path)
    return past.owed or history.UNDO


def _with_subjects(
    run: "Execution", order_by: str = "id", most: int | None = None
) -> Iterator[tuple[int, Record, list[str]]]:
    """Each failure with the paths that it leaves unsettled."""
    own = tables.StepRecord.objects.filter(execution_id=run.id)
    final = own.filter(status=FAILED, wake_at=None).exclude(action=RUN)
    rows = final.order_by(order_by).values_list("id", *COLUMNS)
    if run.ending or not run.round:
        # A round of the whole run has tried again whatever failed before it.
        for pk, *row in rows.filter(round=run.round)[:most]:
            yield pk, (record := Record(*row)), [record.path.removesuffix(".")]
        return
    dismissed = own.filter(kind=parts.DISMISSAL).aggregate(last=Max("round", default=-1))["last"]
    rounds = _RoundsOfParts(parts.asked(part_requests.of_run(run.id)))
    found = ((pk, Record(*row)) for pk, *row in rows.filter(round__gt=dismissed))
    judged = ((pk, record, rounds.not_retried(record)) for pk, record in found)
    yield from islice((x for x in judged if x[2]), most)


class _RoundsOfParts:
    """Such a round tries again only what is within the parts that it was asked for."""

    def __init__(self, asked: list[tuple[int, parts.Part]]) -> None:
        self._latest = {part.path: round_ for round_, part in asked}
        self._by_round = defaultdict(list)
        for round_, part in asked:
            self._by_round[round_].append(part.path)

    def not_retried(self, failed: Record) -> list[str]:
        path, inside = failed.path.removesuffix("."), []
        if failed.kind == "reactor" and self._last_asked(path) != failed.round:
            # It could not get a lock on the way to these.
            inside = [x for x in self._by_round[failed.round] if x.startswith(failed.path)]
        return [x for x in inside or [path] if self._last_asked(x) <= failed.round]

    def _last_asked(self, path: str) -> int:
        return max((self._latest.get(x, -1) for x in paths.enclosing(path)), default=-1)
