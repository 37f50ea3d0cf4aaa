"""What a walk leaves unread changes nothing that it decides."""

from itertools import count

import pytest

from django_reactor import Failure, Reactor, Retry, Snooze, map_each, sleep, step
from django_reactor.internals import running_loop
from django_reactor.models import Execution
from django_reactor.offloop import off_loop
from django_reactor.state import history
from django_reactor.storage.journal import records
from django_reactor.storage.queueing.leases import Lease
from django_reactor.storage.rescue import rescue
from django_reactor.storage.rescue.orphans import Orphan
from django_reactor.testing import drain

pytestmark = pytest.mark.django_db

FOUR_TIMES = Retry(4, backoff="fixed", base_delay=60)


@pytest.mark.parametrize("within", ["a run", "an element"])
def test_attempts_whose_process_was_ended_for_their_timeout_use_up_the_retries(within):
    attempts = []

    class Stuck(Reactor):
        n: int = 0

        @step(retries=FOUR_TIMES)
        def work(self):
            attempts.append(self.context.attempt)
            if len(attempts) < 10:
                held = Execution.objects.exclude(token=None).values_list("id", "token")
                rescue.after_death([Orphan(Lease(*x), timeout=1) for x in held])

    class Each(Reactor):
        each = map_each(Stuck, [1], "n")

    run = (Stuck if within == "a run" else Each)().start()
    drain()
    assert (run.refresh().status, attempts) == ("failed", [1, 2, 3, 4])


def test_recovering_gives_all_the_retries_again_after_a_block_between_attempts():
    attempts = []

    class Late(Reactor):
        point_of_no_return = step(lambda self: 1, pivot=True)

        @step(retries=FOUR_TIMES, deadline=150)
        def work(self):
            attempts.append(self.context.attempt)
            raise Failure("Not yet.", retry=True, retry_after=60 if len(attempts) <= 3 else 1)

    run = Late().start()
    drain(until=200)
    assert (run.refresh().status, attempts) == ("blocked", [1, 2, 3])
    run.recover(background=True)
    drain(until=100)
    assert (run.refresh().status, attempts) == ("blocked", [1, 2, 3, 4, 5, 6, 7])


def test_an_argument_that_a_deploy_added_to_large_ones_outlasts_the_snoozes():
    tickets, seen = count(), []

    def deploy(**added):
        class Polling(Reactor):
            @step(retries=FOUR_TIMES, args={"large": "x" * 5000, **added})
            def poll(self, large, ticket=None):
                seen.append(ticket)
                if len(seen) == 1:
                    raise Failure("Not yet.", retry=True)
                return Snooze(60) if len(seen) < 5 else None

        return Polling

    run = deploy()().start()
    drain(until=1)
    deploy(ticket=lambda: next(tickets))
    drain()
    assert (run.refresh().status, seen) == ("completed", [None, 0, 0, 0, 0])


def test_a_check_is_not_upset_by_a_snooze_that_replaces_the_record_it_has_read():
    class Polling(Reactor):
        poll = step(lambda self, large: Snooze(60), args={"large": "x" * 5000})

    run = Polling().start()
    drain(until=1)
    read = records.of_run(run.id)
    drain(until=100)
    assert history.fold(read)[""]["poll"].arguments == {"large": "x" * 5000}


def test_the_event_loop_does_not_wait_while_a_large_result_is_read(monkeypatch):
    loops = []

    class Reading(Reactor):
        large = step(lambda self: "x" * 5000)
        nap = sleep(60)

        @step
        async def read(self):
            return len(self.context.results["large"])

    monkeypatch.setattr(records, "off_loop", lambda x: loops.append(running_loop()) or off_loop(x))
    run = Reading().start()
    drain()
    assert (run.refresh().value, loops) == (5000, [None])
