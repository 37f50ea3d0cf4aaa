"""Interrupts that a run has yet to reach, and whose correlation id is known already.

Each is an `Interrupt` row in the state `expected`. Its id and its digest are not those of the
interrupt itself, so a process that knows nothing of such rows meets none, and prunes them.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

from django.db import connections, transaction

from django_reactor.codec.failures import readable
from django_reactor.definition import paths
from django_reactor.statuses import FINISHED, ElementStatus, Status, StepStatus
from django_reactor.storage.db import tables
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.db.digests import digest
from django_reactor.storage.db.lookups import Rows
from django_reactor.storage.interrupts import interrupts

if TYPE_CHECKING:
    from django_reactor.models import Interrupt

EXPECTED = "expected"
_ENDED = (StepStatus.COMPLETED.value, StepStatus.SKIPPED.value, StepStatus.FAILED.value)


class Expected(NamedTuple):
    path: str
    #: The reactor that declares it, which tells the cases of a switch apart.
    reactor: str
    #: None says that it is expected no more.
    correlation_id: str | None = None


def write(run_id: UUID, changes: Iterable[Expected]) -> None:
    """Of several changes to one interrupt, the last counts."""
    rows = Rows(tables.Interrupt)
    for chunk in chunks(changes):
        wanted = {digest(run_id, x.path, x.reactor): x for x in chunk}
        stored = dict(rows.filter(id=(*wanted,)).values("id", "correlation_digest"))
        changed = {id_: x for id_, x in wanted.items() if _key(x.correlation_id) != stored.get(id_)}
        if stale := changed.keys() & stored.keys():
            rows.filter(id=(*stale,)).delete()
        _insert((run_id, x) for x in changed.values())


def write_first(of_runs: Iterable[tuple[UUID, Iterable[Expected]]]) -> None:
    """For many runs that are new."""
    last = {(run_id, x.path, x.reactor): x for run_id, changes in of_runs for x in changes}
    for chunk in chunks(last.items()):
        _insert((run_id, x) for (run_id, _, _), x in chunk)


def _insert(expected: Iterable[tuple[UUID, Expected]]) -> None:
    new = [
        tables.Interrupt(
            id=digest(run_id, x.path, x.reactor),
            execution_id=run_id,
            path=x.path,
            reactor=x.reactor,
            state=EXPECTED,
            correlation_id=readable(x.correlation_id),
            correlation_digest=_key(x.correlation_id),
        )
        for run_id, x in expected
        if x.correlation_id is not None
    ]
    tables.Interrupt.objects.bulk_create(new, ignore_conflicts=True)


def drop_all(run_id: UUID) -> None:
    Rows(tables.Interrupt).filter(execution_id=run_id, state=EXPECTED).delete()


class Asker(NamedTuple):
    run_id: UUID
    path: str
    #: Those that may declare the interrupt, while the case of a switch is not known.
    reactors: frozenset[str]
    #: Whether `resume()` has given it its payload early.
    answered: bool


def next_asker(correlation_id: object) -> Asker | None:
    """The oldest run that is going to ask for this id. A row only says where to look."""
    rows = tables.Interrupt.objects.filter(
        correlation_digest=_key(str(correlation_id)), execution__ending=""
    ).exclude(execution__status__in=[*FINISHED, Status.ROLLING_BACK])
    passed: set[tuple[UUID, str, str]] = set()
    answered = None
    # Read again, since a parent may just have passed the id on to its async unit.
    while found := set(rows.values_list("execution_id", "path", "reactor")) - passed:
        for (run_id, path), alike in groupby(sorted(found), itemgetter(0, 1)):
            if not may_reach(run_id, path):
                continue
            reached = interrupts.at(run_id, path).first()
            asker = Asker(run_id, path, frozenset(row[2] for row in alike), answered=False)
            if reached is None or _will_open_again(reached, correlation_id):
                return asker
            if reached.state == interrupts.RESUMED and reached.correlation_digest is None:
                answered = asker._replace(answered=True)
        passed |= found
    return answered


@contextmanager
def leaving_no_trace() -> Iterator[None]:
    """For users' code that is called ahead of its time: its errors break no open transaction."""
    with ExitStack() as savepoints:
        for connection in connections.all(initialized_only=True):
            if connection.atomic_blocks:
                savepoints.enter_context(transaction.atomic(connection.alias))
                savepoints.callback(transaction.set_rollback, True, connection.alias)
        yield


def _key(correlation_id: str | None) -> UUID | None:
    return None if correlation_id is None else digest(EXPECTED, correlation_id)


def may_reach(run_id: UUID, path: str) -> bool:
    """Whether neither the step at `path` nor any child or element around it has ended."""
    prefix, element_id = "", None
    for part in path.split("."):
        step = prefix + paths.top_step(part)
        records = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=element_id)
        if (step,) in map(tuple, records.filter(path=step, status=_ENDED).values("path")):
            return False
        if (index := paths.element_index(part)) is not None:
            map_id = digest(run_id, step)
            if not Rows(tables.Map).filter(id=map_id).exists():
                return True
            element = Rows(tables.ElementOutcome).filter(map_id=map_id, index=index)
            open_ = (ElementStatus.PENDING.value, ElementStatus.RUNNING.value)
            if not (found := element.filter(status=open_).values("id")):
                return not element.exists() and _is_next_round(run_id, map_id, step, index)
            [(element_id,)] = found
        prefix += f"{part}."
    return True


def _is_next_round(run_id: UUID, map_id: UUID, path: str, index: int) -> bool:
    """A repeat that pauses after a round is going to have another."""
    for (before,) in (
        Rows(tables.ElementOutcome).filter(map_id=map_id, index=index - 1).values("id")
    ):
        records = Rows(tables.StepRecord).filter(execution_id=run_id, element_id=before)
        own = records.filter(path=f"{path}[{index - 1}].", status=StepStatus.STARTED.value)
        return own.exclude(wake_at=None).exists()
    return False


def _will_open_again(reached: "Interrupt", correlation_id: object) -> bool:
    if reached.state == interrupts.RESUMED:
        # Its early payload was for an id that has changed since.
        return reached.correlation_digest not in (None, digest(correlation_id))
    if reached.state != interrupts.CLOSED:
        return False
    # It timed out past a pivot. Until its run is recovered, that is the answer for its sender.
    blocked = Rows(tables.Execution).filter(id=reached.execution_id, status=Status.BLOCKED.value)
    return not blocked.exists() or interrupts.correlated(correlation_id) != reached
