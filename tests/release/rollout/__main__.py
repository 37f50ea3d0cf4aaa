"""Upgrade from release 0.1.0 while it moves money, and audit the books.

Its workers and a caller serve throughout `reactor check` and `migrate`, then work beside today's,
and are then stopped. No process is killed, so no body may run twice. It needs the repository's
history, `redis-server` and the database's server.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import django

from devtools.servers import MariaDB, PostgreSQL, Redis

DATABASES = {"postgresql": PostgreSQL, "mariadb": MariaDB}


def main():
    options = _parse()
    folder = Path(tempfile.mkdtemp(prefix="reactor-rollout-"))
    print(f"Logs are in {folder}.", flush=True)
    with DATABASES[options.database]() as database, Redis() as redis:
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.release.rollout.settings"
        os.environ["ROLLOUT_DATABASE_URL"] = database.url
        os.environ["ROLLOUT_REDIS_URL"] = redis.url
        django.setup()
        from tests.release.rollout.conductor import Conductor  # It needs Django to be set up.

        with Conductor(options, folder) as conductor:
            faults = conductor.roll_out()
    print(*faults, f"Failed, with {len(faults)} faults." if faults else "Passed.", sep="\n")
    if not faults and not options.keep_logs:
        shutil.rmtree(folder)
    return 1 if faults else 0


def _parse():
    parser = argparse.ArgumentParser(prog="python -m tests.release.rollout", description=__doc__)
    add = parser.add_argument
    add("database", choices=DATABASES)
    add("--rate", type=float, default=20, help="at most this many orders a second from a caller")
    add("--seconds", type=float, default=5, help="of each stage; default: %(default)s")
    add("--history", type=int, default=0, help="finished runs to add before the upgrade")
    add("--long-transaction", action="store_true", help="make the migration give way twice")
    add("--keep-logs", action="store_true", help="even if the rollout is clean")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
