"""The line at a rate limit. Time passes here by moving every stored time back."""

import threading

import pytest

from django_reactor import RateLimit, Reactor, map_each
from django_reactor.engine.execute import execute_on_worker
from django_reactor.engine.limits.patrol import Patrol
from django_reactor.models import Execution
from django_reactor.storage.db.database import Now
from django_reactor.storage.queueing import claims
from django_reactor.testing import fast_forward
from tests.engine.limits.places import limited, logged
from tests.support.costs import counting

pytestmark = pytest.mark.usefixtures("transactional_db")

HOURLY = RateLimit("k", "1/hour")
HOUR = 3601


def work(*ids):
    due = Execution.objects.filter(due_at__lte=Now(), **{"id__in": ids} if ids else {})
    while first := due.order_by("due_at", "id").values_list("id", flat=True).first():
        execute_on_worker(claims.claim(first), threading.Event())


@pytest.fixture
def let_pass(redis):
    def let_pass(seconds):
        fast_forward.by(seconds, interrupts_by=seconds)
        for key in redis.scan_iter("*rate*"):
            if redis.type(key) == b"zset":
                scores = redis.zrange(key, 0, -1, withscores=True)
                redis.zadd(key, {member: at - seconds * 1e6 for member, at in scores})

    return let_pass


@pytest.fixture
def work_off(let_pass):
    def work_off(late_by=0.002):
        """Each timer fires in its turn, and so late."""
        work()
        while (jump := claims.seconds_until_due()) is not None:
            let_pass(jump + late_by)
            work()

    return work_off


def in_line(reactor, tags):
    runs = [reactor(tag=str(tag)).start() for tag in tags]
    work()
    return runs


def patrol():
    list(Patrol().rate_lines())
    work()


def worked(tags):
    return [f"work {tag}" for tag in tags]


@pytest.mark.parametrize(
    ("place", "rate"),
    [("root", "2/5 seconds"), ("step", "1/2 seconds;2/10 seconds")],
)
def test_waiters_go_in_order_and_cost_the_same_however_many(place, rate, work_off):
    def cost(count):
        reactor, before = limited(place, RateLimit(count, rate)), len(logged())
        in_line(reactor, "xy")
        with counting() as cost:
            in_line(reactor, range(count))
            work_off(late_by=0.5)
        assert logged()[before:] == worked(["x", "y", *range(count)])
        return cost["statements"] / count

    few = cost(4)
    assert cost(40) <= 1.1 * few


def test_so_do_the_elements_of_a_fan_out(work_off):
    def cost(count):
        class Spread(Reactor):
            each = map_each(
                limited("step", RateLimit(count, "1/5 seconds")),
                over=[*map(str, range(count))],
                item="tag",
                fan_out=True,
            )
            Meta = type("Meta", (), {"name": f"Spread{count}"})

        run, before = Spread().start(), len(logged())
        with counting() as cost:
            work_off()
        assert run.refresh().succeeded
        assert logged()[before:] == worked(range(count))
        return cost["statements"] / count

    few = cost(8)  # The first element does not wait, which would flatter a smaller map.
    assert cost(80) <= 1.2 * few


def test_a_newcomer_does_not_take_the_turn_of_one_that_waits(let_pass):
    in_line(limited("step", HOURLY), "ab")
    let_pass(3600.1)
    assert limited("step", RateLimit("k", "1/hour", wait=0))(tag="c").run().failed
    work()
    assert logged() == worked("ab")


@pytest.mark.parametrize("stop", ["halt", "undo", "delete"])
def test_waiters_that_are_stopped_hold_up_nobody(stop, let_pass):
    runs = in_line(limited("step", HOURLY), "abcdef")
    for run in runs[1:4]:
        if stop == "delete":
            Execution.objects.filter(id=run.id).delete()
        else:
            getattr(run, stop)()
    for admitted in ("ae", "aef"):
        let_pass(HOUR + 1)
        patrol()
        assert [x for x in logged() if x.startswith("work")] == worked(admitted)


def test_one_that_is_late_is_passed_and_keeps_its_place(let_pass):
    *_, passing, last = in_line(limited("step", HOURLY), "abcd")
    let_pass(HOUR + 1)
    list(Patrol().rate_lines())
    work(passing.id)
    assert logged() == worked("ac")
    work()
    let_pass(HOUR - 0.9)
    work(last.id)
    work()
    assert logged() == worked("acb")


def test_one_that_gives_up_leaves_the_line(let_pass):
    reactor = limited("step", RateLimit("k", "1/hour", wait=60))
    in_line(reactor, "ab")
    in_line(limited("step", HOURLY), "c")
    for seconds in (61, HOUR - 61):
        let_pass(seconds)
        work()
    assert logged() == worked("ac")


def test_waiting_for_one_key_holds_up_nobody_at_another():
    both = limited("step", HOURLY, RateLimit("roomy", "2/hour"))
    in_line(both, "abc")
    in_line(limited("step", RateLimit("roomy", "2/hour")), "d")
    assert logged() == worked("ad")


def test_a_slower_rate_on_the_same_key_holds_up_nobody():
    in_line(limited("step", HOURLY), "abc")
    in_line(limited("step", RateLimit("k", "2/hour")), "de")
    assert logged() == worked("ad")


def test_starts_of_a_process_that_keeps_no_line_are_counted(let_pass, redis, work_off):
    in_line(limited("step", HOURLY), "abc")
    let_pass(3600.1)
    [starts] = [key for key in redis.keys("*rate*") if redis.exists(key + b":keep")]
    seconds, microseconds = redis.time()
    redis.zadd(starts, {"as 0.1.0 does": seconds * 10**6 + microseconds})
    work()
    assert logged() == worked("a")
    work_off()
    assert logged() == worked("abc")


def test_a_flush_strands_nobody_and_no_line_outlasts_its_waiters(redis, work_off):
    in_line(limited("step", HOURLY), "abcd")
    assert all(redis.ttl(key) > 0 for key in redis.keys("*rate*"))
    redis.flushall()
    work_off()
    assert logged() == worked("abcd")
    assert not redis.keys("*rate*line*")
