"""Starts one PostgreSQL and one Redis, and runs each workload on each system in turn."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from uuid import uuid4

import psycopg
from redis import Redis

from benchmarks.workloads import WORKLOADS, Workload
from devtools import servers

#: The options that docs/performance.md recommends.
RECOMMENDED = "?server_side_binding=true&prepare_threshold=2&CONN_MAX_AGE=600"
OURS = {"django_reactor": RECOMMENDED, "django_reactor, default options": ""}


class Bench:
    def __init__(self, database: servers.PostgreSQL, redis: servers.Redis) -> None:
        self.database, self.redis = database, redis

    def run(
        self, module: str, *arguments: str, options: str = "", url: str = "", capture: bool = True
    ) -> str:
        """Run a module with an empty database and an empty Redis."""
        name = f"bench_{uuid4().hex}"
        environment = {
            "DATABASE_URL": url or f"{self.database.url.rpartition('/')[0]}/{name}{options}",
            "REDIS_URL": self.redis.url,
        }
        if not module.endswith(
            "celery"
        ):  # It would load Django, and close connections for each task.
            environment["DJANGO_SETTINGS_MODULE"] = "benchmarks.app.settings"
        with Redis.from_url(self.redis.url) as redis:
            redis.flushall()
        with psycopg.connect(self.database.url, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
            command = [sys.executable, "-m", module, *arguments]
            output = subprocess.PIPE if capture else None
            done = subprocess.run(
                command, env=os.environ | environment, stdout=output, text=True, check=True
            )
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        return done.stdout

    def compare(self, name: str, rounds: int, *, peers: bool) -> None:
        workload = WORKLOADS[name]
        samples: dict[str, list[float]] = {
            s: [] for s in (*OURS, *(workload.peers if peers else ()))
        }
        # The systems alternate, so that a slow minute of the machine hits them all.
        for _ in range(rounds):
            for system, figures in samples.items():
                module = f"benchmarks.systems.{'reactor' if system in OURS else system}"
                # DBOS takes about a minute over one fan-out.
                count = "1" if (system, name) == ("dbos", "fan_out") else "2"
                output = self.run(module, name, count, options=OURS.get(system, ""))
                figures += json.loads(output.splitlines()[-1])
        print_table(workload, samples)


def print_table(workload: Workload, samples: dict[str, list[float]]) -> None:
    medians = {system: statistics.median(figures) for system, figures in samples.items()}
    print(f"\n{workload.title} ({workload.unit})")
    for system, figures in samples.items():
        power = -1 if workload.unit == "ms" else 1
        peers = [peer for peer in medians if system in OURS and peer not in OURS]
        ratios = ", ".join(f"{(medians[system] / medians[p]) ** power:.2f}x {p}" for p in peers)
        spread = f"{min(figures):,.1f} to {max(figures):,.1f}"
        print(f"  {system:32}{medians[system]:10,.1f}   {spread:22}{ratios}", flush=True)


def main() -> None:
    extras = ("features", "sqlite", "scale")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of: {', '.join([*WORKLOADS, *extras])}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument(
        "--only", default="", help="measure only the features with this in their name"
    )
    options = parser.parse_args()
    with servers.PostgreSQL() as database, servers.Redis() as redis:
        bench = Bench(database, redis)
        for name in options.names or [*WORKLOADS, *extras]:
            if name in ("features", "scale"):
                bench.run(f"benchmarks.{name}", options.only, options=RECOMMENDED, capture=False)
            elif name == "sqlite":
                with tempfile.TemporaryDirectory() as folder:
                    bench.run(
                        "benchmarks.features",
                        options.only,
                        url=f"sqlite:///{folder}/db",
                        capture=False,
                    )
            else:
                bench.compare(name, options.rounds, peers=not options.no_peers)


main()
