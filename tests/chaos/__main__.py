"""Move money through real workers and callers while they, PostgreSQL and Redis keep failing.

The seed fixes the sagas and the order of the faults. Where each fault lands is up to the machine.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import django
from django.core.management import call_command

from devtools.proxy import Proxy
from devtools.servers import PostgreSQL, Redis


class SmallPostgreSQL(PostgreSQL):
    """Has few enough connection slots that it is cheap to take them all."""

    def _command(self):
        return [*super()._command(), "--max_connections=120"]


def main():
    options = _parse()
    # A shell ignores SIGINT in a background job, and the callers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="reactor-chaos-", dir=options.logs))
    print(f"Seed {options.seed}. Logs are in {folder}.", flush=True)
    # The machine itself never crashes here, so PostgreSQL loses nothing without fsync.
    with SmallPostgreSQL(fsync=False) as database, Redis() as redis:
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.chaos.settings"
        os.environ["CHAOS_DATABASE_URL"] = database.url
        os.environ["CHAOS_REDIS_URL"] = redis.url
        django.setup()
        call_command("migrate", run_syncdb=True, verbosity=0)
        clean = _conduct(options, database, redis, folder)
        if not clean:
            apps, tables = ("django_reactor", "bank"), folder / "tables.jsonl"
            call_command("dumpdata", *apps, format="jsonl", output=tables, verbosity=0)
    if clean and not options.logs:
        shutil.rmtree(folder)
    print("Passed." if clean else f"Failed. The logs and tables are in {folder}.")
    return 0 if clean else 1


def _conduct(options, database, redis, folder):
    # These need Django to be set up.
    from tests.chaos import books
    from tests.chaos.cluster import Cluster
    from tests.chaos.conductor import Conductor
    from tests.chaos.faults import Faults

    books.open_accounts()
    with (
        Proxy(database.port) as proxy,
        closing(Cluster(options.seed, folder, database, proxy)) as cluster,
    ):
        conductor = Conductor(options, cluster, Faults(options.seed, cluster, database, redis))
        finished = conductor.run()
    return conductor.report(finished, folder)


def _parse():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--sagas", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--faults", type=int, default=40, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=30, help="fail after; default: 30")
    parser.add_argument("--logs", type=Path, help="a folder to keep them in, even of a clean run")
    options = parser.parse_args()
    if not 0 <= options.faults <= options.sagas or not options.sagas:
        parser.error("Give at least one saga, and no more faults than sagas.")
    return options


if __name__ == "__main__":
    sys.exit(main())
