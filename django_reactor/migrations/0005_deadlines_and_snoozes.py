from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_reactor", "0004_stored_references"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="deadline_at",
            field=models.FloatField(blank=True, null=True),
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
    ]
