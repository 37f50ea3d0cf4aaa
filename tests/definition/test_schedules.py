"""`Cron`, `Every` and `Meta.schedules`, with no database."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from django_reactor import Cron, DefinitionError, Every, Reactor, step
from django_reactor.checks import check_reactors
from tests.support.timetables import deployer

pytestmark = pytest.mark.matrix_skip


def epoch(text):
    return datetime.fromisoformat(text).timestamp()


async def awaited(at):
    return {}


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Cron("61 * * * *"), r"'61 \* \* \* \*' is not valid. Bad minute"),
        (lambda: Cron("0 0 30 2 *"), "0 0 30 2"),
        (lambda: Cron("0 0 */31 * MON#5"), "matches no date"),
        (lambda: Cron("0 0 6 * * *"), "five fields"),
        (lambda: Cron("@daily"), "'@daily' must have five fields"),
        (lambda: Cron("0 6 * * *", "Europe/Berln"), "no time zone 'Europe/Berln'"),
        (lambda: Cron("0 6 * * *", "Europe"), "no time zone 'Europe'"),
        (lambda: Every(0), "0.01 s or more"),
        (lambda: Every("5m"), "seconds or a timedelta"),
        (lambda: Every(5, within=-1), "within"),
        (lambda: Every(5, overlap="no"), "overlap"),
        (lambda: Every(5, inputs=[1]), "a dict or a function"),
        (lambda: Every(5, inputs=lambda: {"day": 1}), "is given the tick"),
        (lambda: Every(5, inputs=awaited), "async def"),
    ],
)
def test_a_mistake_is_named(make, named):
    with pytest.raises(DefinitionError, match=named):
        make()


def test_a_lone_schedule_needs_its_tuple():
    with pytest.raises(DefinitionError, match="takes a tuple"):

        class Lone(Reactor):
            work = step(lambda self: None)

            class Meta:
                schedules = Every(5)


def test_schedules_are_not_inherited(monkeypatch):
    [entry] = deployer(monkeypatch)(Every(5))

    class Child(entry.plan.reactor):
        pass

    class ChildWithItsMeta(entry.plan.reactor):
        class Meta(entry.plan.reactor.Meta):
            pass

    assert Child._plan.meta.schedules == ChildWithItsMeta._plan.meta.schedules == ()


def test_the_names_of_fixed_inputs_are_checked_at_start_up(monkeypatch):
    [entry] = deployer(monkeypatch)(Every(5, inputs={"lable": "x"}))

    class Needy(entry.plan.reactor):
        day: int

        class Meta:
            name = "office.Stats"
            schedules = (Every(5), Every(6, inputs=lambda at: {"day": at.day}))

    unknown, missing = check_reactors()
    assert {unknown.id, missing.id} == {"django_reactor.E008"}
    assert "Did you mean 'label'?" in unknown.msg
    assert "'every 5 s' lacks the input 'day'" in missing.msg


def test_cron_is_read_in_the_project_s_zone_unless_it_has_its_own(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    start = epoch("2030-01-01T00:00Z")
    assert Cron("0 6 * * *").tick_after(start) == epoch("2030-01-02T06:00+09:00")
    assert Cron("0 6 * * *", ZoneInfo("UTC")).tick_after(start) == epoch("2030-01-01T06:00Z")


def test_every_ticks_on_multiples_since_the_epoch():
    assert Every(timedelta(hours=7)).tick_after(7 * 3600 * 1000 + 5) == 7 * 3600 * 1001
    tick, tenths = 1_900_000_000.0, Every(0.1)
    for _ in range(1000):
        tick = tenths.tick_after(tick)
    assert tick == 1_900_000_100


def test_an_hourly_cron_follows_real_time_through_a_repeated_hour():
    hourly, tick = Cron("30 * * * *", "Europe/Berlin"), epoch("2030-10-27T00:30+02:00")
    for _ in range(5):
        assert hourly.tick_after(tick) == tick + 3600
        tick += 3600


@pytest.mark.parametrize(
    ("expression", "until", "newest"),
    [
        ("* * * 1 *", "2030-06-01T00:00Z", "2030-01-31T23:59+01:00"),
        ("* * * * *", "2030-06-01T00:00Z", "2030-06-01T00:00Z"),
        ("30 2 * * *", "2030-03-31T12:00Z", "2030-03-31T03:00+02:00"),
        ("30 2 * * *", "2030-10-27T02:10+01:00", "2030-10-27T02:30+02:00"),
    ],
)
def test_the_newest_tick_of_a_long_outage_takes_few_steps(expression, until, newest, monkeypatch):
    cron, asked = Cron(expression, "Europe/Berlin"), []
    tick_after = cron.tick_after
    monkeypatch.setattr(cron, "tick_after", lambda x: asked.append(x) or tick_after(x))
    assert cron.newest_tick(epoch("2020-01-01T00:00Z"), epoch(until)) == epoch(newest)
    assert len(asked) < 80
