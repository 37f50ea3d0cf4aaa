from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_reactor", "0005_deadlines_and_snoozes"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="priority",
            field=models.SmallIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="fair_key",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="execution",
            name="track",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
    ]
