"""Holds back events and hints until what they tell of is committed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

from django_reactor import events, notifiers
from django_reactor.statuses import Kind
from django_reactor.storage.db import database

if TYPE_CHECKING:
    from django_reactor.models import Execution

#: On a worker, offers its process what is due in a queue. It says whether that looks at once.
taker: ContextVar[Callable[[str], bool] | None] = ContextVar("taker", default=None)
_is_handing_on = ContextVar("is_handing_on", default=False)


def status_changed(execution: "Execution", previous: str) -> None:
    if execution.kind != Kind.LANE:
        change = {"status": execution.status, "previous": previous or None}
        database.after_commit(partial(events.status_changed, execution, **change))


def describe(reactor: str, kind: str, parent_path: str, execution_id: object) -> str:
    """What django-rq's dashboard shows for a job."""
    what = {"run": "run", "unit": f"async {parent_path}", "lane": f"fan-out {parent_path}"}[kind]
    return f"{reactor}: {what} ({execution_id})"


@contextmanager
def handing_on() -> Iterator[None]:
    """For an executor that is about to stop: its own process may take what it makes due."""
    token = _is_handing_on.set(True)
    try:
        yield
    finally:
        _is_handing_on.reset(token)


def now_due(execution: "Execution") -> None:
    text = describe(execution.reactor, execution.kind, execution.parent_path, execution.id)
    queue, is_handed_on = execution.queue, _is_handing_on.get()

    def tell() -> None:
        if not (is_handed_on and (take := taker.get()) and take(queue)):
            notifiers.for_queue(queue).work_is_due([(execution.id, text)])

    database.connection().on_commit(tell)


def notify_waiters(execution: "Execution") -> None:
    """Wake whoever blocks on it: a caller that executes it, or `Run.wait`."""
    notifier = notifiers.for_queue(execution.queue)
    database.connection().on_commit(partial(notifier.run_changed, execution.id))
