"""Runs that release 0.1.0 stored open whole, and end as they would have. See `remake.py`.

A failure here is a fault in the new code: change neither `data/` nor `expected.py` to suit it.
"""

import json
import re
from pathlib import Path

import pytest

from django_reactor import Status
from tests.release.expected import FATES
from tests.release.launching import WAYS

pytestmark = pytest.mark.slow

FATE_BY_WAY = {
    "onward": "onward",
    "undo_here": "undone",
    "undo_on_a_worker": "undone",
    "unattended": "unattended",
}
#: A lane of theirs is due, and may take more elements before the run has seen a queued undo.
RACING_AN_UNDO = ("lane killed", "nested lane killed")


def certain_in(way):
    return [name for name in FATES if way != "undo_on_a_worker" or name not in RACING_AN_UNDO]


def released(name):
    lines = (Path(__file__).parent / "data" / f"{name}.jsonl").read_text().splitlines()
    return dict(map(json.loads, lines))


def ending(run, expected):
    """In the notation of `expected`, and with its order within braces if the calls are the same."""
    words = [run["status"]]
    for effect in run["effects"]:
        words.append(effect["call"] + (f"#{effect['attempt']}" if effect["attempt"] > 1 else ""))
    parts = []
    for part in re.findall(r"\{.*?\}|\S+", expected):
        wanted = part.strip("{}").split()
        found, words = words[: len(wanted)], words[len(wanted) :]
        parts += [part] if sorted(found) == sorted(wanted) else found
    return " ".join(parts + words)


def assert_fates(runs, fates):
    __tracebackhide__ = True
    found = {name: ending(runs[name], fate) for name, fate in fates.items()}
    wrong = [
        f"{name}: {found[name]!r}, not {fate!r}. Its failure: {runs[name]['failure']}"
        for name, fate in fates.items()
        if found[name] != fate
    ]
    assert not wrong, "\n".join(wrong)


def test_the_release_left_runs_in_every_status(report_of):
    stored = {name: run["stored"] for name, run in report_of("read")["runs"].items()}
    assert stored == {name: fate.stored for name, fate in FATES.items()}
    assert set(stored.values()) == set(Status.values)


def test_each_run_reads_as_it_did(report_of):
    report = report_of("read")
    assert {name: run["reading"] for name, run in report["runs"].items()} == released("readings")
    assert report["differing"] == []


def test_the_admin_and_the_command_line_show_each_run_and_no_secret(report_of):
    report = report_of("read")
    for name, run in report["runs"].items():
        reading, shown = run["reading"], run["shown"]
        assert shown["code"] == 0, (name, shown["text"])
        assert {page["code"] for page in run["pages"]} == {200}, name
        for text in (shown["text"], run["pages"][0]["text"]):
            assert reading["status"].replace("_", " ") in text.lower().replace("_", " "), name
            assert "unreadable" not in text.lower(), name
        assert "hush" not in json.dumps(run), name
    assert [page["code"] for page in report["lists"]] == [200, 200]


def test_an_old_run_is_found_by_its_row(report_of):
    report = report_of("read")
    assert (report["index"]["code"], report["found"]) == (0, [True])


def test_the_deploy_check_finds_no_run_stranded(report_of):
    check = report_of("read")["check"]
    assert check["code"] == 0, check["text"]


@pytest.mark.parametrize("way", FATE_BY_WAY)
def test_each_run_makes_exactly_the_calls_that_it_owes(report_of, way):
    fates = {name: getattr(FATES[name], FATE_BY_WAY[way]) for name in certain_in(way)}
    assert_fates(report_of(way)["runs"], fates)


@pytest.mark.parametrize("way", FATE_BY_WAY)
def test_each_call_gets_the_keys_and_values_that_the_release_gave_it(report_of, way):
    calls = released("calls")
    for name in certain_in(way):
        for effect in report_of(way)["runs"][name]["effects"]:
            call = f"{name}: {effect['call']}"
            key, step_key, got = calls[call]
            if call == "sealed: run:c":  # The release gave this invalid secret item in clear.
                got = got.replace("(1, 17)", "(1, Secret('**********'))")
            assert [effect["key"], effect["step_key"], effect["got"]] == [key, step_key, got], call


@pytest.mark.parametrize("name", RACING_AN_UNDO)
def test_an_undo_that_races_a_lane_takes_back_each_started_element_once(report_of, name):
    run = report_of("undo_on_a_worker")["runs"][name]
    calls = [effect["call"] for effect in run["effects"]]
    ran = [call.removeprefix("run:") for call in calls if call.startswith("run:")]
    before = dict(re.findall(r"run:(\S+)#1=(\w+)", released("readings")[name]["trace"]))
    assert [path for path in ran if before.get(path) == "completed"] == []
    owed = [
        f"{'undo' if outcome == 'completed' else 'compensate'}:{path}"
        for path, outcome in (before | dict.fromkeys(ran, "completed")).items()
    ]
    assert sorted(calls[len(ran) :]) == sorted(owed)
    assert (run["status"], calls[-1]) == ("undone", "undo:a")


@pytest.mark.parametrize("way", ["onward", "undo_here", "undo_on_a_worker"])
def test_no_hook_and_no_limit_is_left_over(report_of, way):
    report = report_of(way)
    assert [name for name, run in report["runs"].items() if run["failed hooks"]] == []
    assert report["holds"] == []


@pytest.mark.parametrize("way", WAYS)
def test_nothing_is_logged_as_a_crash(report_of, way):
    log = report_of(way)["log"]
    assert "Traceback" not in log, log


def test_old_keys_and_correlation_ids_still_count(report_of):
    assert report_of("onward")["repeats"] == {
        "text key": True,
        "integer key": True,
        "other inputs": "KeyConflict",
        "second delivery": "AlreadyResumed",
    }


@pytest.mark.parametrize(
    "line",
    [
        ("lock held", "lock awaited", "new at the lock"),
        ("semaphore held", "semaphore awaited"),
        ("semaphore held", "new at the semaphore"),
        ("first in order", "second in order", "third in order", "new in order"),
    ],
    ids=lambda line: line[-1],
)
def test_old_and_new_runs_keep_their_places_in_line(report_of, line):
    runs = report_of("onward")["runs"]
    assert [runs[name]["status"] for name in line] == ["completed"] * len(line)
    calls = [effect["id"] for name in line for effect in runs[name]["effects"]]
    assert calls == sorted(calls)


def test_a_period_that_the_release_spent_stays_spent(report_of):
    assert_fates(report_of("onward")["runs"], {"new in the period": "halted"})


def test_pruning_leaves_what_unfinished_runs_need(report_of):
    report = report_of("read")
    runs = report["pruned"]
    assert report["prune"]["code"] == 0, report["prune"]["text"]
    assert "completed" not in runs
    going_on = [name for name, fate in FATES.items() if fate.stored in ("queued", "waiting")]
    assert_fates(runs, {name: FATES[name].onward for name in going_on})
    [effect] = runs["reader"]["effects"]
    assert effect["got"] == released("calls")["reader: run:c"][-1]
