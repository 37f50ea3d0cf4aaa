"""Rows through which tests see what steps did, in this process or another."""

import os
import uuid

from django.db import models
from django.utils import timezone


def current_pid():
    return os.getpid()


class EffectManager(models.Manager):
    def record(self, name, run=""):
        """Append to the log. Like any write, it is lost if its transaction rolls back."""
        return self.create(name=name, run=str(run))

    def names(self, run=None):
        """The names logged, oldest first: all of them, or those of one run."""
        effects = self.all() if run is None else self.filter(run=str(run))
        return list(effects.values_list("name", flat=True))


class Effect(models.Model):
    """An append-only log. `run` is any text that groups entries, such as a run's id."""

    name = models.CharField(max_length=255)
    run = models.CharField(max_length=255, blank=True, db_index=True)
    pid = models.IntegerField(default=current_pid)
    time = models.DateTimeField(default=timezone.now)

    objects = EffectManager()

    class Meta:
        ordering = ["id"]

    def __str__(self):
        return self.name


class Account(models.Model):
    name = models.CharField(max_length=100)
    balance = models.IntegerField(default=0)

    def __str__(self):
        return self.name


class VisibleManager(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(hidden=False)


class Widget(models.Model):
    """The default manager leaves out hidden rows.

    An `account_id` that matches no row fails only at commit (on MariaDB, at once).
    """

    name = models.CharField(max_length=100)
    hidden = models.BooleanField(default=False)
    account = models.ForeignKey(Account, models.CASCADE, null=True, blank=True)

    objects = VisibleManager()

    def __str__(self):
        return self.name


class Ticket(models.Model):
    """A model whose primary key is a UUID."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=100, blank=True)

    def __str__(self):
        return self.name
