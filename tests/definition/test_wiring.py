"""What a body or hook is given, and the order that follows from it."""

from functools import partial, wraps

import pytest

from django_reactor import DefinitionError, Failure, Halt, Reactor, Skipped, interrupt, ref, step
from tests.testapp.models import Account

pytestmark = pytest.mark.django_db


def nothing(self):
    return None


def echo(self, value):
    return value


def order_of(run):
    return " ".join(run.results)


def test_parameter_gets_the_input_or_result_of_the_same_name():
    class Sum(Reactor):
        a: int

        @step
        def doubled(self, a):
            return a * 2

        @step
        def total(self, doubled, *, a=0, unrelated=100):
            return doubled + a + self.a + unrelated

    assert Sum(a=1).run().value == 104


def test_independent_steps_run_as_declared():
    class Three(Reactor):
        c = step(nothing)
        a = step(nothing)
        b = step(nothing)

    assert order_of(Three().run()) == "c a b"


def test_diamond_runs_in_dependency_order_however_it_is_declared():
    class Diamond(Reactor):
        d = step(lambda self, b, c: b + c)
        b = step(lambda self, a: a + "b")
        c = step(lambda self, a: a + "c")
        a = step(lambda self: "a")

    run = Diamond().run()
    assert order_of(run) == "a b c d"
    assert run.results["d"] == "abac"


def test_after_takes_a_name_or_several():
    class Ordered(Reactor):
        last = step(nothing, after=["first", "second"])
        second = step(nothing, after="first")
        first = step(nothing)

    assert order_of(Ordered().run()) == "first second last"


def test_nothing_declared_below_an_interrupt_overtakes_it():
    class Gated(Reactor):
        approval = interrupt(after="quote")
        pay = step(nothing)
        quote = step(nothing)

    run = Gated().run()
    assert (run.status, order_of(run)) == ("paused", "quote")
    assert order_of(run.resume("approval", None)) == "quote approval pay"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (ref("number"), 3),
        (ref("load", "lines", 1, "sku"), "b"),
        (ref("load", "lines", -1, "sku", transform=str.upper), "B"),
        (ref("load", "account", "name"), "Ada"),
        (ref("load", "items"), "a key, not the method"),
        (lambda number, load: number + len(load["lines"]), 5),
        (partial(lambda number, factor: number * factor, factor=2), 6),
        ("number", "number"),
        ([1, 2], [1, 2]),
        (None, None),
    ],
)
def test_source_gives_its_value(source, expected):
    class Sourced(Reactor):
        number: int

        @step
        def load(self):
            account = Account.objects.create(name="Ada")
            lines = [{"sku": "a"}, {"sku": "b"}]
            return {"lines": lines, "account": account, "items": "a key, not the method"}

        use = step(echo, args={"value": source})

    assert Sourced(number=3).run().value == expected


def test_source_makes_a_dependency():
    class Sourced(Reactor):
        by_function = step(echo, args={"value": lambda by_ref: by_ref})
        by_ref = step(echo, args={"value": ref("origin")})
        origin = step(nothing)

    assert order_of(Sourced().run()) == "origin by_ref by_function"


def test_args_win_over_the_name_and_leave_the_input_alone():
    class Shadowed(Reactor):
        value: int
        use = step(lambda self, value: (value, self.value), args={"value": 2})

    assert Shadowed(value=1).run().value == (2, 1)


def test_constant_is_copied_for_each_run():
    class Appending(Reactor):
        @step(args={"seen": []})
        def add(self, seen):
            seen.append(1)
            return seen

    assert [Appending().run().value for _ in range(2)] == [[1], [1]]


def test_bad_path_fails_the_step_before_it_starts():
    calls = []

    class Lost(Reactor):
        data: dict
        use = step(lambda self, value: calls.append("run"), args={"value": ref("data", "nope")})

        @use.compensate
        def clean(self):
            calls.append("compensate")

    failure = Lost(data={}).run().failure
    assert (failure.step, failure.exception_class, calls) == ("use", "KeyError", [])


def test_decorated_body_is_wired_by_its_own_signature():
    def doubled(function):
        @wraps(function)
        def wrapper(*args, **kwargs):
            return 2 * function(*args, **kwargs)

        return wrapper

    class Decorated(Reactor):
        number: int

        @step
        @doubled
        def use(self, number):
            return number

    assert Decorated(number=2).run().value == 4


def test_hooks_get_what_they_name_as_the_body_got_it():
    seen, tickets = {}, iter(range(10))

    class Hooked(Reactor):
        items: list[int]

        @step(args={"ticket": lambda: next(tickets)})
        def first(self, items, ticket, mode="plain"):
            items.clear()
            return "done"

        @first.undo
        def undo_first(self, result, items, ticket, mode):
            seen["undo"] = result, items, ticket, mode

        @step
        def second(self, first):
            raise KeyError("boom")

        @second.compensate
        def clean_second(self, error, first):
            seen["compensate"] = type(error), error.exception_class, first

    Hooked(items=[1]).run()
    assert seen == {"undo": ("done", [1], 0, "plain"), "compensate": (Failure, "KeyError", "done")}


def test_one_function_may_be_both_hooks():
    seen = []

    class Both(Reactor):
        fail: bool

        @step
        def work(self, fail):
            return Failure("no") if fail else "yes"

        @work.undo
        @work.compensate
        def clean(self, result, error):
            seen.append((result, error and error.reason))

    Both(fail=True).run()
    Both(fail=False).run().undo()
    assert seen == [(None, "no"), ("yes", None)]


def test_hook_that_returns_a_failure_has_failed():
    class Stuck(Reactor):
        work = step(nothing)

        @work.undo
        def revert(self):
            return Failure("stuck")

    [failure] = Stuck().run().undo().rollback_failures
    assert (failure.step, failure.action, failure.reason) == ("work", "undo", "stuck")


def test_skipped_value_flows_on():
    class Skipping(Reactor):
        cached = step(lambda self: Skipped(5))
        empty = step(lambda self: Skipped())
        use = step(lambda self, cached, empty: (cached, empty))

    run = Skipping().run()
    assert run.value == (5, None)
    assert [entry.status for entry in run.trace] == ["skipped", "skipped", "completed"]


@pytest.mark.parametrize("raised", [True, False])
@pytest.mark.parametrize(("outcome", "status"), [(Failure, "failed"), (Halt, "halted")])
def test_failure_and_halt_may_be_raised_or_returned(outcome, status, raised):
    class Ending(Reactor):
        @step
        def end(self):
            if raised:
                raise outcome("enough")
            return outcome("enough")

        never = step(nothing)

    run = Ending().run()
    assert (run.status, [entry.path for entry in run.trace]) == (status, ["end"])
    assert (run.failure or run).reason == "enough"


def test_value_is_that_of_the_last_step_declared_unless_meta_says_otherwise():
    class Default(Reactor):
        runs_last = step(lambda self, declared_last: "runs last")
        declared_last = step(lambda self: "declared last")

    class Chosen(Default):
        class Meta:
            returns = "runs_last"

    assert (Default().run().value, Chosen().run().value) == ("declared last", "runs last")


def test_reactor_with_no_steps_completes():
    class Empty(Reactor):
        pass

    run = Empty().run()
    assert (run.status, run.value, run.trace) == ("completed", None, [])


def test_steps_name_on_self_is_an_error_not_a_truthy_object():
    class Careless(Reactor):
        approval = interrupt(bool)
        pay = step(lambda self: "paid" if self.approval else "refused")

    run = Careless().run().resume("approval", False)
    assert run.failed
    assert "parameter" in run.failure.reason


def test_a_forgotten_decorator_or_annotation_is_named():
    with pytest.raises(DefinitionError, match="Add @step to it"):

        class NoDecorator(Reactor):
            def reserve(self): ...

            charge = step(lambda self, reserve: None)

    with pytest.raises(DefinitionError, match="Annotate it"):

        class NoAnnotation(Reactor):
            amount = 1
            charge = step(lambda self, amount: None)
