"""The migration from 0.1.0 can be cut off, reversed and kept waiting, and stops no writer."""

import ast
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from io import StringIO
from itertools import pairwise
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import IntegrityError, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader

from django_reactor.migrations import _online
from django_reactor.models import Execution

pytestmark = pytest.mark.django_db(transaction=True)

APP, RELEASED, LATEST = "django_reactor", "0001_initial", "0002_second_release"
TABLE = Execution._meta.db_table
on_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="its writers take turns")


class CutOff(Exception):
    pass


@cache
def loaded():
    """The migration, and the states between its operations, which are slow to work out."""
    loader = MigrationLoader(None)
    migration = loader.get_migration(APP, LATEST)
    states = [loader.project_state((APP, RELEASED))]
    for operation in migration.operations:
        states.append(states[-1].clone())
        operation.state_forwards(APP, states[-1])
    return migration, list(zip(migration.operations, pairwise(states), strict=True))


def migrate(target):
    migration, steps = loaded()
    with connection.schema_editor(atomic=migration.atomic) as editor:
        if target == LATEST:
            for operation, (before, after) in steps:
                operation.database_forwards(APP, editor, before, after)
        else:
            for operation, (before, after) in reversed(steps):
                operation.database_backwards(APP, editor, after, before)


def schema():
    """Each of our tables' columns and indexes."""
    look = connection.introspection
    with connection.cursor() as cursor:
        return {
            table: (
                {
                    (x.name, x.type_code, x.null_ok)
                    for x in look.get_table_description(cursor, table)
                },
                {
                    name: index["columns"]
                    for name, index in look.get_constraints(cursor, table).items()
                    if index["index"]
                },
            )
            for table in look.table_names(cursor)
            if table.startswith("django_reactor_")
        }


@pytest.fixture
def latest(transactional_db):
    """The schema that it leads to. The test starts from the release's, with two runs."""
    for reactor in ("shop.Checkout", "shop.Refund"):
        Execution.objects.create(reactor=reactor, status="completed", queue="default")
    before = schema()
    migrate(RELEASED)
    yield before
    migrate(LATEST)


def cut_off_after_each_change(target):
    """Migrate again and again, and say how many times."""
    changes = set()

    def cut_off(execute, sql, *rest):
        result = execute(sql, *rest)
        if sql.startswith(("CREATE", "ALTER", "DROP", "DO")) and sql not in changes:
            changes.add(sql)
            raise CutOff
        return result

    with connection.execute_wrapper(cut_off):
        while True:
            with suppress(CutOff):
                migrate(target)
                return len(changes)


def on_its_own_connection(work, *arguments):
    with closing(connections["default"]):
        return work(*arguments)


def test_it_can_be_cut_off_anywhere_in_either_direction(latest):
    released = schema()
    assert cut_off_after_each_change(LATEST) > 10
    assert schema() == latest != released
    assert Execution.objects.filter(unindexed=True, status="completed").count() == 2
    assert cut_off_after_each_change(RELEASED) > 5
    assert schema() == released


@pytest.mark.matrix_skip
@pytest.mark.skipif(
    not hasattr(connection.features, "can_alter_table_drop_column"),
    reason="this Django supports no such SQLite",
)
def test_it_is_reversed_where_sqlite_cannot_drop_a_column(latest, monkeypatch):
    released = schema()
    migrate(LATEST)
    monkeypatch.setattr(connection.features, "can_alter_table_drop_column", False)
    migrate(RELEASED)
    assert schema() == released


@on_a_server
def test_a_long_transaction_holds_up_the_migration_and_no_writer(latest, monkeypatch, eventually):
    waiting = {
        "postgresql": f"SELECT 1 FROM pg_locks WHERE relation = '{TABLE}'::regclass "
        "AND NOT granted",
        "mysql": "SELECT 1 FROM information_schema.processlist "
        "WHERE db = DATABASE() AND state = 'Waiting for table metadata lock'",
    }

    def ask(sql):
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.rowcount

    monkeypatch.setattr(_online, "PAUSE", 0.1)
    with ThreadPoolExecutor(2) as pool:
        with transaction.atomic():
            ask(f"SELECT id FROM {TABLE}")
            migrating = pool.submit(on_its_own_connection, migrate, LATEST)
            eventually(lambda: ask(waiting[connection.vendor]))
            write = pool.submit(on_its_own_connection, ask, f"UPDATE {TABLE} SET version = 7")
            assert (write.result(30), migrating.done()) == (2, False)
        migrating.result(60)
    assert schema() == latest


@pytest.mark.postgresql
def test_an_index_whose_build_was_cut_off_is_built_again(latest):
    with connection.cursor() as cursor:
        # It fails half way, and so leaves what an interrupted build does.
        with pytest.raises(IntegrityError):
            cursor.execute(
                f"CREATE UNIQUE INDEX CONCURRENTLY reactor_execution_standing ON {TABLE} (status)"
            )
        migrate(LATEST)
        cursor.execute("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid")
        assert (cursor.fetchall(), schema()) == ([], latest)


@pytest.mark.postgresql
def test_a_tool_may_wrap_it_in_a_transaction(latest):
    with transaction.atomic():
        migrate(LATEST)
    assert schema() == latest


def test_its_sql_can_be_printed_once_it_has_run():
    call_command("sqlmigrate", APP, LATEST, stdout=(output := StringIO()))
    assert (output.getvalue().count("ADD COLUMN"), output.getvalue().count("CREATE TABLE")) == (
        7,
        5,
    )


@pytest.mark.matrix_skip
def test_it_imports_nothing_of_the_package():
    for file in Path(_online.__file__).parent.glob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text()))
        imports = {ast.unparse(x) for x in nodes if isinstance(x, ast.Import | ast.ImportFrom)}
        ours = {line for line in imports if "django_reactor" in line}
        assert file.stem == RELEASED or ours <= {"from django_reactor.migrations import _online"}
