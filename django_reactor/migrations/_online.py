"""Operations for a database that is serving runs. Each does only what is still to be done.

So a migration of them needs no transaction, and can be run again if it is cut off. Released
migrations rest on this file: it imports nothing of the package, and its SQL must not change.
"""

import logging
import time
from collections.abc import Callable
from copy import copy
from typing import Any

from django.db import OperationalError, migrations, models, transaction
from django.db.migrations.state import ProjectState

logger = logging.getLogger("django_reactor")

#: Writers queue behind a statement that waits for a table's lock, so it soon gives up. On
#: PostgreSQL that is before `deadlock_timeout` would pick a victim. MySQL counts whole seconds.
POSTGRESQL_PATIENCE = "500ms"
MYSQL_PATIENCE = 1
#: Seconds in which the writers catch up.
PAUSE = 2.0
#: A lock's timeout, and a deadlock.
_BUSY = ("55P03", "40P01", 1205, 1213)


class CreateModel(migrations.CreateModel):
    """For a model with no foreign key constraint, so that no other table is locked."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        model = to_state.apps.get_model(app_label, self.name)
        if not self.allow_migrate_model(schema_editor.connection.alias, model):
            return
        editor = copy(schema_editor)
        editor.sql_create_table = editor.sql_create_table.replace("TABLE", "TABLE IF NOT EXISTS")
        editor.deferred_sql = []
        editor.create_model(model)
        present = {} if editor.collect_sql else _indexes(editor, model._meta.db_table)
        for index in editor.deferred_sql:
            if str(index.parts["name"]).strip('"`') not in present:
                editor.execute(index, None)

    def database_backwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        model = from_state.apps.get_model(app_label, self.name)
        if self.allow_migrate_model(schema_editor.connection.alias, model):
            table = schema_editor.quote_name(model._meta.db_table)
            schema_editor.execute(f"DROP TABLE IF EXISTS {table}")


class AddFields(migrations.SeparateDatabaseAndState):
    """With one brief lock and no copy of the table. Each is nullable, or has a `db_default`."""

    def __init__(self, model_name: str, fields: dict[str, "models.Field[Any, Any]"]) -> None:
        self.model_name, self.fields = model_name, fields
        each = [migrations.AddField(model_name, name, field) for name, field in fields.items()]
        super().__init__(database_operations=each, state_operations=each)

    def describe(self) -> str:
        return f"Add fields {', '.join(self.fields)} to {self.model_name}"

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._change(schema_editor, to_state.apps.get_model(app_label, self.model_name), add=True)

    def database_backwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        connection = schema_editor.connection
        if getattr(connection.features, "can_alter_table_drop_column", True):
            model = from_state.apps.get_model(app_label, self.model_name)
            self._change(schema_editor, model, add=False)
        else:  # Before 3.35, SQLite must copy the table.
            with transaction.atomic(connection.alias):
                super().database_backwards(app_label, schema_editor, from_state, to_state)

    def _change(self, editor: Any, model: Any, *, add: bool) -> None:
        table = model._meta.db_table

        def change() -> None:
            present = _columns(editor, table) if not editor.collect_sql else None
            fields = [model._meta.get_field(name) for name in self.fields]
            owed = [x for x in fields if present is None or (x.column in present) != add]
            _alter(editor, table, [clause(field) for field in owed])

        def clause(field: Any) -> str:
            column = editor.quote_name(field.column)
            if not add:
                return f"DROP COLUMN {column}"
            definition, values = editor.column_sql(model, field)
            return f"ADD COLUMN {column} {definition % tuple(map(editor.quote_value, values))}"

        if self.allow_migrate_model(editor.connection.alias, model):
            _between_transactions(editor, table, change)


class ChangeIndexes(migrations.SeparateDatabaseAndState):
    """Builds while writers go on. `on_postgresql` has, by name, SQL to use in place of columns."""

    def __init__(
        self,
        model_name: str,
        add: list[models.Index],
        remove: list[str],
        on_postgresql: dict[str, str],
    ) -> None:
        self.model_name, self.on_postgresql = model_name, on_postgresql
        self.added, self.removed = [index.name for index in add], remove
        super().__init__(
            state_operations=[
                *(migrations.AddIndex(model_name, index) for index in add),
                *(migrations.RemoveIndex(model_name, name) for name in remove),
            ]
        )

    def describe(self) -> str:
        return f"Create indexes {', '.join(self.added)}, and remove {', '.join(self.removed)}"

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._change(app_label, schema_editor, to_state, self.added, self.removed)

    def database_backwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        self._change(app_label, schema_editor, to_state, self.removed, self.added)

    def _change(
        self, app_label: str, editor: Any, goal: ProjectState, add: list[str], remove: list[str]
    ) -> None:
        model = goal.apps.get_model(app_label, self.model_name)
        table, connection = model._meta.db_table, editor.connection
        definitions = {
            index.name: f"({', '.join(_quoted_columns(editor, model, index))})"
            for index in model._meta.indexes
        }
        if connection.vendor == "postgresql":
            definitions |= self.on_postgresql

        def change() -> None:
            valid = dict.fromkeys(remove, True) if editor.collect_sql else _indexes(editor, table)
            missing = {name: definitions[name] for name in add if not valid.get(name)}
            unwanted = [name for name in remove if name in valid]
            if connection.vendor == "mysql":  # One statement reads the table once.
                additions = [f"ADD INDEX {name} {columns}" for name, columns in missing.items()]
                _alter(editor, table, additions + [f"DROP INDEX {name}" for name in unwanted])
                return
            # A tool that wraps migrations in a transaction has ruled this out.
            is_online = connection.vendor == "postgresql" and not connection.in_atomic_block
            index = "INDEX CONCURRENTLY" if is_online else "INDEX"
            for name, definition in missing.items():
                if name in valid:  # Its build was cut off.
                    editor.execute(f"DROP {index} {name}")
                editor.execute(f"CREATE {index} {name} ON {table} {definition}")
            for name in unwanted:
                editor.execute(f"DROP {index} {name}")

        if self.allow_migrate_model(connection.alias, model):
            _between_transactions(editor, table, change)


def _between_transactions(editor: Any, table: str, change: Callable[[], None]) -> None:
    """Try for as long as the table is busy, as a plain migration would wait."""
    while True:
        try:
            return change()
        except OperationalError as error:
            cause = error.__cause__
            code = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
            if editor.connection.in_atomic_block or (code or error.args[0]) not in _BUSY:
                raise
        logger.warning("A long transaction is using %s. The migration will try again.", table)
        time.sleep(PAUSE)


def _alter(editor: Any, table: str, clauses: list[str]) -> None:
    connection, statement = editor.connection, f"ALTER TABLE {table} {', '.join(clauses)}"
    if not clauses:
        return
    if connection.vendor == "mysql":
        editor.execute("SET @reactor_lock_wait = @@lock_wait_timeout")
        editor.execute(f"SET SESSION lock_wait_timeout = {MYSQL_PATIENCE}")
        try:
            editor.execute(statement, None)
        finally:
            editor.execute("SET SESSION lock_wait_timeout = @reactor_lock_wait")
    elif connection.vendor == "postgresql" and not connection.in_atomic_block:
        # One statement, so the table is never locked while the server waits for this process.
        # The first lock stops no writer, and is awaited long enough for autovacuum to give way.
        editor.execute(
            f"DO $$ BEGIN LOCK TABLE {table} IN SHARE UPDATE EXCLUSIVE MODE; "
            f"SET LOCAL lock_timeout = '{POSTGRESQL_PATIENCE}'; {statement}; END $$",
            None,
        )
    else:
        for clause in clauses:
            editor.execute(f"ALTER TABLE {table} {clause}", None)


def _quoted_columns(editor: Any, model: Any, index: models.Index) -> list[str]:
    return [editor.quote_name(model._meta.get_field(name).column) for name in index.fields]


def _columns(editor: Any, table: str) -> set[str]:
    with editor.connection.cursor() as cursor:
        described = editor.connection.introspection.get_table_description(cursor, table)
    return {column.name for column in described}


def _indexes(editor: Any, table: str) -> dict[str, bool]:
    """By name, whether each is valid."""
    with editor.connection.cursor() as cursor:
        if editor.connection.vendor != "postgresql":
            return dict.fromkeys(
                editor.connection.introspection.get_constraints(cursor, table), True
            )
        cursor.execute(
            "SELECT relname, indisvalid FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid "
            "WHERE indrelid = %s::regclass",
            [table],
        )
        return dict(cursor.fetchall())
