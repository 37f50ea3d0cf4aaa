import pytest
from django.core.cache import cache

from django_reactor import (
    Halt,
    Lock,
    OrderedLock,
    Reactor,
    Retry,
    Semaphore,
    async_step,
    compose,
    map_each,
    ref,
    step,
)
from django_reactor.testing import drain
from tests.engine.limits.places import (
    class_name,
    drained,
    everywhere,
    held,
    holding,
    in_a_caller,
    limited,
    log,
    logged,
    undoable,
)
from tests.support.costs import captured_queries


@everywhere
@pytest.mark.parametrize("limit", [Lock("k"), Semaphore("k", 1), OrderedLock("k")], ids=class_name)
def test_a_worker_parks_without_a_retry_until_the_release(place, limit):
    seen = []
    with holding(limit):
        run = drained(limited(place, limit, body=lambda: seen.append(held()))().start(), 86400)
        assert (run.status, logged()) == ("waiting", [])
    assert drained(run).succeeded
    assert (logged(), seen) == (["work a"], [["k"]])
    assert {entry.attempt for entry in run.trace} == {1}


@everywhere
def test_a_wait_that_runs_out_in_a_worker_fails_as_never_started(place):
    with holding(Lock("k")):
        run = limited(place, Lock("k", wait=60), retries=Retry(max_attempts=3))().start()
        assert drained(run, 50).status == "waiting"
        assert drained(run, 20).failed
    assert "Gave up after 60 s of waiting for the lock 'k'" in run.failure.reason
    assert logged() == []


@in_a_caller
def test_a_wait_that_runs_out_in_a_caller_fails_as_never_started(place):
    with holding(Lock("k")):
        run = limited(place, Lock("k", wait=0.01))().run()
    assert (run.status, run.failure.exception_class, logged()) == ("failed", "LimitTimeout", [])


def test_a_caller_has_a_default_wait(monkeypatch):
    monkeypatch.setattr("django_reactor.engine.limits.limiter.CALLER_WAIT", 0.01)
    with holding(Lock("k")):
        assert limited("step", Lock("k"))().run().failure.exception_class == "LimitTimeout"


@undoable
def test_waiting_for_names_the_key_and_its_holder(place):
    with holding(Lock("k")) as holder:
        run = drained(limited(place, Lock("k"))().start())
        assert run.waiting_for == f"the lock 'k', held by run {holder.id}"


@everywhere
def test_waiters_are_served_in_the_order_that_they_came(place):
    reactor = limited(place, Lock("k"))
    with holding(Lock("k")):
        for tag in "cab":
            drained(reactor(tag=tag).start())
    drain()
    assert logged() == ["work c", "work a", "work b"]


@undoable
@pytest.mark.parametrize("stop", ["halt", "undo"])
def test_a_waiter_that_is_stopped_leaves_the_line(place, stop):
    reactor = limited(place, Lock("k"))
    with holding(Lock("k")):
        first, second = (drained(reactor(tag=tag).start()) for tag in "ab")
        getattr(first, stop)()
        assert drained(first).status == {"halt": "halted", "undo": "undone"}[stop]
    assert drained(second).succeeded
    assert logged() == ["work b"]


@everywhere
@pytest.mark.parametrize("ending", [ValueError("no"), Halt("enough")], ids=class_name)
def test_a_body_that_fails_or_halts_gives_its_lock_up(place, ending):
    def body():
        raise ending

    drained(limited(place, Lock("k"), body=body)().start())
    assert (logged()[0], held()) == ("work a", [])


def test_a_semaphore_admits_its_limit_and_no_more():
    reactor = limited("step", Semaphore("k", 2, wait=0))
    with holding(Semaphore("k", 2)):
        assert reactor().run().succeeded
        with holding(Semaphore("k", 2)):
            assert reactor().run().failed
        assert reactor().run().succeeded


def test_keys_are_wired_by_name_and_compared_exactly():
    reactor = limited("step", Lock(lambda tag: f"user:{tag}", wait=0))
    with holding(Lock("user:a")):
        outcomes = [reactor(tag=tag).run().succeeded for tag in ("a", "A", "a ", "a" * 200)]
    assert outcomes == [False, True, True, True]


@everywhere
@pytest.mark.parametrize("key", [lambda: None, lambda: "", lambda: 1 / 0])
@pytest.mark.matrix_skip
def test_a_bad_key_fails_as_never_started(place, key):
    assert drained(limited(place, OrderedLock(key))().start()).failed
    assert logged() == []


def test_clearing_the_cache_breaks_no_lock():
    with holding(Lock("k")):
        cache.clear()
        assert limited("root", Lock("k", wait=0))().run().failed


def test_limits_are_taken_in_one_order_however_they_are_declared():
    with holding(Lock("a"), Lock("b")):
        runs = [drained(limited("step", *map(Lock, keys))().start()) for keys in ("ab", "ba")]
    assert [drained(run).status for run in runs] == ["completed"] * 2


def test_the_same_lock_twice_does_not_wait_for_itself():
    assert limited("step", Lock("k", wait=0), Lock(lambda: "k", wait=0))().run().succeeded


def test_a_steps_lock_is_free_again_before_the_next_step():
    class Two(Reactor):
        @step(limits=(Lock("k"),))
        def first(self): ...

        @step
        def second(self):
            return held()

    assert Two().run().value == []


@undoable
@pytest.mark.parametrize("tag", ["a", "bad"])
@pytest.mark.parametrize("background", [False, True])
def test_hooks_run_under_the_lock(place, tag, background):
    seen = []
    run = drained(limited(place, Lock("k"), hook=lambda: seen.append(held()))(tag=tag).start())
    drained(run.undo(background=background))
    assert (logged(), seen) == ([f"work {tag}", f"undo {tag}"], [["k"]])


@undoable
def test_an_undo_in_a_worker_waits_for_the_lock(place):
    run = drained(limited(place, Lock("k"))().start())
    with holding(Lock("k")):
        assert drained(run.undo(background=True), 86400).status == "rolling_back"
        assert logged() == ["work a"]
    assert (drained(run).status, logged()) == ("undone", ["work a", "undo a"])


@undoable
@pytest.mark.parametrize("background", [False, True])
def test_past_rollback_wait_the_hook_is_reported_and_rollback_goes_on(place, background):
    class Outer(Reactor):
        @step
        def first(self): ...

        @first.undo
        def undo_first(self):
            log("undo first")

        child = compose(limited(place, Lock("k", rollback_wait=0.01)))

    run = drained(Outer().start())
    with holding(Lock("k")):
        drained(run.undo(background=background), 1)
    [failure] = run.rollback_failures
    assert (failure.step, failure.action) == ("child", "undo")
    assert "lock 'k'" in failure.reason
    assert logged() == ["work a", "undo first"]
    assert drained(run.undo(background=background)).rollback_failures == []
    assert logged() == ["work a", "undo first", "undo a"]


@undoable
def test_a_hook_takes_the_key_that_its_body_took(place):
    keys, seen = ["then"], []
    reactor = limited(place, Lock(lambda: keys[-1]), hook=lambda: seen.append(held()))
    run = drained(reactor().start())
    keys.append("now")
    run.undo()
    assert seen == [["then"]]


def about_holds(queries):
    # On SQLite every write transaction begins with an empty DELETE, to take the write lock.
    statements = (query["sql"] for query in queries)
    return [sql for sql in statements if "reactor_hold" in sql and not sql.endswith("WHERE 0")]


def test_a_reactor_without_limits_makes_no_query_for_them():
    class Plain(Reactor):
        numbers: list[int]
        inline = map_each(limited("step"), over=ref("numbers"), item="item")
        child = compose(limited("step"))

        @async_step
        def unit(self): ...

    with captured_queries() as queries:
        run = drained(Plain(numbers=[1, 2]).run()).undo()
    assert run.status == "undone"
    assert about_holds(queries) == []


def test_a_fan_out_without_limits_makes_no_query_for_them():
    with captured_queries() as queries:
        assert drained(limited("fanned-out")().start()).undo().status == "undone"
    assert about_holds(queries) == []
