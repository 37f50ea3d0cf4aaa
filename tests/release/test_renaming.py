"""Runs that 0.1.0 left paused go on after their steps are renamed with `name=`."""

import json
from uuid import UUID, uuid5

import pytest

from tests.release.launching import project, sqlite_in
from tests.release.test_upgrade import released
from tests.support.spawning import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.matrix_skip]

CALLS = {
    "paused": "run:c undo:c undo:a",
    "paused in a child": "run:b.c run:c undo:c undo:b.c undo:b.a undo:a",
    "paused in an inline map": "run:c undo:c undo:b[1].x undo:b[0].x undo:a",
}


def test_they_finish_and_are_undone_with_the_keys_that_the_release_gave(tmp_path):
    file = tmp_path / "report.json"
    arguments = ["-m", "tests.release.project", "renamed", file]
    with project(arguments, root=ROOT, folder=tmp_path, database=sqlite_in(tmp_path)) as process:
        assert process.wait(240) == 0, process.output
    report, theirs = json.loads(file.read_text()), released("calls")
    assert report["check"]["code"] == 0, report["check"]["text"]
    for name, calls in CALLS.items():
        run = report["runs"][name]
        assert report["finished"][name] == ["completed", "reserve", "approval", "ship"]
        assert (run["status"], [x["call"] for x in run["effects"]]) == ("undone", calls.split())
        for effect in run["effects"]:
            got = [effect["key"], effect["step_key"], effect["got"]]
            # Some hooks were never called under the release, whose rule gives their keys.
            path = effect["call"].partition(":")[2]
            if given := theirs.get(f"{name}: {effect['call']}"):
                assert got == given
            else:
                assert effect["step_key"] == theirs[f"{name}: run:{path}"][1]
                assert effect["key"] == str(uuid5(UUID(run["id"]), effect["call"]))
