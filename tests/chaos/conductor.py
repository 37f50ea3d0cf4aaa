"""Feeds in the sagas, strikes while they are in flight, waits for quiet and reports."""

import time
from collections import Counter

from tests.chaos import books

_ANOMALIES = ("lost", "stuck", "doubled", "torn", "misreported", "unbalanced", "leaked")
#: Orders are held back above this many, so that faults are spread over the whole run.
_MAX_BACKLOG = 60
_STUCK_AFTER = 60
_MAX_GROWTH_MB = 10
_MAX_SHOWN = 20


class Conductor:
    def __init__(self, options, cluster, faults):
        self._options, self._cluster, self._faults = options, cluster, faults
        self._began = time.monotonic()
        self._memory = []
        self._timeline = []

    def run(self):
        """Says whether all of it was done in time, without standing still."""
        sagas, rounds = self._options.sagas, max(self._options.faults, 1)
        for n in range(rounds):
            placed = sagas * (n + 1) // rounds
            books.add_orders(range(sagas * n // rounds, placed))
            # Some progress first, so that the fault finds processes at work.
            if not self._until_backlog(max(0, books.backlog() - 3)):
                return False
            if self._options.faults:
                self._timeline.append(f"{time.strftime('%X')} {self._faults.strike()}")
            if not self._until_backlog(_MAX_BACKLOG):
                return False
            self._memory.append(self._cluster.veteran.megabytes())
            if (n + 1) % 10 == 0:
                print(f"{self._elapsed:5.0f} s: {placed:,} sagas, {n + 1} faults", flush=True)
        return self._until_backlog(0)

    def report(self, finished, folder):
        """Prints the summary, and says whether the run was clean."""
        log = self._faults.database_log
        (folder / "postgresql.log").write_text(log)
        (folder / "faults.log").write_text("\n".join(self._timeline))
        outcomes, anomalies = books.audit(self._options.seed)
        anomalies += [("crashed", x) for member in self._cluster.members for x in member.crashes]
        if not finished:
            anomalies.insert(0, ("unfinished", "it stood still, or ran out of --minutes"))
        # The first quarter is left out: imports, caches and connections are still filling.
        memory = self._memory[len(self._memory) // 4 :] or [0]
        if memory[-1] - memory[0] > _MAX_GROWTH_MB:
            anomalies.append(("grew", f"a worker gained more than {_MAX_GROWTH_MB} MB"))

        found, dealt = Counter(kind for kind, _ in anomalies), self._faults.dealt
        summary = {
            "Sagas": f"{outcomes.total():,} in {self._elapsed:.0f} s ({_listed(outcomes)})",
            "Faults": f"{dealt.total()} ({_listed(dealt)})",
            "Cut off": f"{books.cut_off_attempts()} bodies and hooks",
            "Memory": f"{memory[0]:.1f} MB after a quarter, {memory[-1]:.1f} MB at the end",
            "Deadlocks": f"{log.count('deadlock detected')} logged by PostgreSQL",
            "Anomalies": _listed(dict.fromkeys(_ANOMALIES, 0) | found),
        }
        for title, text in summary.items():
            print(f"{title:<10} {text}")
        for kind, description in anomalies[:_MAX_SHOWN]:
            print(f"  {kind}: {description}")
        return not anomalies

    @property
    def _elapsed(self):
        return time.monotonic() - self._began

    def _until_backlog(self, target):
        lowest, progress_at = float("inf"), time.monotonic()
        while (backlog := books.backlog()) > target:
            if backlog < lowest:
                lowest, progress_at = backlog, time.monotonic()
            stood_still = time.monotonic() - progress_at > _STUCK_AFTER
            if stood_still or self._elapsed > self._options.minutes * 60:
                return False
            self._cluster.tend_for(0.1)
        return True


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
