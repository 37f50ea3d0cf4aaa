"""What the package relies on in other libraries, and they do not promise."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from datetime import timedelta
from importlib.metadata import distribution

import attrs
import pytest
from asgiref.current_thread_executor import CurrentThreadExecutor
from asgiref.local import Local
from asgiref.sync import async_to_sync, sync_to_async
from dateutil import tz
from django.db import connection, transaction
from django.dispatch import Signal
from django.http import QueryDict
from django.utils.functional import SimpleLazyObject
from drf_spectacular.openapi import AutoSchema
from pydantic import BaseModel, TypeAdapter, ValidationError, field_validator

from django_reactor import internals
from django_reactor.models import Execution


def test_the_running_loop():
    async def look():
        return internals.running_loop() is asyncio.get_running_loop()

    assert internals.running_loop() is None
    assert asyncio.run(look())


def test_asgiref_says_who_waits_for_a_coroutine():
    async def look():
        executor, thread = internals.waiting_thread()
        worked_on = await asyncio.wrap_future(executor.submit(threading.current_thread))
        return thread, worked_on

    async def look_alone():
        return internals.waiting_thread()

    here = threading.current_thread()
    assert async_to_sync(look)() == (here, here)
    assert asyncio.run(look_alone()) is None


def test_a_task_can_be_given_a_threads_locals_and_an_executor():
    local = Local()
    local.name = "Ada"

    async def look():
        internals.send_sync_calls_to(pool)
        return local.name, await sync_to_async(threading.current_thread)()

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as elsewhere:
        seen = elsewhere.submit(copy_context().run, asyncio.run, look()).result()
        assert seen == ("Ada", pool.submit(threading.current_thread).result())


def test_a_thread_can_be_parted_from_its_callers_loop():
    @async_to_sync
    async def which():
        return asyncio.get_running_loop()

    def look():
        with internals.apart_from_callers_loop():
            apart = which()
        return apart, which()

    async def main():
        return [loop is asyncio.get_running_loop() for loop in await sync_to_async(look)()]

    assert asyncio.run(main()) == [False, True]


def test_sync_to_async_passes_on_its_cancellation():
    entered, cancelled = threading.Event(), threading.Event()

    def wait(inner):
        with internals.cancelled_with_its_caller(inner):
            entered.set()
            cancelled.wait(30)

    async def main():
        inner = asyncio.Future()
        outer = asyncio.create_task(sync_to_async(wait)(inner))
        await asyncio.to_thread(entered.wait, 30)
        outer.cancel()
        await asyncio.wait([outer])
        cancelled.set()
        return inner.cancelled()

    assert asyncio.run(main())


def test_a_task_can_be_hidden():
    async def look():
        internals.hide_task(asyncio.current_task())
        return asyncio.all_tasks()

    assert asyncio.run(look()) == set()


def test_django_keeps_its_blocks_savepoints_and_callbacks_in_lists(db):
    savepoints = len(connection.savepoint_ids)
    with transaction.atomic():
        transaction.on_commit(print)
        assert [*map(internals.is_opened_by_test_case, connection.atomic_blocks)] == [True, False]
        assert len(connection.savepoint_ids) == savepoints + 1
        assert connection.run_on_commit.pop()[1:] == (print, False)


def test_django_tenants_flags_its_own_statement():
    backend = distribution("django-tenants").locate_file(
        "django_tenants/postgresql_backend/base.py"
    )
    assert "self._setting_search_path = True" in backend.read_text()


def test_a_signal_lists_its_receivers():
    def receiver(**kwargs):
        pass

    signal = Signal()
    assert not signal.receivers
    signal.connect(receiver)
    assert signal.receivers


def test_a_lazy_object_is_unwrapped_once():
    value, calls = [], []
    lazy = SimpleLazyObject(lambda: value)
    for _ in range(2):
        assert internals.unwrapped(lazy, lambda set_up: calls.append(set_up())) is value
    assert len(calls) == 1


def test_a_query_dict_can_be_frozen():
    query = QueryDict(mutable=True)
    assert internals.is_mutable(query)
    internals.set_mutable(query, False)
    with pytest.raises(AttributeError):
        query["a"] = "1"


def test_attrs_caches_a_hash_under_that_name():
    cached = attrs.make_class("Cached", ["a"], frozen=True, unsafe_hash=True, cache_hash=True)(1)
    assert hash(cached) == getattr(cached, internals.ATTRS_CACHED_HASH)


def test_dateutil_keeps_what_its_zones_were_made_from():
    zone = tz.tzrange("EST", timedelta(hours=-5), "EDT")
    assert tz.tzrange(*(getattr(zone, name) for name in internals.TZRANGE)) == zone
    assert internals.tzstr_text(tz.tzstr("EST5EDT")) == "EST5EDT"
    assert internals.tzfile_path(tz.gettz("Europe/Berlin")).endswith("Europe/Berlin")


def test_pydantic_obeys_a_rewritten_schema_of_a_nested_model():
    class Line(BaseModel):
        count: int

    schema = TypeAdapter(list[Line]).core_schema
    line = schema["items_schema"]
    count = {"type": "model-field", "schema": {"type": "int", "gt": 5}}
    line = {**line, "schema": {**line["schema"], "fields": {"count": count}}}
    with pytest.raises(ValidationError, match="greater than 5"):
        internals.compiled({**schema, "items_schema": line}).validate_python([{"count": 1}])


def test_pydantic_describes_a_validator_before_it_has_a_class():
    def check(cls, value):
        return value

    proxy = field_validator("a")(check)
    assert (proxy.wrapped.__func__, proxy.decorator_info.fields) == (check, ("a",))


def test_drf_spectacular_has_the_method_that_is_overridden():
    assert callable(AutoSchema._map_serializer_field)


def test_a_process_can_do_its_own_duties_at_exit_and_not_its_parents():
    code = """if True:
        import atexit, os, threading, weakref
        from django_reactor import internals

        weakref.finalize(os, print, "inherited")
        internals.leave_finalizers_to_the_parent()
        weakref.finalize(os, print, "own")
        atexit.register(print, "handler")
        threading.Thread(target=lambda: [threading.main_thread().join(), print("thread")]).start()
        internals.run_exit_handlers()
        os._exit(0)
    """
    printed = subprocess.check_output([sys.executable, "-uc", code], text=True)
    assert printed.split() == ["thread", "handler", "own"]


def test_a_context_can_move_to_another_thread_with_its_locals():
    local, context = Local(), copy_context()
    context.run(setattr, local, "value", 1)
    with ThreadPoolExecutor(1) as other:
        other.submit(context.run, internals.adopt_locals).result()
        assert other.submit(context.run, getattr, local, "value").result() == 1


def test_an_executor_can_pass_for_one_that_has_ended():
    internals.as_an_ended_executor(outer := object.__new__(CurrentThreadExecutor))
    inner, over = CurrentThreadExecutor(outer), Future()
    over.set_result(None)
    inner.run_until_future(over)
    with ThreadPoolExecutor(1) as other, pytest.raises(RuntimeError, match="already quit"):
        other.submit(inner.submit, print).result()


def test_calls_of_the_orm_can_be_told_from_others():
    told = []

    class Telling(ThreadPoolExecutor):
        def submit(self, work):
            told.append(internals.is_call_of_the_orm(work))
            return super().submit(work)

    async def call():
        with Telling(1) as executor:
            internals.send_sync_calls_to(executor)
            await sync_to_async(lambda: None)()
            await Execution.objects.none().aexists()

    asyncio.run(call())
    assert told == [False, True]
