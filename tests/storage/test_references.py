"""What a run may still read is kept from pruning and deleting."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import pytest
from django.db import connection, transaction
from django.utils import timezone
from pydantic import SecretStr

from django_reactor import (
    Failure,
    InputError,
    Reactor,
    Run,
    async_reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    ref,
    step,
)
from django_reactor.client import upkeep
from django_reactor.models import Execution, Reference, Subject
from django_reactor.storage.runs import retention
from django_reactor.testing import drain
from tests.admin.visiting import text_of, url, yes
from tests.support.costs import captured_queries

pytestmark = pytest.mark.django_db
#: What steps get from outside their run.
outside = SimpleNamespace(value=None)


@dataclass
class Box:
    inside: Any


class Repeats(Reactor):
    given: Any = None

    @step
    def echo(self, given):
        return given


class Source(Reactor):
    each = map_each(Repeats, over=[1, 2], item="given")


class Waits(Reactor):
    given: Any = None
    gate = interrupt()

    @step
    def read(self, given):
        return list(given) if given is not None else None


class Undoable(Repeats):
    @step
    def work(self): ...

    @work.undo
    def refund(self):
        outside.value = list(self.given)


class Fetches(Reactor):
    item: Any = None

    @step
    def fetch(self):
        return outside.value


class Result(Fetches):
    gate = interrupt()


class Argument(Reactor):
    @step(args={"given": lambda: outside.value})
    def use(self, given): ...

    gate = interrupt()


class ArgumentInFlight(Reactor):
    @step(args={"given": lambda: outside.value})
    def use(self, given):
        assert retention.prune(0) == 0

    gate = interrupt()


class ChildInput(Reactor):
    child = compose(Waits, args={"given": lambda: outside.value})


class Item(Reactor):
    each = map_each(Waits, over=lambda: [None, outside.value], item="given")


class Secretive(Reactor):
    given: tuple[SecretStr, Any] | None
    gate = interrupt()


class SealedItem(Reactor):
    each = map_each(Secretive, over=lambda: [None, ("key", outside.value)], item="given")


class ElementValue(Reactor):
    each = map_each(Fetches, over=[1], item="item", fan_out=True)
    gate = interrupt()


class Blocked(Reactor):
    @step(pivot=True)
    def charge(self): ...

    @step
    def report(self):
        raise Failure("no", retry=False, data=outside.value)


class Payload(Reactor):
    first = interrupt()
    second = interrupt(after="first")


def exists(run):
    return Execution.objects.filter(id=run.id).exists()


def delete(*runs):
    return retention.delete(Execution.objects.filter(id__in=[run.id for run in runs]))


def prune_but(run):
    Execution.objects.filter(id=run.id).update(finished_at=timezone.now() + timedelta(days=1))
    return retention.prune(0)


def as_an_older_release_wrote_them():
    Reference.objects.all().delete()
    Subject.objects.all().delete()
    Execution.objects.update(unindexed=True)


def kept_until_undone(source, run):
    assert (retention.prune(0), delete(source), retention.prunable(0)) == (0, 0, 0)
    assert retention.is_needed(source.id)
    as_an_older_release_wrote_them()
    assert (retention.prune(0), delete(source)) == (0, 0)
    upkeep.index_older_runs()
    assert (retention.prune(0), retention.is_needed(source.id)) == (0, True)
    run.undo()
    retention.prune(0)
    return not Execution.objects.exists() and not Reference.objects.exists()


@pytest.mark.parametrize(
    "part",
    [
        lambda run: run,
        lambda run: run.value,
        lambda run: run.value.outcomes,
        lambda run: {"deep": [(Box(run.value.failures),)]},
        lambda run: Failure("outer", data=Failure("inner", data=run.value)),
    ],
    ids=["run", "results", "outcomes", "deep failures", "failure in a failure"],
)
@pytest.mark.parametrize("begin", ["run", "start"])
def test_every_kind_of_reference_keeps_its_run(part, begin):
    source = Source().run()
    assert kept_until_undone(source, getattr(Waits(given=part(source)), begin)())


@pytest.mark.parametrize(
    "reactor",
    [Result, Argument, ArgumentInFlight, ChildInput, Item, SealedItem, ElementValue, Blocked],
)
def test_a_reference_counts_wherever_it_is_stored(reactor):
    source = Source().run()
    outside.value = source.value
    run = reactor().run()
    drain()
    assert run.refresh().status in ("paused", "blocked")
    assert kept_until_undone(source, run)


def test_a_payload_counts_before_its_run_has_seen_it():
    source = Source().run()
    assert kept_until_undone(source, Payload().run().resume("first", source, background=True))


def test_the_run_can_read_what_was_kept():
    run = Waits(given=Source().run().value).run()
    retention.prune(0)
    assert run.resume("gate").value == [1, 2]


def test_references_are_followed_through_finished_runs_and_their_units():
    class Dispatches(Reactor):
        @async_step
        def unit(self):
            return outside.value

    source = Source().run()
    outside.value = Repeats(given=source.value).run()
    parent = Dispatches().run()
    drain()
    assert kept_until_undone(source, Waits(given=Repeats(given=parent).run()).run())


def test_a_run_with_a_failed_hook_keeps_what_it_refers_to():
    source = Source().run()
    assert Undoable(given=source).run().undo().rollback_failures
    assert retention.prune(0) == 0


def test_a_completed_run_keeps_what_its_hook_may_read_for_as_long_as_it_stays():
    source = Source().run()
    run = Undoable(given=source.value).run()
    assert (delete(source), prune_but(run)) == (0, 0)
    run.undo()
    assert (outside.value, prune_but(run), exists(source)) == ([1, 2], 1, False)


def test_a_chain_of_finished_runs_with_no_hooks_is_not_kept_by_its_newest():
    assert prune_but(Repeats(given=Repeats(given=Source().run()).run()).run()) == 2


def test_a_cycle_goes_as_a_whole_even_across_batches(monkeypatch):
    class Member(Undoable):
        other = interrupt()

    monkeypatch.setattr(retention, "BATCH_SIZE", 1)
    first = Member().run()
    second = Member(given=first).run().resume("other")
    first.resume("other", second)
    assert (retention.prunable(0), retention.prune(0, batches=1)) == (2, 2)


def test_a_unit_that_refers_to_its_parent_does_not_keep_it_for_ever():
    class Dispatches(Source):
        unit = async_reactor(Undoable, args={"given": ref("each")})

    Dispatches().run()
    drain()
    assert retention.prune(0) == 2


def test_runs_that_are_kept_do_not_hold_up_the_rest(monkeypatch):
    monkeypatch.setattr(retention, "BATCH_SIZE", 2)
    Waits(given=Repeats(given=[Repeats().run() for _ in range(5)]).run()).run()
    free = Repeats().run()
    assert (retention.prune(0, batches=1), exists(free)) == (1, False)


def test_a_reference_that_an_older_release_left_behind_keeps_nothing():
    source = Source().run()
    Reference.objects.create(id=source.id, execution_id=Execution().id, target=source.id)
    assert (retention.prune(0), Reference.objects.count()) == (1, 0)


@pytest.mark.parametrize("dry_run", [True, False])
def test_the_command_prunes_an_older_releases_runs_with_no_worker(dry_run):
    source, free = Source().run(), Source().run()
    Waits(given=source.value).run()
    as_an_older_release_wrote_them()
    assert (upkeep.prune(0, dry_run=dry_run), exists(source), exists(free)) == (1, True, dry_run)


def test_the_admin_deletes_nothing_until_older_runs_are_indexed(admin_client):
    run = Source().run()
    as_an_older_release_wrote_them()
    refusal = text_of(admin_client.post(url("delete", run.id), yes(run), follow=True))
    assert ("manage.py reactor index" in refusal, exists(run)) == (True, True)
    upkeep.index_older_runs()
    admin_client.post(url("delete", run.id), yes(run))
    assert not exists(run)


def test_a_caller_is_told_of_a_reference_to_what_has_gone():
    results, paused = Source().run().value, Payload().run()
    retention.prune(0)
    reactor = Waits(given=results)
    for call in (reactor.run, reactor.start, lambda: paused.resume("first", results)):
        with pytest.raises(InputError, match="has been deleted"):
            call()
    assert (Execution.objects.count(), paused.refresh().interrupts) == (1, ["first"])


def test_text_that_quotes_a_reference_is_taken():
    text = f'{{"$":"handle","kind":"run","v":"{Execution().id}"}}'
    assert Repeats(given=text).run().value == text


def test_a_runs_own_maps_and_units_cost_no_statement():
    class Own(Reactor):
        child = compose(Source)
        unit = async_reactor(Repeats)
        gate = interrupt()

        @step
        def both(self, child):
            return [child, self.context.results["unit"]]

    with captured_queries() as queries:
        assert Own().run().resume("gate").succeeded
    looked_up = 'SELECT "id", "execution_id" FROM django_reactor_map'
    for statement in (query["sql"].replace("`", '"') for query in queries):
        assert "reactor_reference" not in statement
        assert not statement.startswith(looked_up)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="its writers take turns")
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("direct", [True, False])
def test_a_start_that_has_yet_to_commit_keeps_what_it_refers_to(direct):
    def prune():
        try:
            return retention.prune(0)
        finally:
            connection.close()

    source = Source().run()
    given = source.value if direct else Repeats(given=source.value).run()
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        Waits(given=given).start()
        assert pool.submit(prune).result() == 0
    assert list(Run.get(source.id).value) == [1, 2]


def test_a_reference_that_comes_as_a_prune_looks_is_seen(monkeypatch):
    source = Source().run()

    def start_first(real=retention.write_transaction):
        Waits(given=source.value).start()
        return real()

    monkeypatch.setattr(retention, "write_transaction", start_first)
    assert retention.prune(0) == 0
