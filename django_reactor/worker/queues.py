"""Which queues a worker serves, and where it hears of their work."""

import threading
from collections.abc import Sequence

from django_reactor.conf import config
from django_reactor.definition.queues import declared_queues
from django_reactor.notifiers.configuration import uses_rq
from django_reactor.worker.dispatching.dispatcher import Dispatcher
from django_reactor.worker.intake import Intake
from django_reactor.worker.options import WorkerOptions


def choose_queues(asked: Sequence[str]) -> list[str]:
    """Those asked for, or else all that reactors use."""
    return list(dict.fromkeys(asked or [config().queue, *declared_queues()]))


def require_servable(queues: Sequence[str]) -> None:
    """Raises `ImproperlyConfigured` if one worker cannot serve these queues."""
    if uses_rq():
        from django_reactor.worker.rq.intake import require_one_transport  # It loads RQ.

        require_one_transport(queues)


def open_intake(
    options: WorkerOptions,
    dispatcher: Dispatcher,
    stopping: threading.Event,
    *,
    on_main_thread: bool,
) -> Intake:
    if not uses_rq():
        return Intake(dispatcher, stopping)
    from django_reactor.worker.rq.intake import RQIntake

    return RQIntake(dispatcher, stopping, options, on_main_thread=on_main_thread)
