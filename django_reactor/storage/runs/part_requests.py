"""The records with which `undo(only=)` asks for a part of a run, and their receipts."""

from dataclasses import asdict
from uuid import UUID

from django_reactor.state import parts
from django_reactor.state.record import Record
from django_reactor.storage.db import tables
from django_reactor.storage.journal import records


def of_run(run_id: UUID) -> list[Record]:
    return records.at(run_id, None, parts.PENDING)


def newest(run_id: UUID) -> tuple[int, parts.Part]:
    """With its round."""
    return parts.asked(of_run(run_id))[-1]


def add(run_id: UUID, part: parts.Part, round_: int) -> None:
    tables.StepRecord.objects.create(execution_id=run_id, **asdict(part.request(round_)))
