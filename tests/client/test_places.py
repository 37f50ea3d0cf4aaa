"""A run's queue, priority and key: how they are given, and who inherits them."""

import asyncio

import pytest
from django.db import connection

from django_reactor import (
    DefinitionError,
    InputError,
    Reactor,
    async_reactor,
    async_step,
    map_each,
    ref,
    step,
)
from django_reactor.models import Execution
from django_reactor.signals import step_started
from django_reactor.testing import drain
from tests.support.costs import captured_queries
from tests.testapp.models import Account, Effect

pytestmark = pytest.mark.django_db


class PlacedLeaf(Reactor):
    n: int = 0

    @async_step
    def leaf(self): ...


class PlacedApart(Reactor):
    class Meta:
        queue = "default"
        priority = 0
        fair_by = "its own"

    @step
    def apart(self): ...


class PlacedTree(Reactor):
    class Meta:
        queue = "default"
        priority = 3
        fair_by = ref("tenant")

    tenant: str | float | None = "acme"

    @async_step
    def unit(self): ...

    child = async_reactor(PlacedLeaf)
    elements = map_each(PlacedLeaf, over=[1, 2], item="n", fan_out=True)
    other = async_reactor(PlacedApart)


def place(execution):
    return execution.queue, execution.priority, execution.fair_key


def test_a_start_overrides_meta():
    assert place(PlacedTree().start().execution)[:2] == ("default", 3)
    assert place(PlacedTree().start(priority=0, queue="other").execution)[:2] == ("other", 0)


@pytest.mark.django_db(transaction=True)
def test_so_does_its_async_twin(redis):
    run = asyncio.run(PlacedTree().astart(priority=-100, queue="other"))
    assert place(run.execution)[:2] == ("other", -100)


def test_units_and_elements_inherit_all_three_unless_their_reactor_has_its_own():
    seen = []

    def note(execution, path, **_):
        seen.append((path.rpartition(".")[2], place(execution)))

    run = PlacedTree().start(priority=7, queue="other")
    step_started.connect(note)
    try:
        drain()
    finally:
        step_started.disconnect(note)
    own = place(PlacedApart().start().execution)
    assert run.refresh().succeeded
    assert place(run.execution)[2] not in (0, own[2])
    assert sorted(seen) == [
        ("apart", own),
        ("leaf", ("default", *place(run.execution)[1:])),
        *[("leaf", place(run.execution))] * 2,
        ("unit", place(run.execution)),
    ]


def test_a_run_that_hands_over_keeps_its_priority():
    class Urgent(Reactor):
        class Meta:
            priority = 1
            background_before = "work"

        @step
        def work(self):
            Effect.objects.record("urgent")

    class Ordinary(Reactor):
        @step
        def work(self):
            Effect.objects.record("ordinary")

    Ordinary().start(), Urgent().run()
    drain()
    assert Effect.objects.names() == ["urgent", "ordinary"]


def test_a_key_that_reads_a_model_instance_takes_no_query():
    class Charge(Reactor):
        class Meta:
            fair_by = lambda account: account.name  # noqa: E731

        account: Account

        @step
        def charge(self): ...

    charge = Charge(account=Account.objects.create(name="acme"))
    with captured_queries() as queries:
        run = charge.start()
    assert queries
    assert not [x for x in queries if Account._meta.db_table in x["sql"]]
    assert run.execution.fair_key == PlacedTree(tenant="acme").start().execution.fair_key


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priority": 101}, "from -100 to 100, not 101"),
        ({"priority": True}, "not True"),
        ({"priority": "5"}, "not '5'"),
        ({"queue": ""}, "queue must be text"),
        ({"queue": "othre"}, "Did you mean 'other'"),
    ],
)
def test_a_bad_option_starts_nothing(options, words):
    with pytest.raises(InputError, match=words):
        PlacedTree().start(**options)
    assert not Execution.objects.exists()


def test_a_key_may_be_none_but_nothing_else_that_is_no_key():
    assert PlacedTree(tenant=None).start().execution.fair_key == 0
    with pytest.raises(InputError, match=r"fair_by gives in .*PlacedTree must be text.*not float"):
        PlacedTree(tenant=1.5).start()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priority": -101}, "from -100 to 100, not -101"),
        ({"fair_by": ref("work")}, "cannot read the step 'work'"),
        ({"fair_by": lambda tenat: tenat}, "needs 'tenat'"),
        ({"fair_by": 1.5}, "fair_by, unless it is a function"),
    ],
)
def test_a_bad_declaration_is_refused(options, words):
    with pytest.raises(DefinitionError, match=words):

        class Mistaken(Reactor):
            Meta = type("Meta", (), options)

            @step
            def work(self): ...


@pytest.mark.django_db(transaction=True)
def test_an_async_caller_s_key_is_worked_out_in_its_surroundings(redis, settings):
    seen = []

    class Labelled(Reactor):
        work = step(lambda self: None)

        class Meta:
            def fair_by():
                seen.append(getattr(connection, "label", None))

    settings.DJANGO_REACTOR = {"PROPAGATORS": ["tests.testapp.reactors.crowds.Label"]}
    asyncio.run(Labelled().astart())
    assert seen == ["acme"]
