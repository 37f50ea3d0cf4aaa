"""Starts processes of the project, each with a database and a Redis to itself."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from devtools import servers
from devtools.database_url import database_settings
from devtools.processes import Process

RELEASE = "4fbfe3e"
HERE = Path(__file__).parent
ROOT = HERE.parents[1]
WAYS = ("read", "onward", "undo_here", "undo_on_a_worker", "unattended")


def check_out_release(folder):
    """Returns the root of a copy of release 0.1.0, with today's `tests/release` in it."""
    (release := folder / "release").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
    shutil.copytree(HERE, release / HERE.relative_to(ROOT))
    return release


def sqlite_in(folder):
    return database_settings(f"sqlite:///{folder / 'database'}")


@contextmanager
def project(arguments, *, root, folder, database, **variables):
    with servers.Redis() as redis:
        variables = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "tests.release.project.settings",
            "PROJECT_DATABASE": json.dumps(database),
            "PROJECT_REDIS": redis.url,
            **variables,
        }
        command = [sys.executable, "-u", *arguments]
        with closing(Process(command, folder / "log", cwd=root, env=variables)) as process:
            yield process


@contextmanager
def all_ways(root, parent, new_database=sqlite_in):
    """Start every way with the code in `root`. Gives a function that waits for one's report."""
    started = {}

    def report_of(way):
        process, report = started[way]
        assert process.wait(240) == 0, process.output
        return json.loads(report.read_text()) | {"log": process.output}

    with ExitStack() as running:
        for way in WAYS:
            (folder := parent / way).mkdir()
            report = folder / "report.json"
            arguments = ["-m", "tests.release.project", way, report]
            process = project(arguments, root=root, folder=folder, database=new_database(folder))
            started[way] = running.enter_context(process), report
        yield report_of
