"""`name=`: records and paths have the stored name, and code has the attribute's."""

import pytest

from django_reactor import (
    DefinitionError,
    InputError,
    Lock,
    Reactor,
    Run,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    sleep,
    step,
    switch,
)
from django_reactor.inspection import graph, mermaid
from django_reactor.testing import assert_rolls_back, assert_trace, drain, mock_step

pytestmark = pytest.mark.django_db
held = set()


class RenamedPart(Reactor):
    first: int

    @step(name="old", atomic=True)
    def new(self, first):
        held.add(self.context.step_key)
        return first + 1

    @new.undo
    @new.compensate
    def drop(self):
        held.discard(self.context.step_key)


class AllRenamed(Reactor):
    @step(name="a")
    def first(self):
        return 1

    child = compose(RenamedPart, name="b")
    case = switch(ref("child"), {2: RenamedPart}, name="c")
    each = map_each(RenamedPart, lambda case: [case, 7], "first", fan_out=True, name="d")
    nap = sleep(ref("first"), name="e")
    gate = interrupt(correlation_id=lambda child: f"renamed-{child}", early=True, name="f")
    unit = async_reactor(RenamedPart, name="g")

    @async_step(name="h")
    def job(self, gate):
        return gate, self.context.results["case"]

    @step(name="i", limits=[Lock(lambda first: f"lock-{first}")])
    def total(self, each, unit, job):
        return list(each), unit.value, job.value

    @total.undo
    def check(self, result, job):
        assert result[2] == job.value

    @step(after="total", name="j")
    def last(self):
        return list(self.context.results)

    class Meta:
        returns = "total"
        background_after = "child"


def test_every_construct_is_stored_under_its_name_and_wired_by_its_attribute():
    run = AllRenamed().run()
    assert_trace(run, "run:a run:b.old")
    Run.deliver("renamed-2", "paid")
    drain()
    assert run.refresh().value == ([3, 8], 2, ("paid", 2))
    attributes = ["first", "child", "case", "each", "nap", "gate", "unit", "job", "total"]
    assert (list(run.results), run.results["last"]) == ([*attributes, "last"], attributes)
    with pytest.raises(InputError, match="goes by its name=, 'old'"):
        run.undo(only="b.new")
    assert str(run.undo(only="d[1].old").trace[-1]) == "undo:d[1].old"
    assert (run.undo().status, run.rollback_failures) == ("undone", [])


def test_mock_step_takes_attributes():
    run = AllRenamed().start().resume("f", "paid")
    with mock_step(AllRenamed, "each[1].new", returns=0), mock_step(AllRenamed, "job", returns="x"):
        drain()
    assert run.refresh().value == ([3, 0], 2, "x")
    with pytest.raises(ValueError, match="no step 'a'"), mock_step(AllRenamed, "a"):
        pass


def test_the_kit_and_the_graph_follow():
    assert_rolls_back(lambda: RenamedPart(first=1), lambda: held)
    assert "old (now new)" in mermaid.flowchart(graph.of_plan(RenamedPart._plan))


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        *((name, "no spaces, dots or brackets") for name in ("a.b", "a b", "a[0]", "", 7, None)),
        *((name, "Call that one something else") for name in ("order", "other", "taken")),
    ],
)
def test_a_bad_name_is_refused(name, fix):
    with pytest.raises(DefinitionError, match=fix):

        class Mistaken(Reactor):
            order: int

            other = interrupt(name="taken")
            gate = interrupt(name=name)
