from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_reactor", "0007_workers"),
    ]

    operations = [
        migrations.CreateModel(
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
    ]
