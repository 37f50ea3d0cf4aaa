"""On PostgreSQL this blocks no writes, and can be run again if it is cut off."""

from typing import Any

from django.db import migrations, models, router

TABLE = "django_reactor_execution"
#: As PostgreSQL has them.
DEFINITIONS = {
    "reactor_execution_children": "(parent_id, kind, parent_element_id)",
    "reactor_execution_ended": (
        "(kept_until, finished_at, id) WHERE finished_at IS NOT NULL AND parent_id IS NULL"
    ),
    "reactor_execution_standing": "(reactor, status, id)",
    "reactor_execution_unindexed": "(id) WHERE unindexed",
}


def drop(schema_editor: Any, name: str) -> None:
    schema_editor.execute(f"DROP INDEX {how(schema_editor)} IF EXISTS {name}")


def how(schema_editor: Any) -> str:
    # A tool that wraps migrations in a transaction has ruled that out.
    return "" if schema_editor.connection.in_atomic_block else "CONCURRENTLY"


class AddIndex(migrations.AddIndex):
    def database_forwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        connection, name = schema_editor.connection, self.index.name
        if connection.vendor != "postgresql":
            super().database_forwards(app_label, schema_editor, *states)
        elif router.allow_migrate(connection.alias, app_label, model_name=self.model_name):
            drop(schema_editor, name)
            schema_editor.execute(
                f"CREATE INDEX {how(schema_editor)} {name} ON {TABLE} {DEFINITIONS[name]}"
            )


class RemoveIndex(migrations.RemoveIndex):
    def database_forwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        connection = schema_editor.connection
        if connection.vendor != "postgresql":
            super().database_forwards(app_label, schema_editor, *states)
        elif router.allow_migrate(connection.alias, app_label, model_name=self.model_name):
            drop(schema_editor, self.name)


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_reactor", "0010_finding"),
    ]

    operations = [
        AddIndex(
            model_name="execution",
            index=models.Index(
                fields=["reactor", "status", "id"], name="reactor_execution_standing"
            ),
        ),
        AddIndex(
            model_name="execution",
            index=models.Index(fields=["unindexed", "id"], name="reactor_execution_unindexed"),
        ),
        AddIndex(
            model_name="execution",
            index=models.Index(
                fields=["parent", "kind", "parent_element"], name="reactor_execution_children"
            ),
        ),
        AddIndex(
            model_name="execution",
            index=models.Index(
                fields=["kept_until", "parent", "finished_at", "id"], name="reactor_execution_ended"
            ),
        ),
        RemoveIndex(model_name="execution", name="reactor_execution_parent"),
        RemoveIndex(model_name="execution", name="reactor_execution_reactor"),
    ]
