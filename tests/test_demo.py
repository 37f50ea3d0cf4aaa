import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.matrix_skip
@pytest.mark.parametrize("with_redis", [False, True], ids=["database", "django-rq"])
def test_the_demo_shows_each_outcome_and_leaves_the_books_straight(
    tmp_path, redis, redis_server, with_redis
):
    variables = {"DJANGO_SETTINGS_MODULE": "testproject.settings", "SHOP_DATA_DIR": str(tmp_path)}
    variables["REDIS_URL"] = redis_server.url if with_redis else ""
    demo = subprocess.run(
        [sys.executable, "manage.py", "demo"],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )

    assert (demo.returncode, demo.stderr) == (0, "")
    assert bool(redis.keys("rq:*")) == with_redis
    assert re.findall(r"^ +status +(\w+)", demo.stdout, re.MULTILINE) == [
        *("completed", "failed", "failed", "aborted", "undone"),
        *("failed", "completed", "paused", "completed"),
    ]
    assert re.findall(r"after .*Teapot (\d+) +ledger: (\S+)", demo.stdout) == [
        *[("19", "36.00")] * 5,
        ("18", "72.00"),
        ("17", "108.00"),
    ]
    assert re.search(r"\((\d{3}) charged, \1 refunded\)", demo.stdout)
    [trip] = [scene for scene in demo.stdout.split("\n\n") if "Venice" in scene]
    assert {"run:car(failed)", "undo:flights.there", "undo:hotel"} <= set(trip.split())
    assert re.search(r"\(([23]) charged, \1 voided\)", trip)
    assert "run:charge(interrupted)  run:charge" in demo.stdout
    log = (tmp_path / "worker.log").read_text()
    assert "Replacing it" in log
    for pid in re.findall(r"Worker (\d+) is ready", log):
        with pytest.raises(ProcessLookupError):
            os.getpgid(int(pid))

    with closing(sqlite3.connect(tmp_path / "shop.sqlite3")) as database:
        [(hashed,)] = database.execute("SELECT password FROM auth_user WHERE is_superuser")
        unfinished = database.execute(
            "SELECT status FROM django_reactor_execution WHERE finished_at IS NULL"
        ).fetchall()
    assert "make serve" in demo.stdout
    assert PBKDF2PasswordHasher().verify(demo.stdout.split()[-1], hashed)
    assert unfinished == [("aborted",)]
