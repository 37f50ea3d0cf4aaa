import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_reactor", "0009_tracks"),
    ]

    operations = [
        migrations.CreateModel(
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
        migrations.CreateModel(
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
        migrations.AddField(
            model_name="execution",
            name="kept_until",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="unindexed",
            field=models.BooleanField(db_default=True, default=False),
        ),
    ]
