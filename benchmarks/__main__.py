"""Starts one PostgreSQL and one Redis, and runs each workload on each system in turn."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from uuid import uuid4

import psycopg
from redis import Redis

from benchmarks.distance import far_away
from benchmarks.workloads import PEERS, WORKLOADS, Sample, Workload, timed
from devtools import servers

#: The options that docs/performance.md recommends.
RECOMMENDED = "?server_side_binding=true&prepare_threshold=2&CONN_MAX_AGE=600"
OURS = ("reactor", "reactor-defaults")
OPTIONS = {"reactor": RECOMMENDED, "absurd": RECOMMENDED}
SETTINGS = {
    "benchmarks.systems.absurd": "benchmarks.app.absurd_settings",
    # With any, it would load Django, and close connections for each task.
    "benchmarks.systems.celery": "",
}


class Bench:
    def __init__(self, database: servers.PostgreSQL, redis: servers.Redis) -> None:
        self.database, self.redis = database, redis
        #: How the systems reach the database.
        self.url = database.url

    def run(
        self, module: str, *arguments: str, options: str = "", url: str = "", capture: bool = True
    ) -> str:
        """Run a module with an empty database and an empty Redis."""
        name = f"bench_{uuid4().hex}"
        environment = {
            "DATABASE_URL": url or f"{self.url.rpartition('/')[0]}/{name}{options}",
            "REDIS_URL": self.redis.url,
            "DJANGO_SETTINGS_MODULE": SETTINGS.get(module, "benchmarks.app.settings"),
        }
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

    @contextmanager
    def at_distance(self, delay: float) -> Iterator[None]:
        if not delay:
            yield
            return
        with far_away(self.database.port, delay) as port:
            self.url = self.database.url.replace(f":{self.database.port}/", f":{port}/")
            added = round_trip(self.url) - round_trip(self.database.url)
            print(f"\nThe proxy adds {added * 1000:.2f} ms to a round trip.")
            yield
        self.url = self.database.url

    def compare(self, name: str, systems: Sequence[str], rounds: int, count: int) -> None:
        workload = WORKLOADS[name]
        if not workload.repeats:
            rounds = count = 1
        samples: dict[str, list[Sample]] = {s: [] for s in systems if s in (*OURS, *workload.peers)}
        with self.at_distance(workload.distance):
            # The systems alternate, so that a slow minute of the machine hits them all.
            for _ in range(rounds):
                for system, taken in samples.items():
                    # DBOS takes about a minute over one fan-out.
                    is_slow = (system, name) == ("dbos", "fan_out")
                    taken += self.sample(system, name, 1 if is_slow else count)
        print_table(workload, samples)

    def sample(self, system: str, name: str, count: int) -> list[Sample]:
        module = f"benchmarks.systems.{'reactor' if system in OURS else system}"
        size = WORKLOADS[name].smaller_sizes.get(system, WORKLOADS[name].size)
        output = self.run(module, name, str(count), str(size), options=OPTIONS.get(system, ""))
        return json.loads(output.splitlines()[-1])


@contextmanager
def other_database(name: str) -> Iterator[str]:
    if name == "mariadb":
        with servers.MariaDB() as server:
            yield f"{server.url}?CONN_MAX_AGE=600"
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/db"


def round_trip(url: str) -> float:
    with psycopg.connect(url, autocommit=True) as connection:
        return statistics.median(timed(lambda: connection.execute("SELECT 1")) for _ in range(200))


def print_table(workload: Workload, samples: dict[str, list[Sample]]) -> None:
    figures = {system: [s[workload.unit] for s in taken] for system, taken in samples.items()}
    medians = {system: statistics.median(figures[system]) for system in samples}
    print(f"\n{workload.title} ({workload.unit})")
    for system, taken in samples.items():
        power = -1 if workload.unit == "ms" else 1
        peers = [peer for peer in medians if system in OURS and peer not in OURS]
        others = [unit for unit in taken[0] if unit != workload.unit]
        notes = [f"at most {max(s[unit] for s in taken):,.0f} {unit}" for unit in others]
        notes += [f"{(medians[system] / medians[p]) ** power:.2f}x {p}" for p in peers]
        if size := workload.smaller_sizes.get(system):
            notes.append(f"over {size:,} runs")
        spread = f"{min(figures[system]):,.1f} to {max(figures[system]):,.1f}"
        print(f"  {system:20}{medians[system]:10,.1f}   {spread:22}{', '.join(notes)}", flush=True)


def chosen_systems(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    known = OURS if options.no_peers else (*OURS, *PEERS)
    systems = options.systems.split(",") if options.systems else list(known)
    if unknown := [system for system in systems if system not in known]:
        parser.error(f"--systems takes {', '.join(known)}, not {', '.join(unknown)}")
    if "absurd" in systems and not find_spec("django_absurd"):
        print("Leaving out absurd: install django-absurd, which needs Python 3.12 and Django 6.")
        systems.remove("absurd")
    return systems


def main() -> None:
    extras = ("features", "sqlite", "mariadb", "scale")
    only_by_name = ("sustained", "held")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of: {', '.join([*WORKLOADS, *extras, *only_by_name])}"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=2, help="of each system in each round")
    parser.add_argument("--systems", metavar="A,B", help=f"of: {', '.join([*OURS, *PEERS])}")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument(
        "--only", default="", help="measure only the features with this in their name"
    )
    options = parser.parse_args()
    if unknown := [x for x in options.names if x not in (*WORKLOADS, *extras, *only_by_name)]:
        parser.error(f"there is no workload {', '.join(unknown)}; --help lists them")
    if min(options.rounds, options.samples) < 1:
        parser.error("--rounds and --samples must be 1 or more")
    systems = chosen_systems(parser, options)
    with servers.PostgreSQL() as database, servers.Redis() as redis:
        bench = Bench(database, redis)
        for name in options.names or [*WORKLOADS, *extras]:
            if name in ("features", "scale"):
                bench.run(f"benchmarks.{name}", options.only, options=RECOMMENDED, capture=False)
            elif name in only_by_name:
                bench.run("benchmarks.sustained", name, options=RECOMMENDED, capture=False)
            elif name in ("sqlite", "mariadb"):
                with other_database(name) as url:
                    bench.run("benchmarks.features", options.only, url=url, capture=False)
            else:
                bench.compare(name, systems, options.rounds, options.samples)


if __name__ == "__main__":
    main()
