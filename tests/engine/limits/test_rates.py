import threading

import pytest
from django.core.cache import cache

from django_reactor import RateLimit, Retry
from django_reactor.engine.execute import execute_on_worker
from django_reactor.models import Execution
from django_reactor.storage.db.database import Now
from django_reactor.storage.queueing import claims
from tests.engine.limits.places import drained, everywhere, in_a_caller, limited, logged

#: Within a test's transaction, rate limits would count in memory and not in Redis.
pytestmark = pytest.mark.usefixtures("transactional_db")


def work_what_is_due(run):
    """Unlike `drain`, this leaves rate limits in force."""
    while due := Execution.objects.filter(due_at__lte=Now()).first():
        execute_on_worker(claims.claim(due.id), threading.Event())
    return run.refresh()


@in_a_caller
def test_a_full_window_fails_a_caller_as_never_started(place):
    reactor = limited(place, RateLimit("k", "100/second;2/day", wait=0.01))
    assert [reactor(tag=tag).run().succeeded for tag in "abc"] == [True, True, False]
    assert logged() == ["work a", "work b"]


@everywhere
def test_a_worker_parks_until_the_window_has_room(place):
    reactor = limited(place, RateLimit("k", "1/day"))
    first, second = (work_what_is_due(reactor(tag=tag).start()) for tag in "ab")
    assert (first.status, second.status, logged()) == ("completed", "waiting", ["work a"])
    assert drained(second, 2 * 86400).succeeded


@everywhere
def test_drain_waits_for_no_rate_limit(place):
    reactor = limited(place, RateLimit("k", "1/day"))
    assert [drained(reactor().start()).succeeded for _ in "ab"] == [True, True]


def test_waiting_for_names_the_rate_limit():
    reactor = limited("step", RateLimit("k", "1/day"))
    reactor().run()
    assert "rate limit 'k'" in work_what_is_due(reactor().start()).waiting_for


def test_keys_are_shared_between_reactors_and_a_flush_resets_them():
    one, other = (limited(place, RateLimit("k", "1/day", wait=0)) for place in ("step", "root"))
    assert [one().run().succeeded, other().run().succeeded] == [True, False]
    cache.clear()
    assert other().run().succeeded


def test_every_attempt_and_hook_of_a_step_is_a_start():
    retries = Retry(max_attempts=5, base_delay=0)
    run = limited("step", RateLimit("k", "2/day", wait=0), retries=retries)(tag="bad").run()
    assert logged() == ["work bad", "work bad"]
    assert [failure.action for failure in run.rollback_failures] == ["compensate"]


def test_a_reactor_counts_once_however_often_it_is_carried():
    retries = Retry(max_attempts=3, base_delay=0)
    reactor = limited("root", RateLimit("k", "1/day", wait=0), retries=retries)
    assert work_what_is_due(reactor(tag="bad").start()).rollback_failures == []
    assert logged() == ["work bad"] * 3 + ["undo bad"]


@pytest.mark.matrix_skip
def test_an_outage_of_redis_admits_nothing(redis_server):
    redis_server.stop()
    run = limited("step", RateLimit("k", "100/second", wait=0.01))().run()
    assert (run.failure.exception_class, logged()) == ("LimitTimeout", [])


def test_a_start_that_one_rate_limit_refuses_is_not_counted_by_another():
    roomy, full = RateLimit("roomy", "1/day", wait=0), RateLimit("full", "1/day", wait=0)
    limited("step", full)().run()
    assert limited("step", roomy, full)().run().failed
    assert limited("step", roomy)().run().succeeded
