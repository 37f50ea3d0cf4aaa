"""The processes of `reactor_worker`, as they report themselves."""

from typing import ClassVar, Self

from django.db import models

from django_reactor.models.base import JournalManager
from django_reactor.text import AnyText


class Worker(models.Model):
    """Only people and probes read these. No run depends on one."""

    id = models.UUIDField(primary_key=True)
    host = AnyText()
    pid = models.IntegerField()
    queues = models.JSONField()
    threads = models.IntegerField()
    concurrency = models.IntegerField()
    #: The runs and jobs that it had in flight when it last reported.
    load = models.IntegerField()
    #: By its own machine's clock.
    started_at = models.FloatField()
    alive_until = models.FloatField()

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.host}, process {self.pid}"
