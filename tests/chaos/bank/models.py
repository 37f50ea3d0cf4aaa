from django.db import models


class Order(models.Model):
    """A saga that a caller is to start, and then perhaps approve or cancel."""

    number = models.IntegerField(primary_key=True)
    caller = models.IntegerField()
    #: The kind of saga, if a fault chose it.
    poison = models.TextField(default="")
    run_id = models.UUIDField(null=True)
    #: The status that its run must have before the caller goes on: "" for any, null once closed.
    awaits = models.TextField(default="", null=True, db_index=True)  # noqa: DJ001


class Abort(models.Model):
    """Written by a trigger, whenever a run or one of its units becomes `aborted`."""

    run_id = models.UUIDField()
    in_caller = models.BooleanField()

    @property
    def place(self):
        return "caller" if self.in_caller else "worker"


class Account(models.Model):
    id = models.IntegerField(primary_key=True)
    balance = models.BigIntegerField(default=0)


class Posting(models.Model):
    """Written by atomic steps. Nothing is unique, so a step that ran twice shows twice."""

    number = models.IntegerField(db_index=True)
    leg = models.TextField()
    reversal = models.BooleanField()
    account = models.IntegerField(null=True)
    amount = models.IntegerField()


class GatewayEntry(models.Model):
    """A payment gateway's books: one charge or refund for each idempotency key."""

    key = models.TextField(primary_key=True)
    number = models.IntegerField()
    leg = models.TextField()
    reversal = models.BooleanField()
    #: A voided key stays, so that a charge which arrives late does nothing.
    voided = models.BooleanField(default=False)
