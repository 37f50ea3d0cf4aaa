"""The order in which the journal has a reactor's steps, which memory cannot always know."""

from collections.abc import Iterable
from uuid import UUID

from django_reactor.state.history import RUN
from django_reactor.storage.db import tables
from django_reactor.storage.db.lookups import Rows


def last_ran(run_id: UUID, element_id: int | None, paths: Iterable[str]) -> dict[str, int]:
    """For each of these steps, the id of its newest record on the way forward."""
    own = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=element_id, action=RUN)
    return dict(sorted(map(tuple, own.filter(path=(*paths,)).values("path", "id"))))
