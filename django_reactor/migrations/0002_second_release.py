"""From release 0.1.0 to 0.2.0, while the former goes on serving. It reads and changes no row."""

import django.db.models.deletion
from django.db import migrations, models

from django_reactor.migrations import _online


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("django_reactor", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="interrupt",
            name="state",
            field=models.CharField(
                choices=[
                    ("expected", "Expected"),
                    ("pending", "Pending"),
                    ("resumed", "Resumed"),
                    ("closed", "Closed"),
                ],
                default="pending",
                max_length=8,
            ),
        ),
        migrations.AlterField(
            model_name="steprecord",
            name="status",
            field=models.CharField(
                choices=[
                    ("running", "running"),
                    ("started", "started"),
                    ("waiting", "waiting"),
                    ("snoozed", "snoozed"),
                    ("completed", "completed"),
                    ("skipped", "skipped"),
                    ("failed", "failed"),
                    ("blocked", "blocked"),
                    ("halted", "halted"),
                    ("interrupted", "interrupted"),
                ],
                max_length=16,
            ),
        ),
        _online.CreateModel(
            name="Reference",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("target", models.UUIDField(db_index=True)),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="references",
                        to="django_reactor.execution",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        _online.CreateModel(
            name="Worker",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("queues", models.JSONField()),
                ("threads", models.IntegerField()),
                ("concurrency", models.IntegerField()),
                ("load", models.IntegerField()),
                ("started_at", models.FloatField()),
                ("alive_until", models.FloatField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        _online.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("reactor", models.CharField(db_index=True, max_length=200)),
                ("key", models.TextField()),
                ("lineup", models.JSONField()),
                ("since", models.FloatField(blank=True, null=True)),
                ("ticks", models.JSONField(default=list)),
                ("closed_until", models.FloatField(default=0)),
                ("paused", models.BooleanField(default=False)),
                ("last_run", models.UUIDField(blank=True, null=True)),
                ("last_started_at", models.FloatField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "schedule",
                "verbose_name_plural": "schedules",
                "permissions": (
                    ("pause_schedule", "Can pause and unpause schedule"),
                    ("start_schedule", "Can start schedule now"),
                ),
                "default_permissions": ("view",),
            },
        ),
        _online.CreateModel(
            name="Subject",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "execution_id",
                        "place",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subjects",
                        to="django_reactor.execution",
                    ),
                ),
                ("place", models.IntegerField()),
                ("digest", models.UUIDField()),
                ("model", models.TextField(blank=True)),
                ("text", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["digest", "execution"], name="reactor_subject_runs")
                ],
            },
        ),
        _online.CreateModel(
            name="ProgressReport",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reports",
                        to="django_reactor.execution",
                    ),
                ),
                ("done", models.FloatField(blank=True, null=True)),
                ("total", models.FloatField(blank=True, null=True)),
                ("note", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        _online.AddFields(
            model_name="execution",
            fields={
                "surroundings": models.TextField(blank=True, null=True),
                "deadline_at": models.FloatField(blank=True, null=True),
                "priority": models.SmallIntegerField(db_default=0, default=0),
                "fair_key": models.BigIntegerField(db_default=0, default=0),
                "track": models.BigIntegerField(db_default=0, default=0),
                "kept_until": models.FloatField(db_default=0, default=0),
                "unindexed": models.BooleanField(db_default=True, default=False),
            },
        ),
        _online.ChangeIndexes(
            model_name="execution",
            add=[
                models.Index(fields=["queue", "track", "due_at"], name="reactor_execution_track"),
                models.Index(fields=["reactor", "status", "id"], name="reactor_execution_standing"),
                models.Index(fields=["unindexed", "id"], name="reactor_execution_unindexed"),
                models.Index(
                    fields=["parent", "kind", "parent_element"], name="reactor_execution_children"
                ),
                models.Index(
                    fields=["kept_until", "parent", "finished_at", "id"],
                    name="reactor_execution_ended",
                ),
            ],
            remove=["reactor_execution_parent", "reactor_execution_reactor"],
            on_postgresql={
                # The queries of `storage/queueing/tracks.py` name this collation.
                "reactor_execution_track": (
                    '(queue COLLATE "C", track, due_at) WHERE due_at IS NOT NULL'
                ),
                "reactor_execution_unindexed": "(id) WHERE unindexed",
                "reactor_execution_ended": (
                    "(kept_until, finished_at, id) "
                    "WHERE finished_at IS NOT NULL AND parent_id IS NULL"
                ),
            },
        ),
    ]
