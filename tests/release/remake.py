"""Makes `data/` with the code of release 0.1.0: `python -m tests.release.remake`.

The data stands for users' databases, so never remake it to get a test to pass. Do so only to add
a scene. It needs the repository's history and `redis-server`.

- `rows.jsonl` is what `project/scenes.py` left in the release's tables.
- `readings.jsonl` is what the release's `Run` says about each of those runs.
- `calls.jsonl` has the keys and the values that the release gives to each body and hook to come.
"""

import json
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path

import time_machine

from tests.release.launching import (
    HERE,
    ROOT,
    WAYS,
    all_ways,
    check_out_release,
    project,
    sqlite_in,
)


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        release = check_out_release(folder)
        copy = release / HERE.relative_to(ROOT)

        arguments = ["-c", "from tests.release.remake import store_rows; store_rows()"]
        place = {"root": release, "folder": folder, "database": sqlite_in(folder)}
        with project(arguments, **place) as process:
            assert process.wait(600) == 0, process.output
        shutil.copy(copy / "data" / "rows.jsonl", HERE / "data")
        with all_ways(release, folder) as report_of:
            store_answers(*map(report_of, WAYS))


def store_rows():
    """Runs in the copy of the release."""
    import django
    from django.db.backends.signals import connection_created
    from django.test import override_settings

    def follow_our_clock(connection, **kwargs):
        connection.connection.create_function(
            "julianday", 1, lambda now: time.time() / 86400 + 2440587.5
        )

    django.setup()
    import django_reactor
    from tests.release.project import rows, scenes

    assert Path(django_reactor.__file__).is_relative_to(ROOT)
    connection_created.connect(follow_our_clock)
    socket.gethostname = lambda: "web-1"
    lasting = override_settings(DJANGO_REACTOR={"LEASE": rows.LEASE})
    with time_machine.travel(rows.MADE_AT), lasting:
        text = "".join(f"{rows.line_of(row)}\n" for row in scenes.play())
    for place, stand_in in {ROOT: "/app", sys.prefix: "/venv", sys.base_prefix: "/python"}.items():
        text = text.replace(f"{place}/", f"{stand_in}/")
    rows.FILE.write_text(text)


def store_answers(read, *driven):
    _write("readings.jsonl", {name: run["reading"] for name, run in read["runs"].items()})
    calls = {}
    for report in driven:
        # The others began after the upgrade, so their keys are new each time.
        for name in read["runs"]:
            for effect in report["runs"][name]["effects"]:
                given = [effect["key"], effect["step_key"], effect["got"]]
                assert calls.setdefault(f"{name}: {effect['call']}", given) == given, (name, effect)
    _write("calls.jsonl", calls)


def _write(name, entries):
    lines = (f"{json.dumps(entry)}\n" for entry in sorted(entries.items()))
    (HERE / "data" / name).write_text("".join(lines))


if __name__ == "__main__":
    main()
