"""Whatever a body does to its connection, the journal and the next run get a sound one."""

import gc
import time
import weakref
from contextlib import suppress

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, transaction

from django_reactor import Reactor, Retry, step
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.testapp.models import Account, Effect

pytestmark = pytest.mark.django_db(transaction=True)

SLOW_QUERY = {
    "postgresql": "SELECT pg_sleep(280)",
    "mysql": "SELECT SLEEP(280)",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n) SELECT max(i) FROM n",
}
#: For each database, statements that would keep the journal from writing.
MISCHIEF = [
    ("postgresql", "SET search_path = nowhere"),
    ("postgresql", "SELECT 1; set search_path = nowhere"),
    ("postgresql", "/* why */ SET ROLE pg_monitor"),
    ("postgresql", "SET LOCAL search_path = nowhere"),
    ("postgresql", "SELECT set_config('search_path', 'nowhere', false)"),
    ("postgresql", "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"),
    ("mysql", "USE mysql"),
    ("mysql", "SET SESSION TRANSACTION READ ONLY"),
    ("mysql", "LOCK TABLES testapp_account READ"),
    ("sqlite", "PRAGMA query_only = ON"),
]


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def saga(body, **options):
    class Saga(Reactor):
        first = step(lambda self: Effect.objects.record("first").pk)
        first.undo(lambda self: Effect.objects.record("undo"))
        second = step(body, **options)
        second.compensate(lambda self: Effect.objects.record("compensate"))
        third = step(lambda self: Effect.objects.record("third").pk)

    return Saga()


def committed():
    """What another connection would see."""
    assert not connection.in_atomic_block
    assert connection.get_autocommit()
    connection.close()
    return Effect.objects.names()


@pytest.fixture(params=["caller", "worker"])
def perform(request):
    def perform(reactor):
        if request.param == "caller":
            return reactor.run()
        run = reactor.start()
        drain()
        return run.refresh()

    return perform


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_query_that_overruns_is_cancelled_after_one_attempt(perform, atomic, is_async):
    def plain(self):
        with transaction.atomic():
            Effect.objects.record("lost")
            execute(SLOW_QUERY[connection.vendor])

    async def awaiting(self):
        await sync_to_async(plain)(self)

    run = perform(saga(awaiting if is_async else plain, timeout=0.3, atomic=atomic))
    assert (run.status, run.failure.exception_class) == ("failed", "TimeoutError")
    assert [entry.path for entry in run.trace if entry.action == "run"] == ["first", "second"]
    assert committed() == ["first", "compensate", "undo"]


def test_timeout_that_a_bare_except_drops_comes_again():
    def stubborn(self):
        with suppress(BaseException):
            time.sleep(280)
        time.sleep(280)

    assert saga(stubborn, timeout=0.05).run().failure.exception_class == "TimeoutError"


def test_timeout_that_is_caught_and_kept_comes_again():
    def collecting(self):
        errors = []
        for _ in range(2):
            try:
                time.sleep(280)
            except BaseException as error:
                errors.append(error)

    assert saga(collecting, timeout=0.05).run().failure.exception_class == "TimeoutError"


def test_timeout_lets_the_body_clean_up():
    def tidy(self):
        try:
            time.sleep(280)
        finally:
            try:
                raise OSError("Already closed.")
            except OSError:
                time.sleep(0.3)
            Effect.objects.record("tidied")

    assert saga(tidy, timeout=0.05).run().failure.exception_class == "TimeoutError"
    assert committed() == ["first", "tidied", "compensate", "undo"]


@pytest.mark.parametrize("called_by", ["the collector", "a weak reference"])
def test_timeout_waits_for_a_callback_that_python_would_drop_it_in(called_by, request):
    finished = []

    def callback(*_):
        if not finished:
            time.sleep(0.2)
            finished.append(called_by)

    def body(self):
        if called_by == "the collector":
            gc.callbacks.append(callback)
            request.addfinalizer(lambda: gc.callbacks.remove(callback))
            gc.collect(0)
        else:
            weakref.finalize(set(), callback)
        time.sleep(280)

    assert saga(body, timeout=0.1).run().failure.exception_class == "TimeoutError"
    assert finished == [called_by]


def test_timeout_reaches_an_on_commit_callback_and_spares_the_callers_cursor():
    def slow(self):
        with transaction.atomic():
            transaction.on_commit(lambda: time.sleep(280))

    Account.objects.bulk_create(Account(name=str(n)) for n in range(3))
    runs = [saga(slow, timeout=0.05).run() for _ in Account.objects.iterator(chunk_size=1)]
    assert [run.failure.exception_class for run in runs] == ["TimeoutError"] * 3


def test_timeout_of_the_outer_body_is_not_taken_by_a_run_within_it():
    inner = saga(lambda self: time.sleep(280), timeout=200)
    run = saga(lambda self: inner.run().status, timeout=0.5).run()
    assert run.failure.exception_class == "TimeoutError"


def enter_atomic():
    transaction.atomic().__enter__()


def enter_twice():
    enter_atomic()
    transaction.atomic(savepoint=False).__enter__()


@pytest.mark.parametrize(
    ("begin", "atomic"),
    [
        (enter_atomic, False),
        (enter_atomic, True),
        (enter_twice, False),
        (enter_twice, True),
        (lambda: transaction.set_autocommit(False, None) or begin_on_sqlite(), False),
        (lambda: execute("BEGIN"), False),
    ],
)
def test_transaction_left_open_is_rolled_back_and_fails_its_step(perform, begin, atomic):
    def careless(self):
        begin()
        Effect.objects.record("lost")

    run = perform(saga(careless, atomic=atomic))
    assert (run.status, run.failure.step) == ("failed", "second")
    assert "left a transaction open" in run.failure.reason
    assert committed() == ["first", "compensate", "undo"]
    assert Execution.objects.get().status == "failed"


def begin_on_sqlite():
    if connection.vendor == "sqlite":
        execute("BEGIN")


def test_body_that_also_raises_keeps_its_own_error_and_is_retried():
    def careless(self):
        if self.context.attempt == 1:
            enter_atomic()
            Effect.objects.record("lost")
            raise ConnectionError

    assert saga(careless, retries=Retry(base_delay=0, on=ConnectionError)).run().succeeded
    assert committed() == ["first", "third"]


def test_hook_and_source_are_held_to_the_same():
    class Careless(Reactor):
        first = step(lambda self: None)
        first.undo(lambda self: enter_atomic())
        second = step(lambda self, value: None, args={"value": enter_atomic})

    run = Careless().run()
    assert "left a transaction open" in run.failure.reason
    assert "left a transaction open" in run.rollback_failures[0].reason
    assert committed() == []


@pytest.mark.django_db
def test_transaction_left_open_spares_that_of_a_test():
    Effect.objects.record("before")
    run = saga(lambda self: enter_twice() or Effect.objects.record("lost").pk).run()
    assert "left a transaction open" in run.failure.reason
    assert Effect.objects.names() == ["before", "first", "compensate", "undo"]


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(("vendor", "sql"), MISCHIEF)
def test_setting_that_a_body_changes_ends_with_it(perform, vendor, sql, atomic):
    if vendor != connection.vendor:
        pytest.skip(f"needs {vendor}")
    assert perform(saga(lambda self: execute(sql) and None, atomic=atomic)).succeeded
    assert Effect.objects.record("later")
    assert committed() == ["first", "third", "later"]


@pytest.mark.postgresql
def test_callers_own_settings_stay():
    execute("SET app.tenant = 'mine'; SET statement_timeout = '77s'")
    try:
        body = lambda self: execute("SET app.tenant = 'other'; SET statement_timeout = 0")  # noqa: E731
        assert saga(body).run().succeeded
        assert (execute("SHOW app.tenant"), execute("SHOW statement_timeout")) == ("mine", "77s")
    finally:
        connection.close()


def test_temporary_table_of_one_run_is_gone_for_the_next_on_a_worker():
    reactor = saga(lambda self: execute("CREATE TEMPORARY TABLE scratch (n integer)"))
    runs = [reactor.start(), reactor.start()]
    drain()
    assert [run.refresh().status for run in runs] == ["completed", "completed"]


@pytest.mark.postgresql
def test_setting_changed_behind_djangos_back_does_not_stop_the_journal(perform):
    body = lambda self: connection.connection.execute("SET search_path = nowhere") and None  # noqa: E731
    assert perform(saga(body)).succeeded
    assert committed() == ["first", "third"]
