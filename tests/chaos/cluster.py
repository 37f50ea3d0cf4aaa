"""The workers and callers of a chaos run, restarted as a process manager would."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress

from devtools.processes import Process
from tests.chaos.terms import CRASH_CODE

CALLERS = 2
_WORKER = ["-m", "django", "reactor_worker"]
_CALLER = "import django; django.setup(); from tests.chaos.caller import serve; serve({}, {})"


class Member:
    def __init__(self, name, arguments, folder, **variables):
        self.name, self._arguments, self._folder = name, arguments, folder
        self._environment = os.environ | variables
        self.lives = 0
        self.crashes = []
        self._start()

    def kill(self):
        self._doomed = True
        self.process.kill()

    def stop(self, signal_number):
        self._doomed = True
        self.process.send_signal(signal_number)

    def freeze(self, seconds):
        self._thaw_at = time.monotonic() + seconds
        self.process.freeze()

    def tend(self):
        if self._thaw_at and time.monotonic() > self._thaw_at:
            self._thaw_at = None
            self.process.thaw()
        if not self.process.running:
            if not self._doomed:
                self.crashes.append(f"{self.process.log.name}: {self.process.output[-300:]}")
            self.close()
            self._start()

    def close(self):
        self.process.close()
        # A supervisor replaces its children by itself, and only its log tells of that.
        for code in re.findall(r"ended \(code (-?\d+)\)", self.process.output):
            if int(code) != CRASH_CODE:
                self.crashes.append(f"{self.process.log.name}: a child ended with {code}")

    def has_any_of(self, process_ids):
        for process_id in process_ids:
            with suppress(ProcessLookupError):
                if os.getpgid(process_id) == self.process.pid:
                    return True
        return False

    def megabytes(self):
        """Of the largest process in its group, which for a worker is not the supervisor."""
        listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,rss="]).splitlines()
        sizes = [map(int, line.split()) for line in listing]
        return max(rss for group, rss in sizes if group == self.process.pid) / 1024

    def _start(self):
        self.lives += 1
        self._doomed, self._thaw_at = False, None
        log = self._folder / f"{self.name}.{self.lives}.log"
        self.process = Process([sys.executable, "-u", *self._arguments], log, env=self._environment)


class Cluster:
    def __init__(self, seed, folder, database, proxy):
        self._proxy, self._outage = proxy, []
        proxy_url = database.url.replace(f":{database.port}/", f":{proxy.port}/")
        by_proxy = {"CHAOS_DATABASE_URL": proxy_url}
        # The veteran is never ended or poisoned, so that a leak would show in it.
        self.veteran = Member("veteran", [*_WORKER, "default", "--threads=4"], folder)
        self.mortal_workers = [
            Member("single", [*_WORKER, "--threads=1"], folder),
            Member("remote", [*_WORKER, "--processes=2", "--threads=4"], folder, **by_proxy),
        ]
        self.workers = [self.veteran, *self.mortal_workers]
        self.callers = [
            Member(f"caller-{n}", ["-c", _CALLER.format(seed, n)], folder) for n in range(CALLERS)
        ]
        self.members = [*self.workers, *self.callers]

    def cut_off(self, *phases):
        """Each phase is a state of the remote worker's way to the database, and its seconds."""
        self._outage, until = [], time.monotonic()
        for state, seconds in phases:
            until += seconds
            self._outage.append((state, until))
        self.tend_for(0)

    def tend_for(self, seconds):
        """Let time pass, thawing and reconnecting what is due, and restarting what has ended."""
        deadline = time.monotonic() + seconds
        while True:
            for member in self.members:
                member.tend()
            states = (state for state, until in self._outage if time.monotonic() < until)
            self._proxy.state = next(states, "open")
            if time.monotonic() >= deadline:
                return
            time.sleep(0.05)

    def close(self):
        for member in self.members:
            member.close()
