"""What is remembered of each schedule. The schedules themselves are in the code."""

from typing import ClassVar, Self

from django.db import models
from django.utils.translation import gettext_lazy as _

from django_reactor.models.base import JournalManager
from django_reactor.text import AnyText


class Schedule(models.Model):
    """It outlasts its runs, so that pruning them repeats no tick."""

    id = models.UUIDField(primary_key=True)
    reactor = models.CharField(max_length=200, db_index=True)
    key = AnyText()
    #: The keys of its reactor's schedules, in the code that last had it.
    lineup = models.JSONField()
    #: Since when workers have had it. Null once one has started whose code does not.
    since = models.FloatField(null=True, blank=True)
    #: The latest ticks that were started or skipped.
    ticks = models.JSONField(default=list)
    #: No tick up to this may start.
    closed_until = models.FloatField(default=0)
    paused = models.BooleanField(default=False)
    last_run = models.UUIDField(null=True, blank=True)
    last_started_at = models.FloatField(null=True, blank=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        verbose_name = _("schedule")
        verbose_name_plural = _("schedules")
        default_permissions = ("view",)
        permissions = (
            ("pause_schedule", "Can pause and unpause schedule"),
            ("start_schedule", "Can start schedule now"),
        )

    def __str__(self) -> str:
        return f"{self.reactor}: {self.key}"
