"""On PostgreSQL this blocks no writes, and can be run again if it is cut off."""

from typing import Any

from django.db import migrations, models, router

TABLE = "django_reactor_execution"
INDEX = models.Index(fields=["queue", "track", "due_at"], name="reactor_execution_track")


class AddTrackIndex(migrations.AddIndex):
    """On PostgreSQL it has only the rows that wait, and a collation that `tracks.py` names."""

    def database_forwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        connection = schema_editor.connection
        if connection.vendor != "postgresql":
            super().database_forwards(app_label, schema_editor, *states)
        elif router.allow_migrate(connection.alias, app_label, model_name=self.model_name):
            # A tool that wraps migrations in a transaction has ruled that out.
            how = "" if connection.in_atomic_block else "CONCURRENTLY"
            with connection.cursor() as cursor:
                if self.index.name in connection.introspection.get_constraints(cursor, TABLE):
                    schema_editor.execute(f"DROP INDEX {how} {self.index.name}")
            schema_editor.execute(
                f"CREATE INDEX {how} {self.index.name} ON {TABLE} "
                '(queue COLLATE "C", track, due_at) WHERE due_at IS NOT NULL'
            )


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_reactor", "0008_schedules"),
    ]

    operations = [
        AddTrackIndex(model_name="execution", index=INDEX),
    ]
