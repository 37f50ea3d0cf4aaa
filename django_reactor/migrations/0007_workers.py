from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_reactor", "0006_priorities"),
    ]

    operations = [
        migrations.CreateModel(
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
    ]
