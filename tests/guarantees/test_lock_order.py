"""A takeover or a halt meets other connections' row locks with no deadlock and no needless wait."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from unittest.mock import patch
from uuid import uuid4

import pytest
from django.db import OperationalError, connection, transaction

from django_reactor import Lock, OrderedLock, Reactor, Run, Semaphore, step
from django_reactor.engine.limits.limiter import demand_of
from django_reactor.models import Execution, Hold, HoldKey
from django_reactor.state.holders import Holder
from django_reactor.storage.db import database
from django_reactor.storage.limits import holds
from django_reactor.storage.queueing import claims
from django_reactor.storage.rescue import rescue
from tests.guarantees import effort
from tests.guarantees.reactors import Locks, Logged, Pays
from tests.guarantees.staging import races, take_over

pytestmark = effort.marks
needs_row_locks = pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer")


class Posts(Reactor):
    post = step(Logged)

    class Meta:
        limits = (OrderedLock("ledger"),)


@contextmanager
def another_connection():
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool
        finally:
            pool.submit(lambda: connection.close()).result()


def lose_its_caller(run):
    lapsed = {"token": uuid4(), "lease_until": 1, "due_at": None}
    Execution.objects.filter(id=run.id).update(status="running", in_caller=True, **lapsed)


def end(run, ending):
    return run.halt() if ending == "halt" else take_over(run.id)


def noting_errors(errors, call):
    """A deadlock is retried, so it shows only here."""

    def note(execute, *arguments):
        try:
            return execute(*arguments)
        except OperationalError as error:
            errors.append(error)
            raise

    def watched():
        with connection.execute_wrapper(note), suppress(OperationalError):
            return call()

    return watched


def sweep():
    with patch.object(rescue, "beat_interval", return_value=0):
        rescue.Rescuer().sweep()


@needs_row_locks
@pytest.mark.parametrize("look", ["sweep", "get"])
def test_a_takeover_does_not_wait_for_a_transaction_that_started_a_run(look):
    lost = Posts().start()
    lose_its_caller(lost)
    with another_connection() as elsewhere, transaction.atomic():
        Posts().start()
        looking = elsewhere.submit(sweep if look == "sweep" else partial(Run.get, lost.id))
        assert wait([looking], timeout=5).done
    assert lost.refresh().status == "aborted"


@needs_row_locks
def test_halting_a_live_run_does_not_wait_for_a_transaction_that_started_another():
    live = Posts().start()
    claims.claim(live.id)
    with another_connection() as elsewhere, transaction.atomic():
        Posts().start()
        assert wait([elsewhere.submit(live.halt)], timeout=5).done


@needs_row_locks
@pytest.mark.parametrize("before", ["its own row", "COMMIT"])
def test_a_caller_frozen_in_a_commit_holds_up_no_other_takeover(before):
    frozen, thaw = threading.Event(), threading.Event()

    def freeze():
        frozen.set()
        thaw.wait(30)

    def freeze_at_own_row(execute, sql, *rest):
        if "UPDATE django_reactor_execution" in sql:
            freeze()
        return execute(sql, *rest)

    class Charges(Reactor):
        @step(limits=(Lock("account"),))
        def charge(self):
            # Its heartbeat stops too, and the next commit is the one that releases the lock.
            Execution.objects.filter(id=self.context.run_id).update(lease_until=1)
            if before == "COMMIT":
                HoldKey.objects.update(touched=True)  # Or the release might be a lone statement.
                commit = connection.commit
                connection.commit = lambda: (freeze(), commit())
            else:
                connection.execute_wrappers.append(freeze_at_own_row)

        notify = step(Logged)

    with another_connection() as caller, another_connection() as worker:
        caller.submit(Charges().run)
        try:
            assert frozen.wait(30)
            orphan = claims.claim(Pays().start().id)
            Execution.objects.filter(id=orphan.id).update(lease_until=2)
            wait([worker.submit(sweep)], timeout=5)
            assert Execution.objects.get(id=orphan.id).token is None
        finally:
            thaw.set()


@needs_row_locks
@pytest.mark.parametrize("ending", ["halt", "abort"])
def test_ending_a_run_that_shares_two_limits_with_another_is_no_deadlock(ending):
    def take(run, *claims):
        return database.transact(partial(holds.take, Holder(run.id, None, "x"), claims))

    errors = []
    pools = (demand_of(Semaphore(key, limit=5), key, None) for key in "ab")
    first, second = sorted(pools, key=lambda claim: claim.digest)
    for race in races(moments=["statement"]):
        ended, gone, newcomer = (Locks().start() for _ in range(3))
        take(ended, first, second)
        take(gone, first)
        database.transact(partial(holds.release, holds.of_run(gone.id)))
        as_a_caller = {"in_caller": True, "token": uuid4()} if ending == "abort" else {}
        Execution.objects.filter(id=ended.id).update(
            status="waiting", due_at=None, has_holds=True, **as_a_caller
        )
        arrive = partial(take, newcomer, first, second)
        race.between(
            noting_errors(errors, partial(end, ended, ending)), noting_errors(errors, arrive)
        )
        assert errors == []
        database.transact(partial(holds.release, holds.of_run(newcomer.id)))
        assert not Hold.objects.exists()
        assert not HoldKey.objects.exists()


@needs_row_locks
@pytest.mark.parametrize("ending", ["halt", "abort"])
def test_ending_a_waiter_as_its_lock_is_released_is_no_deadlock(ending):
    errors = []
    for race in races(moments=["statement"]):
        holder, waiter = Locks().start(), Locks().start()
        with transaction.atomic():
            for run in (holder, waiter):
                holds.take(Holder(run.id, None, "charge"), [demand_of(Lock("k"), "k", None)])
        as_a_caller = {"in_caller": True, "token": uuid4()} if ending == "abort" else {}
        Execution.objects.filter(id=waiter.id).update(
            status="waiting", due_at=None, has_holds=True, **as_a_caller
        )
        release = partial(database.transact, partial(holds.release, holds.of_run(holder.id)))
        race.between(
            noting_errors(errors, release), noting_errors(errors, partial(end, waiter, ending))
        )
        sweep()  # The first leaves the run alone if its key is locked.
        assert waiter.refresh().status == {"halt": "halted", "abort": "aborted"}[ending]
        assert not Hold.objects.exists()
        assert not HoldKey.objects.exists()
        assert errors == []
