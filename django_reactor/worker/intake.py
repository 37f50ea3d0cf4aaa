"""Where a process hears of work, besides its own timers."""

import threading

from django_reactor.notifiers.polling import hearing_local_work
from django_reactor.worker.dispatching.dispatcher import Dispatcher


class Intake:
    """With no `RQ_QUEUES`: only of what the process itself makes due. It polls for the rest."""

    def __init__(self, dispatcher: Dispatcher, stopping: threading.Event) -> None:
        self.dispatcher, self.stopping = dispatcher, stopping

    def open(self) -> None:
        """Called before anything is claimed."""

    def listen(self) -> None:
        """Has a thread of its own, until the process is stopping."""
        with hearing_local_work(self.dispatcher.look_soon):
            self.stopping.wait()

    def keep_open(self, finished: threading.Event) -> None:
        """Has a thread of its own until `finished` is set, after the last job has ended."""

    def has_jobs(self) -> bool:
        """Whether any wait that could be taken. A burst goes on while they do."""
        return False
