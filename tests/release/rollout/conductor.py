"""The steps of docs/deploying.md, under a load that never stops."""

import os
import signal
import sys
import time
from contextlib import ExitStack, closing, suppress

from django.db import transaction

from devtools.processes import Process
from django_reactor.models import Execution, StepRecord
from tests.release.launching import ROOT, check_out_release
from tests.release.rollout import books, caller, history
from tests.release.rollout.models import Account, Order
from tests.release.rollout.probe import probing
from tests.release.rollout.terms import PAYERS
from tests.support.waiting import eventually

_CALLER = "import django; django.setup(); from tests.release.rollout.caller import serve; serve({})"
_WORKER = ("-m", "django", "reactor_worker", "--threads=3")
#: Only against a hang.
_PATIENCE = 1800


class Conductor(ExitStack):
    def __init__(self, options, folder):
        super().__init__()
        self._options, self._folder = options, folder
        self._roots = {"old": check_out_release(folder), "new": ROOT}
        self._processes = []

    def roll_out(self):
        """Returns the faults."""
        self._manage("old", "migrate", "--run-syncdb")
        Account.objects.bulk_create(Account(id=payer) for payer in PAYERS)
        old = self._serve("old")
        eventually(lambda: len(history.originals()) == history.ORIGINALS, 120)
        if self._options.history:
            self._stop(*old)
            history.add(self._options.history)
            old = self._serve("old")
        self._manage("new", "reactor", "check")
        self._migrate()
        *workers, new_caller = self._serve("new")
        began = time.monotonic()
        time.sleep(self._options.seconds)
        self._stop(*old)
        time.sleep(self._options.seconds)
        self._stop(new_caller)
        with suppress(AssertionError):  # The books will say what is stuck.
            eventually(lambda: caller.follow_up() or books.is_settled(), 120)
        self._stop(*workers)
        seconds, left = time.monotonic() - began, Execution.objects.filter(unindexed=True).count()
        print(f"After {seconds:.0f} s, the new workers had {left:,} runs left to index.")
        self._manage("new", "reactor", "check")

        carriers = books.carriers()
        print(f"Orders: {Order.objects.count():,}. Begun and ended by: {dict(carriers)}")
        unproven = [] if carriers["old to new"] else ["no run passed from the old code to the new"]
        return [*unproven, *self._complaints(), *books.faults()]

    def _migrate(self):
        runs, records = Execution.objects.count(), StepRecord.objects.count()
        # Nobody comes back to a failed run, so changing its version does no harm.
        failed = Execution.objects.filter(status="failed").values_list("id", flat=True)
        [probed] = eventually(lambda: list(failed[:1]), 120)
        with probing(probed) as before:
            time.sleep(self._options.seconds)
        with probing(probed) as during:
            began = time.monotonic()
            if self._options.long_transaction:
                with transaction.atomic():
                    Execution.objects.exists()
                    migration = self._start("new", "migrate", "-m", "django", "migrate")
                    eventually(lambda: migration.output.count("try again") > 1, 120)
            else:
                migration = self._start("new", "migrate", "-m", "django", "migrate")
            assert migration.wait(_PATIENCE) == 0, migration.output
            seconds = time.monotonic() - began
        print(
            f"Migrated {runs:,} runs with {records:,} records in {seconds:.1f} s, "
            f"giving way {migration.output.count('try again')} times.\n"
            f"The longest of {len(during):,} writes took {max(during):.3f} s. "
            f"Just before, the longest of {len(before):,} took {max(before):.3f} s."
        )

    def _serve(self, release):
        processes = [
            *(self._start(release, "worker", *_WORKER) for _ in range(2)),
            self._start(release, "caller", "-c", _CALLER.format(self._options.rate)),
        ]
        eventually(lambda: all("is ready" in x.output or not x.running for x in processes), 120)
        return processes

    def _stop(self, *processes):
        for process in processes:
            process.send_signal(signal.SIGTERM)
        for process in processes:
            process.wait(120)

    def _manage(self, release, *arguments):
        command = self._start(release, arguments[0], "-m", "django", *arguments)
        assert command.wait(_PATIENCE) == 0, command.output

    def _start(self, release, name, *arguments):
        root, log = self._roots[release], f"{len(self._processes)}-{release}-{name}.log"
        variables = {**os.environ, "PYTHONPATH": str(root), "ROLLOUT_RELEASE": release}
        command = [sys.executable, "-u", *arguments]
        process = Process(command, self._folder / log, cwd=root, env=variables)
        self._processes.append(self.enter_context(closing(process)))
        return process

    def _complaints(self):
        for process in self._processes:
            if process.wait() or "Traceback" in process.output:
                yield f"crashed: see {process.log}"
