"""Runs by what stopped them. No index has that, so only so many are looked at."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

from django.db.models import Case, F, Q, When
from django.db.models.functions import Substr

from django_reactor.definition import paths
from django_reactor.inspection import words
from django_reactor.inspection.search import Listing
from django_reactor.models import StepRecord
from django_reactor.state.history import FAILED, RUN
from django_reactor.state.rules import STUCK
from django_reactor.statuses import Status
from django_reactor.storage.db.chunks import chunks
from django_reactor.storage.runs.queries import local_moment

MAX_RUNS = 20_000
#: As a step or a class, it asks for the runs whose cause has none.
NONE = "-"
_STOPPED = (
    *(Status.ABORTED, Status.BLOCKED, Status.FAILED),
    *(Status.ROLLING_BACK, Status.UNDONE, Status.HALTED),
)
#: A stored failure begins with its place and its class, before any text of the user's.
_HEAD = 1000
_HEADLINE = re.compile(r'"path": ("[^"]*"|null), "index": \w+, "exception_class": ("[^"]*"|null)')


class Headline(NamedTuple):
    #: Without the indexes of elements.
    step: str
    exception: str

    def matches(self, step: str, exception: str) -> bool:
        is_there = not step or paths.is_within(self.step or NONE, step)
        return is_there and exception.casefold() in ("", (self.exception or NONE).casefold())


_UNKNOWN = Headline("", "")


class Casualty(NamedTuple):
    run_id: UUID
    reactor: str
    status: str
    own: Headline
    #: Those of its hooks that have failed, the first one first.
    hooks: list[Headline]


class Outage(NamedTuple):
    #: Aborted, blocked or rollback failed.
    state: str
    reactor: str
    step: str
    exception: str


@dataclass
class Survey:
    """The newest runs of a listing that have stopped."""

    among: Listing

    @cached_property
    def _rows(self) -> list[tuple[UUID, str, str, bool, str]]:
        among = self.among if self.among.has_failed_hooks else self.among.with_status(_STOPPED)
        crashed = Q(status=Status.ABORTED) & ~Q(termination="")
        head = Case(When(crashed, then=_head("termination")), default=_head("failure"))
        rows = among.first(MAX_RUNS + 1).annotate(head=head)
        return list(rows.values_list("id", "reactor", "status", "rollback_failed", "head"))

    @property
    def cut_off_at(self) -> datetime | None:
        """If some were not looked at, the whole second before which those started."""
        if len(self._rows) <= MAX_RUNS:
            return None
        milliseconds = self._rows[MAX_RUNS][0].int >> 80
        return local_moment(milliseconds // 1000 + 1)

    def casualties(self) -> Iterator[Casualty]:
        for rows in chunks(self._rows[:MAX_RUNS]):
            hooks = _failed_hooks([row[0] for row in rows if row[3]])
            for run_id, reactor, status, _, head in rows:
                yield Casualty(run_id, reactor, status, _headline(head), hooks.get(run_id, []))

    def caused_by(self, step: str, exception: str) -> Listing:
        """Those in which the run, or a hook, failed at or within that step with that class."""
        step, exception = paths.without_indexes(step), exception.rpartition(".")[2]
        ids = [
            casualty.run_id
            for casualty in self.casualties()
            if any(x.matches(step, exception) for x in self._causes(casualty))
        ]
        return Listing(self.among.base).picked(Q(id__in=ids))

    def _causes(self, casualty: Casualty) -> list[Headline]:
        """Among runs that need a person for one reason, only that one counts."""
        if self.among.has_failed_hooks:
            return casualty.hooks or [_UNKNOWN]
        is_stuck = self.among.statuses and self.among.statuses.issubset(STUCK)
        return [casualty.own] if is_stuck else [casualty.own, *casualty.hooks]


def needing_a_person(runs: Listing) -> tuple[list[tuple[Outage, int]], bool]:
    """The largest group first, and whether there are more runs than were counted."""
    stuck = Survey(runs.with_status(STUCK))
    unclean = Survey(runs.with_failed_hooks())
    groups = Counter(Outage(x.status, x.reactor, *x.own) for x in stuck.casualties())
    groups.update(
        Outage(words.ROLLBACK_FAILED, x.reactor, *hook)
        for x in unclean.casualties()
        for hook in x.hooks or [_UNKNOWN]
    )
    return groups.most_common(), bool(stuck.cut_off_at or unclean.cut_off_at)


def _head(column: str) -> Substr:
    return Substr(column, 1, _HEAD)


def _headline(head: str) -> Headline:
    if not (found := _HEADLINE.search(head)):
        return _UNKNOWN
    path, exception = (json.loads(text) or "" for text in found.groups())
    return Headline(paths.without_indexes(path), exception)


def _failed_hooks(run_ids: list[UUID]) -> dict[UUID, list[Headline]]:
    records = StepRecord.objects.filter(execution_id__in=run_ids, status=FAILED, wake_at=None)
    # A round of the whole run has tried again whatever failed before it.
    latest = records.filter(Q(round=F("execution__round")) | Q(execution__ending=""))
    rows = latest.exclude(action=RUN).values_list("id", "execution_id", _head("failure"))
    found: dict[UUID, list[Headline]] = {}
    for _, run_id, head in sorted(rows):
        if (headline := _headline(head)) not in found.setdefault(run_id, []):
            found[run_id].append(headline)
    return found
