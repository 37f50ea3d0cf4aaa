"""Which ticks start a run, on a clock that the test moves."""

import logging
import threading
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import pytest

from django_reactor import Cron, Every, InvalidState, Propagator, Run
from django_reactor.client import schedules, upkeep
from django_reactor.models import Execution, Worker
from django_reactor.storage import schedules as stored
from django_reactor.storage import workers as fleet
from django_reactor.storage.db import clock, database
from django_reactor.testing import drain
from django_reactor.worker import scheduler
from tests.support.costs import captured_queries
from tests.support.timetables import deployer, stamped

pytestmark = pytest.mark.django_db(transaction=True)

HOURLY = partial(Cron, "0 * * * *", inputs=stamped, overlap=True)


@pytest.fixture
def deploy(monkeypatch):
    return deployer(monkeypatch)


@pytest.fixture
def at(monkeypatch, redis):
    """`at("09:00", *workers)` sets the clock and has them look. With none, it starts one."""

    def at(time, *workers):
        moment = datetime.fromisoformat(time if "T" in time else f"2030-01-01T{time}Z")
        for module in (clock, database):
            monkeypatch.setattr(module, "now", moment.timestamp)
        for worker in (workers := workers or [scheduler.Scheduler(burst=False)]):
            worker.look()
            for attempt in worker._younger_than(60):
                attempt.join()
        return workers[0]

    return at


def labels():
    return [Run(run.id, run).inputs["label"] for run in Execution.objects.order_by("id")]


def times():
    return [label[11:16] for label in labels()]


def test_a_new_schedule_fires_no_past_tick_and_then_each_once(deploy, at):
    deploy(HOURLY())
    workers = at("08:30"), at("08:40")
    for time in ("08:59:59", "09:00", "09:00:01", "10:00"):
        at(time, *workers)
    assert times() == ["09:00", "10:00"]


def test_between_ticks_and_in_a_drain_nothing_is_asked_or_fired(deploy, at):
    deploy(HOURLY())
    worker = at("08:30")
    with captured_queries() as queries:
        at("08:45", worker)
    drain(until=timedelta(days=2))
    assert (len(queries), worker.until_next_look, times()) == (0, 900, [])


@pytest.mark.parametrize(("within", "started"), [(None, ["12:00"]), (1800, ["12:00"]), (1799, [])])
def test_after_an_outage_only_the_newest_tick_starts_if_it_is_young_enough(
    deploy, at, within, started
):
    deploy(HOURLY(within=within))
    at("08:30")
    at("12:30")
    assert times() == started


def test_within_drops_no_tick_that_is_on_time(deploy, at):
    deploy(HOURLY(within=0))
    at("09:00:00.2", at("08:30"))
    assert times() == ["09:00"]


def test_a_pruned_tick_is_not_started_again_and_blocks_no_other(deploy, at):
    [entry] = deploy(HOURLY(overlap=False))
    slow = at("08:30")
    at("09:00")
    drain()
    assert upkeep.prune(0, dry_run=False) == 1
    at("09:01", slow)
    at("09:02")
    listed = schedules.listing(entry)
    assert (times(), listed.last_run, listed.last_started_at.hour) == ([], None, 9)
    at("10:00", slow)
    assert times() == ["10:00"]


def test_a_tick_is_skipped_and_logged_once_while_the_last_run_is_unfinished(deploy, at, caplog):
    [entry] = deploy(HOURLY(overlap=False))
    workers = at("08:30"), at("08:30")
    at("09:00", *workers)
    at("10:00", *workers)
    with pytest.raises(InvalidState, match="allows no overlap"):
        schedules.start_now(entry)
    drain()
    at("10:30")
    at("11:00", *workers)
    assert times() == ["09:00", "11:00"]
    assert caplog.text.count("skipped the tick of 2030-01-01 10:00") == 1


@pytest.mark.parametrize("order", [1, -1])
def test_old_and_new_code_share_the_ticks_that_they_have_in_common(deploy, at, order):
    deploy(HOURLY())
    old = at("08:10")
    deploy(Every(1800, inputs=stamped, overlap=True))
    new = at("08:20")
    for time in ("08:30", "09:00", "09:30", "10:00"):
        at(time, *[old, new][::order])
    assert times() == ["08:30", "09:00", "09:30", "10:00"]


def test_adding_and_removing_schedules_costs_the_one_that_stays_no_tick(deploy, at):
    def named(label, seconds):
        return Every(seconds, inputs={"label": label}, overlap=True)

    deploy(named("goes", 1800), named("stays", 3600))
    old = at("08:40")
    deploy(named("stays", 3600))
    at("09:00", old, at("08:50"))
    assert sorted(labels()) == ["goes", "stays"]


def test_schedules_with_one_timing_each_start_their_own_run(deploy, at):
    deploy(*(HOURLY(inputs={"label": str(number)}) for number in range(6)))
    worker = at("08:30")
    at("09:00", worker, worker)  # Only so many start at one look.
    assert sorted(labels()) == list("012345")


def test_a_changed_schedule_fires_no_past_tick_nor_does_one_that_is_changed_back(deploy, at):
    deploy(HOURLY())
    at("08:30")
    deploy(Cron("15 * * * *", inputs=stamped))
    at("10:30")
    deploy(HOURLY())
    at("12:30")
    worker = at("12:31")
    assert times() == []
    at("13:00", worker)
    assert times() == ["13:00"]


@pytest.mark.parametrize(("stays", "missed"), [(False, ["10:00"]), (True, [])])
def test_old_code_that_starts_last_is_a_rollback_only_if_it_stays(deploy, at, stays, missed):
    deploy(HOURLY())
    new = at("08:30")
    deploy()
    old = Worker(id=uuid4(), pid=1, queues=[], threads=1, concurrency=1, load=0)
    old.started_at = datetime.now(UTC).timestamp()
    fleet.report(old, good_for=3600)
    at("08:31")
    if not stays:
        fleet.sign_out(id=old.id)
    deploy(HOURLY())
    at("09:00", new)
    at("10:05")
    assert times() == ["09:00", *missed]


def test_a_tick_that_was_too_old_is_logged_once_and_no_change_brings_it_back(deploy, at, caplog):
    deploy(HOURLY(within=60))
    for moment in ("08:30", "09:30", "09:31"):
        at(moment)
    deploy(HOURLY())
    at("09:45")
    assert times() == []
    assert caplog.text.count("missed the tick of 2030-01-01 09:00") == 1


def test_a_pause_and_the_last_run_outlast_a_change_and_bind_the_old_code(deploy, at):
    [before] = deploy(HOURLY(overlap=False))
    old = at("08:30")
    at("09:00", old)
    schedules.pause(before)
    [after] = deploy(Cron("15 * * * *", inputs=stamped))
    new = at("09:05")
    assert schedules.listing(after).paused
    schedules.unpause(after)
    at("09:15", new)
    drain()
    schedules.pause(after)
    at("10:20", old, new)
    assert times() == ["09:00"]


def test_ticks_that_pass_in_a_pause_are_not_made_up_for_but_it_can_be_started(deploy, at):
    [entry] = deploy(HOURLY())
    worker = at("08:30")
    schedules.pause(entry)
    at("09:10", worker)
    schedules.start_now(entry)
    schedules.unpause(entry)
    at("09:20")
    at("10:00", worker)
    assert times() == ["09:10", "10:00"]


request = threading.local()


class Operator(Propagator):
    def capture(self):
        return getattr(request, "operator", "nobody")

    def restore(self, value):
        return nullcontext()


def test_a_run_that_is_started_now_has_the_surroundings_of_a_tick(
    deploy, at, settings, monkeypatch
):
    settings.DJANGO_REACTOR = {"PROPAGATORS": [f"{__name__}.Operator"]}
    monkeypatch.setattr(request, "operator", "somebody", raising=False)
    [entry] = deploy(HOURLY())
    at("09:00", at("08:30"))
    schedules.start_now(entry)
    ticked, started = Execution.objects.values_list("surroundings", flat=True)
    assert ticked == started
    assert "nobody" in started


def test_a_tick_whose_inputs_raise_is_logged_and_tried_again(deploy, at, caplog, monkeypatch):
    monkeypatch.setattr(scheduler, "_FIRST_RETRY", 0)
    answers = iter([{"lable": "wrong"}, {"label": "right"}])
    deploy(HOURLY(inputs=lambda at: next(answers)))
    worker = at("09:00", at("08:30"))
    [record] = [x for x in caplog.records if x.levelno == logging.ERROR]
    assert ("office.Report" in record.message, "lable" in record.message) == (True, True)
    at("09:01", worker, worker)
    assert labels() == ["right"]


def test_a_crash_between_the_run_and_the_note_of_its_tick_leaves_neither(deploy, at):
    [entry] = deploy(HOURLY())
    at("08:30")
    tick = datetime(2030, 1, 1, 9, tzinfo=UTC).timestamp()

    def start_and_die():
        entry.prepare(tick)()
        raise SystemExit

    with pytest.raises(SystemExit):
        stored.fire(entry, tick, start_and_die)
    assert times() == []
    at("09:05")
    assert times() == ["09:00"]


def test_a_late_tick_starts_unless_it_is_too_old_to_tell(deploy, at, monkeypatch):
    monkeypatch.setattr(stored, "_TICKS_KEPT", 2)
    [entry] = deploy(Every(60, inputs=stamped, overlap=True))
    for tick in (120, 60, 180, 60, 120):
        stored.fire(entry, float(tick), entry.prepare(tick))
    assert times() == ["00:02", "00:01", "00:03"]


@pytest.mark.parametrize(
    ("zone", "midnight", "expected"),
    [
        ("Europe/Berlin", "2030-03-31T00:00+01:00", "2030-03-31T03:00:00+02:00"),
        ("Europe/Berlin", "2030-10-27T00:00+02:00", "2030-10-27T02:30:00+02:00"),
        ("Australia/Sydney", "2030-10-06T00:00+10:00", "2030-10-06T03:00:00+11:00"),
        ("Australia/Sydney", "2030-04-07T00:00+11:00", "2030-04-07T02:30:00+11:00"),
    ],
)
def test_half_past_two_fires_once_on_a_night_that_the_clocks_change(
    deploy, at, zone, midnight, expected
):
    deploy(Cron("30 2 * * *", zone, inputs=stamped, overlap=True))
    worker = at(midnight)
    for minutes in range(0, 360, 20):
        moment = (datetime.fromisoformat(midnight) + timedelta(minutes=minutes)).isoformat()
        at(moment, worker, at(moment))
    assert labels() == [expected]
