"""The life of a forked worker process, from its own side."""

import gc
import logging
import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from django_reactor import internals
from django_reactor.conf import config
from django_reactor.worker.activity import Activity
from django_reactor.worker.options import WorkerOptions
from django_reactor.worker.process import WorkerProcess
from django_reactor.worker.stopping import SIGNALS, exit_at_once, stop_on_signals

logger = logging.getLogger("django_reactor")

WATCH_EVERY = 0.05
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
#: The ends of a pipe that nobody writes to, and that closes when the supervisor ends.
Tether = tuple[int, int]


def fork_worker(options: WorkerOptions, activity: Activity, number: int, tether: Tether) -> int:
    _flush_output()
    # Held back until the child has its own handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        return os.fork() or _live(options, activity, number, tether)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _live(options: WorkerOptions, activity: Activity, number: int, tether: Tether) -> NoReturn:
    code, stopping, counts = 1, threading.Event(), activity.boards[number].counts

    def follow() -> None:
        """Stop when the supervisor is gone. Nobody is left to insist, so a step gets one lease."""
        ends = select.poll()
        ends.register(tether[0], select.POLLIN)
        while not ends.poll(WATCH_EVERY * 1000):
            counts.pulse += 1
            counts.megabytes = _peak_megabytes()
        if options.processes > 1:  # Whoever kills a lone worker means its steps too.
            stopping.set()
            time.sleep(config().lease)
        exit_at_once(signal.SIGKILL)

    try:
        os.close(tether[1])
        internals.leave_finalizers_to_the_parent()
        _collect_less_often()
        # Ctrl-C reaches a child twice, from the terminal and from the supervisor.
        with stop_on_signals(stopping, on_second=None):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            threading.Thread(target=follow, name="reactor-tether", daemon=True).start()
            WorkerProcess(options, stopping, activity, number).run()
            code = 0
            internals.run_exit_handlers()
    except BaseException:
        logger.exception("Worker %d failed.", os.getpid())
    finally:
        # It must never return into the code that called the supervisor.
        _flush_output()
        os._exit(code)


def _collect_less_often() -> None:
    """With thousands of runs in flight, a third of the time went on looking through them."""
    gc.freeze()
    first, *rest = gc.get_threshold()
    gc.set_threshold(first and max(first, _OBJECTS_BETWEEN_COLLECTIONS), *rest)


def _peak_megabytes() -> int:
    import resource  # Only where there is fork().

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> (20 if sys.platform == "darwin" else 10)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
