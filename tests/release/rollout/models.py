from django.db import models


class Order(models.Model):
    """Its id is the number from which its terms follow."""

    run_id = models.UUIDField(null=True)
    #: When a caller is to approve or cancel it.
    follow_up_at = models.FloatField(null=True, db_index=True)


class Account(models.Model):
    id = models.IntegerField(primary_key=True)
    balance = models.BigIntegerField(default=0)


class Posting(models.Model):
    """Nothing is unique, so a body that ran twice shows twice."""

    number = models.IntegerField()
    leg = models.TextField()
    reversal = models.BooleanField()
    release = models.TextField()
