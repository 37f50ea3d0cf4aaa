"""Undoes or recovers many runs on one person's word. That is a run itself, so it outlives them.

It only asks. Each run then rolls back or carries on by itself, on its own queue.
"""

from collections.abc import Mapping
from typing import Literal
from uuid import UUID

from django.apps import apps
from django.db import InterfaceError, OperationalError
from django.db.models import Q

from django_reactor import codec
from django_reactor.client import operations, undoing
from django_reactor.client.reactor import Reactor
from django_reactor.codec.failures import readable
from django_reactor.definition.constructs.map import map_each
from django_reactor.definition.constructs.step import step
from django_reactor.definition.outcomes import Failure
from django_reactor.definition.retry import Retry
from django_reactor.definition.sources import ref
from django_reactor.errors import CodeMismatch, InvalidState
from django_reactor.models import ElementOutcome, Execution
from django_reactor.state import stamps
from django_reactor.statuses import ElementStatus, Request
from django_reactor.storage.queueing import requests

NAME = "django_reactor.Bulk"
#: What an element gives: the run was asked, or why it was not.
ASKED, CHANGED, GONE = "asked", "changed", "gone"


class _Order:
    verb: Literal["undo", "recover"]
    reason: str
    #: The primary key of whoever confirmed it, and what each run's history is to say.
    user: str
    entry: str


class BulkElement(_Order, Reactor):
    #: The run's id, a colon, and its stamp.
    shown: str

    # Atomic, or a repeat after a crash would take its own request for someone else's change.
    @step(atomic=True, retries=Retry(max_attempts=3, on=(OperationalError, InterfaceError)))
    def ask(self) -> str:
        run_id, stamp = self.shown.split(":")
        if (run := requests.lock(UUID(run_id), whole=True)) is None:
            return GONE
        if not stamps.holds(run, stamp):
            return CHANGED
        if self.verb == "recover":
            try:
                operations.ask_to_recover(run)
            except (CodeMismatch, InvalidState) as refusal:
                raise Failure(str(refusal), retry=False) from None
        elif not undoing.ask_for_all(run, self.reason, background=True):
            return CHANGED
        requests.ask(run, Request.WAKE)
        self._log(run)
        return ASKED

    def _log(self, run: Execution) -> None:
        if not apps.is_installed("django.contrib.admin"):
            return
        from django.contrib.admin.models import CHANGE, LogEntry

        LogEntry.objects.log_actions(self.user, [run], CHANGE, self.entry)

    class Meta:
        name = "django_reactor.BulkElement"


class Bulk(_Order, Reactor):
    """Asks many runs to undo or recover, each only if it is still as it was shown."""

    shown: list[str]

    runs = map_each(BulkElement, over=ref("shown"), item="shown", fail_fast=False)

    class Meta:
        name = NAME


def start(
    verb: str,
    shown: Mapping[UUID, str],
    *,
    reason: str,
    user: str,
    entry: str,
    queue: str,
    key: str,
) -> UUID:
    """With one insert. `shown` has each run's stamp, and the same `key` gives the same bulk."""
    order = {"verb": verb, "reason": readable(reason), "user": user, "entry": readable(entry)}
    bulk = Bulk.parse({**order, "shown": [f"{x.hex}:{stamp}" for x, stamp in shown.items()]})
    return bulk._launch(key, started_by=user, queue=queue).start(0).id


def answers(bulk_id: UUID) -> dict[int, str]:
    """By its place in `shown`, the answer for each run that has had its turn. Empty if refused."""
    ended = (ElementStatus.SUCCEEDED, ElementStatus.FAILED)
    elements = ElementOutcome.objects.filter(execution_id=bulk_id)
    rows = elements.filter(Q(status__in=ended) | ~Q(value="")).values_list("index", "value")
    return {index: value and codec.loads(value) for index, value in rows}
