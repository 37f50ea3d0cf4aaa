"""What pruning reads, as the database itself counts it."""

from contextlib import contextmanager
from datetime import date
from uuid import uuid4

import pytest
from django.apps import apps
from django.db import connection, models
from django.db.models.signals import post_delete, post_init

from django_reactor import Period, Reactor, map_each, step
from django_reactor.models import Execution, Hold, StepRecord
from django_reactor.models.base import new_id
from django_reactor.storage.runs import retention
from tests.engine.limits.places import drained, limited
from tests.storage.test_retention import rows

pytestmark = pytest.mark.django_db

_READ = {
    "postgresql": "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
    "WHERE relname LIKE '%%reactor_%%'",
    "mysql": "SELECT sum(variable_value) FROM information_schema.session_status "
    "WHERE variable_name IN ('handler_read_next', 'handler_read_key')",
}


def effort(work):
    """Rows, or on SQLite instructions."""

    def read():
        with connection.cursor() as cursor:
            cursor.execute(_READ[connection.vendor], [])
            return float(cursor.fetchone()[0])

    if connection.vendor != "sqlite":
        before = read()
        work()
        return read() - before
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 10)
    work()
    connection.connection.set_progress_handler(None, 0)
    return len(steps)


def monthly(place="root"):
    return limited(place, Period("k", at=date(2999, 1, 1)))


def copy_with_its_mark(run, count):
    row, mark = Execution.objects.values().get(id=run.id), Hold.objects.values().earliest("id")
    runs = Execution.objects.bulk_create(Execution(**row | {"id": new_id()}) for _ in range(count))
    Hold.objects.bulk_create(
        Hold(**mark | {"id": None, "execution_id": x.id, "digest": uuid4()}) for x in runs
    )


def test_an_idle_prune_reads_the_same_however_many_runs_a_period_keeps():
    run = monthly()().run()
    if connection.vendor == "postgresql":
        # Tables this small are quickest to scan, and nothing analyses them within a test.
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
    copy_with_its_mark(run, 200)
    few = effort(lambda: retention.prune(0))
    copy_with_its_mark(run, 1800)
    assert 0 < effort(lambda: retention.prune(0)) <= 1.2 * few
    assert Execution.objects.count() == 2001


def test_a_run_that_the_first_release_ended_is_read_once():
    run = monthly("step")().run()
    until = Execution.objects.get().kept_until
    Execution.objects.update(kept_until=0)
    assert (retention.prune(0), run.refresh().succeeded) == (0, True)
    assert Execution.objects.get().kept_until == until == Hold.objects.get().keep_until


def test_runs_go_when_their_periods_are_over(monkeypatch):
    monkeypatch.setattr(retention, "BATCH_SIZE", 2)
    kept = monthly()().run()
    copy_with_its_mark(kept, 5)
    Execution.objects.exclude(id=kept.id).update(kept_until=1)
    Hold.objects.exclude(execution_id=kept.id).update(keep_until=1)
    assert (retention.prunable(0), retention.prune(0)) == (5, 5)
    assert Execution.objects.get().id == kept.id


@pytest.mark.parametrize("only", [None, "inner"])
def test_an_undo_that_frees_a_period_lets_its_run_go(only):
    monthly("composed")().run().undo(only=only)
    assert Execution.objects.get().kept_until == 0
    assert retention.prune(0) == 1


@contextmanager
def receiving(signal, receiver):
    signal.connect(receiver)
    try:
        yield
    finally:
        signal.disconnect(receiver)


@pytest.mark.parametrize("size", [1000, 10_000])
def test_no_value_is_read_for_a_receiver_of_every_delete(size):
    class Echo(Reactor):
        text: str

        echo = step(lambda self, text: text)

    class Large(Reactor):
        text: str

        echo = step(lambda self, text: text)
        each = map_each(Echo, over=lambda text: [text], item="text", fan_out=True)

    def note(instance, **details):
        loaded.extend(x for x in vars(instance).values() if isinstance(x, str))

    def tell(instance, **details):
        deleted.append(instance.pk)

    run, loaded, deleted = drained(Large(text="x" * size).start()), [], []
    with receiving(post_delete, tell), receiving(post_init, note):
        assert retention.prune(0) == 1
    assert (loaded, deleted, rows()) == ([], [run.id], {})


@pytest.fixture
def note_model(transactional_db):
    """A project's own model, with a key to a record."""

    class Note(models.Model):
        record = models.ForeignKey(StepRecord, models.CASCADE, related_name="+")

        class Meta:
            app_label = "testapp"

        def __str__(self):
            return str(self.record_id)

    with connection.schema_editor() as editor:
        editor.create_model(Note)
    yield Note
    with connection.schema_editor() as editor:
        editor.delete_model(Note)
    del apps.all_models["testapp"]["note"]
    apps.clear_cache()


@pytest.mark.django_db(transaction=True)
def test_a_projects_key_to_a_record_is_followed(note_model):
    limited("root")().run()
    note_model.objects.create(record=StepRecord.objects.get())
    assert (retention.prune(0), note_model.objects.count(), rows()) == (1, 0, {})
