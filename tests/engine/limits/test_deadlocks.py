"""Waits that could never end: one gives way, and only if it must."""

import random
from itertools import count, product
from unittest.mock import patch

import pytest

from django_reactor import (
    Lock,
    OrderedLock,
    Period,
    Reactor,
    Semaphore,
    async_reactor,
    compose,
    interrupt,
    map_each,
    ref,
    sleep,
    step,
)
from django_reactor.engine.limits import deadlocks, patrol
from django_reactor.storage.db import lookups
from django_reactor.testing import drain
from tests.engine.limits.places import (
    REACTORS,
    STEPS,
    UNITS,
    drained,
    holding,
    limited,
    log,
    logged,
    until_parked,
)
from tests.support.costs import captured_queries

_serial = count()
KINDS = {
    "lock": Lock,
    "semaphore": lambda key: Semaphore(key, 1),
    "ordered lock": OrderedLock,
    "period": lambda key: Period(key, "year"),
}


def meta(*limits):
    return type("Meta", (), {"name": f"Knot{next(_serial)}", "limits": limits})


def nested(outer, inner, place="step", *, pivot=False, after=60):
    """Holds `outer` through a sleep, and then asks for `inner`."""

    class Nested(Reactor):
        n: int = 0
        first = step(lambda self: None, pivot=pivot)
        nap = sleep(after)
        then = compose(limited(place, inner))
        Meta = meta(outer)

    return Nested


def fanned_out(child, size=1, **options):
    class Each(Reactor):
        each = map_each(child, over=range(size), item="n", fan_out=True, **options)
        Meta = meta()

    return Each


def outcomes(*reactors):
    runs = [reactor().start() for reactor in reactors]
    drain()
    return [run.refresh() for run in runs]


def victim_of(runs):
    assert sorted(run.status for run in runs) == ["completed"] * (len(runs) - 1) + ["failed"]
    [victim] = [run for run in runs if run.failed]
    assert victim.failure.exception_class == "LimitTimeout"
    return victim


@pytest.mark.parametrize("place", STEPS + REACTORS + UNITS)
@pytest.mark.parametrize("kind", KINDS)
def test_of_two_that_nest_in_opposite_orders_one_gives_way(place, kind):
    a, b = KINDS[kind]("a"), KINDS[kind]("b")
    runs = outcomes(nested(a, b, place), nested(b, a, place))
    reason = victim_of(runs).failure.reason
    assert all(name in reason for name in (f"{kind} 'a", f"{kind} 'b", *(str(x.id) for x in runs)))
    # A unit outlives the reader that gave way. It repeats no period.
    assert logged() == ["work a"] * (2 if place in UNITS and kind != "period" else 1)


@pytest.mark.parametrize("size", [3, 7, 45])
def test_a_long_cycle_has_one_victim_and_its_bystanders_none(size):
    locks = [Lock(f"k{n}") for n in range(size)]
    ring = [nested(locks[n], locks[n - 1]) for n in range(size)]
    *_, bystander = runs = outcomes(*ring, nested(Lock("other"), locks[0], after=30))
    reason = victim_of(runs).failure.reason
    assert bystander.succeeded
    assert all(repr(lock.key) in reason for lock in locks)


def test_a_long_wait_does_not_put_it_off():
    victim_of(outcomes(*(nested(Lock(x), Lock(y, wait=3600)) for x, y in ("ab", "ba"))))


def test_a_semaphore_is_a_knot_only_once_every_holder_is_in_it():
    pool = Semaphore("pool", 2)
    with holding(pool):
        runs = outcomes(nested(pool, Lock("a")), nested(Lock("a"), pool))
        assert [run.status for run in runs] == ["waiting"] * 2
    assert [drained(run).status for run in runs] == ["completed"] * 2
    victim_of(outcomes(nested(pool, Lock("a")), nested(pool, Lock("a")), nested(Lock("a"), pool)))


def test_a_knot_that_only_waits_behind_another_has_no_victim():
    pool = Semaphore("pool", 2)

    class Both(Reactor):
        inner = compose(nested(Lock("x"), Lock("y"), after=100))
        Meta = meta(pool)

    runs = outcomes(
        Both,
        nested(Lock("y"), Lock("x"), after=100),
        nested(pool, Lock("a")),
        nested(Lock("a"), pool),
    )
    assert victim_of(runs) in runs[:2]


def test_a_waiter_that_may_not_overtake_a_smaller_semaphore_is_in_the_knot():
    pool = Semaphore("pool", 5)
    small = nested(Lock("c"), Semaphore("pool", 1), after=10)
    victim_of(outcomes(nested(pool, Lock("a")), small, nested(Lock("a"), pool)))


def test_a_grant_closes_a_cycle():
    class TwoTickets(Reactor):
        nap = sleep(10)
        work = step(lambda self: None, limits=(OrderedLock("a"), OrderedLock("b")))

    with holding(OrderedLock("a")):
        runs = outcomes(TwoTickets, nested(OrderedLock("b"), OrderedLock("a")))
        assert [run.status for run in runs] == ["waiting"] * 2
    drain()
    victim_of([run.refresh() for run in runs])


@pytest.mark.parametrize("kept", [OrderedLock("p"), Period("p", "year")], ids=lambda x: x.kind)
def test_a_resumed_run_gets_back_its_lock_from_one_that_waits_for_what_it_kept(kept):
    class Asks(Reactor):
        approval = interrupt()
        Meta = meta(kept, Lock("a"))

    paused = Asks().run()
    other = drained(nested(Lock("a"), kept)().start())
    assert other.status == "waiting"
    drained(paused.resume("approval", None, background=True))
    assert victim_of([paused, other.refresh()]) == other


@pytest.mark.parametrize("pivot", [False, True])
def test_a_resumed_run_gives_way_to_a_hook_but_is_not_rolled_back_past_a_pivot(pivot):
    class Child(Reactor):
        work = step(lambda self: None, limits=(Lock("b"),))
        work.undo(lambda self: log("undo"))
        nap = sleep(60)
        fail = step(lambda self: 1 / 0)
        Meta = meta(Lock("a"))

    class Inner(Reactor):
        first = step(lambda self: None, pivot=pivot)
        approval = interrupt()
        Meta = meta(Lock("a"))

    class Outer(Reactor):
        inner = compose(Inner)
        Meta = meta(Lock("b"))

    paused = Outer().run()
    other = until_parked(Child().start())
    until_parked(paused.resume("inner.approval", None, background=True))
    assert (drained(other).rollback_failures, logged()) == ([], ["undo"])
    assert paused.refresh().status == ("blocked" if pivot else "failed")
    assert "Deadlock" in paused.failure.reason
    if pivot:
        assert drained(paused.recover()).succeeded


def crossing(fail_fast):
    class Element(Reactor):
        n: int
        nap = sleep(60)
        work = step(lambda self: None, limits=(Lock(lambda n: f"k{1 - n}"),))
        Meta = meta(Lock(lambda n: f"k{n}"))

    return fanned_out(Element, 2, fail_fast=fail_fast)


def test_two_elements_of_one_run():
    tolerant, strict = (drained(crossing(fail_fast)().start()) for fail_fast in (False, True))
    [lost] = tolerant.value.failures
    assert (len(tolerant.value), lost.failure.exception_class) == (1, "LimitTimeout")
    assert all(f"each[{n}]" in strict.failure.reason for n in (0, 1))


def test_two_elements_that_borrow_their_parents_locks():
    class Lends(Reactor):
        inner = compose(crossing(fail_fast=True))
        Meta = meta(Lock("k0"), Lock("k1"))

    assert "Deadlock" in drained(Lends().start()).failure.reason


def test_an_element_does_not_hold_up_what_its_sibling_holds():
    class Element(Reactor):
        n: int
        nap = sleep(lambda n: (600, 60)[n])
        work = step(lambda self: None, limits=(Lock(lambda n: ("free", "b")[n]),))
        Meta = meta(Lock(lambda n: ("a", "c")[n]))

    runs = outcomes(fanned_out(Element, 2), nested(Lock("b"), Lock("a")))
    assert [run.status for run in runs] == ["completed"] * 2


def under_a_fan_out(outer, inner, size, **options):
    class Parent(Reactor):
        nap = sleep(60)
        each = map_each(
            limited("step", inner), over=range(size), item="item", fan_out=True, **options
        )
        Meta = meta(outer)

    return Parent


def test_one_run_gives_way_rather_than_many_elements():
    many = under_a_fan_out(Lock("a"), Lock("b"), 5, fail_fast=False)
    one, other = outcomes(nested(Lock("b"), Lock("a"), after=100), many)
    assert (one.status, len(other.value)) == ("failed", 5)


@pytest.mark.parametrize("size", [2, 60])
def test_of_two_fan_outs_one_fails(size):
    victim_of(outcomes(*(under_a_fan_out(Lock(x), Lock(y), size) for x, y in ("ab", "ba"))))


def test_of_two_tolerant_fan_outs_only_one_loses_elements():
    pair = (under_a_fan_out(Lock(x), Lock(y), 3, fail_fast=False) for x, y in ("ab", "ba"))
    assert sorted(len(run.value) for run in outcomes(*pair)) == [0, 3]


@pytest.mark.parametrize("reads_last", [False, True])
def test_an_element_that_reads_a_unit_is_in_the_knot(reads_last):
    class Element(Reactor):
        n: int
        unit = async_reactor(nested(Lock("c"), Lock("b"), after=10))
        nap = sleep(100 * reads_last)
        read = step(lambda self, unit: unit.value)
        Meta = meta(Lock("a"))

    runs = outcomes(fanned_out(Element), nested(Lock("b"), Lock("a")))
    assert "the async result" in victim_of(runs).failure.reason


def test_the_knot_goes_through_a_unit_that_reads_a_unit():
    class Element(Reactor):
        n: int
        unit = async_reactor(limited("async step", Lock("b")))
        read = step(lambda self, unit: unit.value)
        Meta = meta(Lock("a"))

    victim_of(outcomes(nested(Lock("b"), Lock("a")), fanned_out(Element)))


def test_a_unit_that_is_not_read_is_in_no_knot():
    class Parent(Reactor):
        unit = async_reactor(limited("step", Lock("b")))
        nap = sleep(600)
        Meta = meta(Lock("a"))

    runs = outcomes(nested(Lock("b"), Lock("a")), Parent)
    assert ([run.status for run in runs], logged()) == (["completed"] * 2, ["work a"] * 2)


def test_readers_that_fill_a_semaphore_which_their_units_need():
    pool = Semaphore("pool", 2)
    victim_of(outcomes(*(nested(pool, pool, "async reactor") for _ in "ab")))


def undoing(outer, inner, place="step"):
    """Fails after a sleep, during which another can take `inner`."""

    class Slow(Reactor):
        then = compose(limited(place, inner))
        nap = sleep(60)
        fail = step(lambda self: 1 / 0)
        Meta = meta(outer)

    return Slow


@pytest.mark.parametrize("place", STEPS + REACTORS)
@pytest.mark.parametrize("after", [30, 100])
def test_a_run_that_goes_forward_gives_way_to_a_hook(place, after):
    forward = nested(Lock("b"), Lock("a"), after=after)().start(delay=10)
    back = drained(undoing(Lock("a"), Lock("b"), place)().start())
    assert (back.status, back.rollback_failures, logged()) == ("failed", [], ["work a", "undo a"])
    assert forward.refresh().failure.exception_class == "LimitTimeout"


@pytest.mark.parametrize("place", STEPS + REACTORS)
def test_of_two_hooks_one_is_reported_and_stays_owed(place):
    def reactor(outer, inner):
        class Twice(Reactor):
            then = compose(limited(place, inner))
            last = step(lambda self: None, limits=(Lock("gate"),))
            last.undo(lambda self: None)
            Meta = meta(outer)

        return Twice

    runs = [drained(reactor(Lock(x), Lock(y))().start()) for x, y in ("ab", "ba")]
    with holding(Lock("gate")):
        for run in runs:
            drained(run.undo(background=True))
    [victim] = [run for run in runs if drained(run).rollback_failures]
    assert [run.status for run in runs] == ["undone"] * 2
    assert "Deadlock" in victim.rollback_failures[0].reason
    assert (victim.undo().rollback_failures, logged().count("undo a")) == ([], 2)


@pytest.mark.parametrize("pivots", [(True, False), (False, True)])
def test_a_run_that_is_past_a_pivot_is_spared(pivots):
    pair = (
        nested(Lock(x), Lock(y), pivot=p) for (x, y), p in zip(("ab", "ba"), pivots, strict=True)
    )
    assert tuple(run.succeeded for run in outcomes(*pair)) == pivots


def test_if_both_are_past_a_pivot_one_blocks_and_can_be_recovered():
    runs = outcomes(*(nested(Lock(x), Lock(y), pivot=True) for x, y in ("ab", "ba")))
    assert [run.status for run in runs] == ["completed", "blocked"]
    assert runs[1].recover().succeeded


def test_a_run_that_is_about_to_leave_its_line_makes_no_victim():
    class Stops(Reactor):
        nap = sleep(100)
        stops = step(lambda self: waiter.undo(background=True).status)
        work = step(lambda self: None, limits=(Lock("a"),))
        Meta = meta(Lock("b"))

    waiter = nested(Lock("a"), Lock("b"))().start()
    assert drained(Stops().start()).succeeded


def test_a_caller_gives_way_with_no_worker():
    class Calls(Reactor):
        first = step(lambda self: drain())
        work = step(lambda self: None, limits=(Lock("a"),))
        Meta = meta(Lock("b"))

    parked = nested(Lock("a"), Lock("b"))().start()
    caller = Calls().run()
    assert victim_of([caller, drained(parked)]) == caller
    assert "Deadlock" in caller.failure.reason


@pytest.mark.parametrize("place", ["step", "fanned-out step", "composed", "async reactor"])
def test_the_patrol_finds_a_cycle_that_nobody_looked_for(place):
    with (
        patch.object(deadlocks, "verdict", return_value=None),
        patch.object(deadlocks, "victims_behind", return_value=[]),
        patch("django_reactor.engine.unit_results._give_way_if_deadlocked"),
    ):
        runs = outcomes(*(nested(Lock(x), Lock(y), place) for x, y in ("ab", "ba")))
    assert [run.status for run in runs] == ["waiting"] * 2
    patrol.go_round(reviewing=False)
    victim_of([drained(run) for run in runs])


@pytest.mark.parametrize(("seed", "in_order"), list(product(range(8), [False, True])))
def test_random_nests_all_end_and_those_in_one_order_all_complete(seed, in_order):
    chance = random.Random(seed)
    limits = [Lock("a"), Semaphore("b", 2), OrderedLock("c"), Lock("d"), Semaphore("e", 3)]

    def wrap(child, limit):
        class Level(Reactor):
            n: int = 0
            nap = sleep(chance.randrange(1, 50) * 10)
            inner = chance.choice(
                [
                    compose(child),
                    map_each(child, over=[0, 1], item="n"),
                    map_each(child, over=[0, 1], item="n", fan_out=True),
                    map_each(child, over=[0, 1], item="n", fan_out=True, fail_fast=in_order),
                ]
            )
            Meta = meta(limit)

        return Level

    def reactor():
        chosen = chance.sample(range(len(limits)), 3)
        outer, middle, inner = (limits[n] for n in (sorted(chosen) if in_order else chosen))
        return wrap(nested(middle, inner, chance.choice(STEPS + REACTORS)), outer)

    statuses = {run.status for run in outcomes(*(reactor() for _ in range(6)))}
    assert statuses == {"completed"} if in_order else statuses <= {"completed", "failed"}


@pytest.mark.parametrize("fan_out", [False, True])
def test_a_waiter_reads_no_more_in_a_long_line_than_in_a_short_one(fan_out):
    class Waits(Reactor):
        n: int
        work = step(lambda self: None, limits=(Lock("busy"),))
        Meta = meta(Lock(ref("n")))

    def cost_of_each(size):
        rows, converted = [], lookups.sql.converted

        def counting(*arguments):
            rows.extend(arguments[-1])
            return converted(*arguments)

        with holding(Lock("busy")):
            for n in range(1 if fan_out else size):
                (fanned_out(Waits, size)() if fan_out else Waits(n=n)).start()
            with (
                captured_queries() as queries,
                patch.object(lookups.sql, "converted", counting),
            ):
                drain()
            cost = len(queries) / size, len(rows) / size
        drain()
        return cost

    short, long = cost_of_each(10), cost_of_each(100)
    assert long[0] <= short[0] * 1.2
    assert long[1] <= short[1] * 1.2


def test_a_lock_that_is_free_looks_for_no_deadlock():
    with patch.object(deadlocks, "verdict") as verdict:
        assert drained(nested(Lock("a"), Lock("b"), "fanned-out step")().start()).succeeded
    assert not verdict.called
