"""Feeds in the sagas, strikes while they are in flight, waits for quiet and reports."""

import time
from collections import Counter

from tests.chaos import books

_ANOMALIES = (
    *("lost", "stuck", "doubled", "wrongly aborted"),
    *("torn", "misreported", "unbalanced", "leaked"),
)
#: Orders are held back above this many rounds' worth, so that faults are spread over the whole run.
_ROUNDS_AHEAD = 3
_LOOK_EVERY = 0.25
_STUCK_AFTER = 90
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
        sagas, faults = self._options.sagas, self._options.faults
        rounds = max(faults, 1)
        for n in range(rounds):
            numbers = range(sagas * n // rounds, sagas * (n + 1) // rounds)
            books.add_orders(numbers[:-1] if faults else numbers)
            # Some progress first, so that the fault finds processes at work.
            if not self._until_backlog(max(0, books.backlog() - 3)):
                return False
            if faults:
                began = time.strftime("%X", time.gmtime())
                self._timeline.append(f"{began} {self._faults.strike(spare_order=numbers[-1])}")
            if not self._until_backlog(_ROUNDS_AHEAD * len(numbers)):
                return False
            # The first quarter is left out: imports, caches and connections are still filling.
            if n in (rounds // 4, rounds - 1):
                self._memory.append(self._cluster.veteran.megabytes())
            if (n + 1) % 20 == 0:
                print(f"{self._elapsed:5.0f} s: {numbers.stop:,} sagas, {n + 1} faults", flush=True)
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
        memory = self._memory or [0]
        if memory[-1] - memory[0] > _MAX_GROWTH_MB:
            anomalies.append(("grew", f"a worker gained more than {_MAX_GROWTH_MB} MB"))

        found, dealt = Counter(kind for kind, _ in anomalies), self._faults.dealt
        summary = {
            "Sagas": f"{outcomes.total():,} in {self._elapsed:.0f} s ({_listed(outcomes)})",
            "Faults": f"{dealt.total()} ({_listed(dealt)})",
            "Cut off": f"{books.cut_off_attempts()} bodies and hooks",
            "Aborts": _listed(books.aborts()) or "none",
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
        # Counted in looks, so that a pause of the whole machine is not held against the workers.
        lowest, looks = float("inf"), 0
        while (backlog := books.backlog()) > target:
            lowest, looks = (backlog, 0) if backlog < lowest else (lowest, looks + 1)
            if looks * _LOOK_EVERY > _STUCK_AFTER or self._elapsed > self._options.minutes * 60:
                return False
            self._cluster.tend_for(_LOOK_EVERY)
        return True


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
