from datetime import date

import pytest
from django.apps import apps

from django_reactor import Period, Reactor, async_step, interrupt, map_each, step
from django_reactor.models import Execution, Hold
from django_reactor.storage.runs import retention
from tests.engine.limits.places import drained, limited, logged

pytestmark = pytest.mark.django_db


def rows():
    """In the tables that belong to runs."""
    everything = apps.get_app_config("django_reactor").get_models()
    models = [model for model in everything if model.__name__ not in ("Schedule", "Worker")]
    return {model.__name__: count for model in models if (count := model.objects.count())}


def test_finished_runs_go_with_all_their_rows():
    class Asks(Reactor):
        approval = interrupt()

    work = limited("fanned-out", Period("k", at=date(2001, 1, 1)))
    runs = [drained(work(tag="bad").start()), drained(work().start())]
    runs += [Asks().run().halt(), Asks().run().undo()]
    assert [run.status for run in runs] == ["failed", "completed", "halted", "undone"]
    assert retention.prune(3600) == 0
    assert retention.prune(0) == 3, "The mark of a past period is kept for a period's length."
    Hold.objects.update(keep_until=0)
    assert (retention.prune(0), rows()) == (1, {})


def test_nothing_unfinished_aborted_or_with_a_failed_hook_is_pruned():
    class Asks(Reactor):
        approval = interrupt()

    class Blocks(Reactor):
        @step(pivot=True)
        def charge(self): ...

        @step
        def report(self):
            raise ValueError

    def interrupted():
        raise KeyboardInterrupt

    Asks().run(), Blocks().run(), limited("step", hook=lambda: 1 / 0)(tag="bad").run()
    with pytest.raises(KeyboardInterrupt):
        limited("step", body=interrupted)().run()
    limited("step")().run().undo(background=True), Asks().start()
    before = rows()
    assert (retention.prune(0), rows(), before["Execution"]) == (0, before, 6)


@pytest.mark.parametrize("place", ["step", "root", "fanned-out"])
def test_a_live_periods_mark_keeps_its_run_until_the_period_is_over(place):
    reactor = limited(place, Period("k", at=date(2999, 1, 1)))
    first = drained(reactor().start())
    drained(reactor(tag="repeat").start())
    assert retention.prune(0) == 1
    drained(reactor(tag="repeat").start())
    assert (logged(), Hold.objects.get().execution_id) == (["work a"], first.id)


def test_a_unit_is_kept_while_its_parent_may_read_it():
    class Reads(Reactor):
        @async_step
        def unit(self):
            return 7

        approval = interrupt()

        @step
        def read(self, unit):
            return unit.value

    run = drained(Reads().start())
    assert retention.prune(0) == 0
    assert run.resume("approval", None).value == 7
    assert (retention.prune(0), rows()) == (2, {})


def test_a_parent_is_kept_while_a_unit_may_read_its_map():
    class Dispatches(Reactor):
        each = map_each(limited("step"), over=["a", "b"], item="tag")

        @async_step
        def unit(self, each):
            return list(each)

    run = Dispatches().run()
    retention.prune(0)
    unit = Execution.objects.get(kind="unit")
    assert drained(run.get(unit.id)).value == ["a", "b"]


def test_it_deletes_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(retention, "BATCH_SIZE", 2)
    reactor = limited("step")
    for _ in range(5):
        reactor().run()
    assert [retention.prune(0, batches=1), retention.prune(0)] == [2, 3]


@pytest.mark.matrix_skip
def test_a_worker_applies_retention(worker, eventually):
    limited("step")().run()
    worker(reactor={"RETENTION": 0})
    eventually(lambda: rows() == {})
