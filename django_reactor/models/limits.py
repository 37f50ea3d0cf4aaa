"""The lines at locks, semaphores, periods and ordered locks."""

from typing import ClassVar, Self

from django.db import models
from django.db.models import CASCADE, DO_NOTHING

from django_reactor.models.base import LINK, UNNAMED_LINK, JournalManager
from django_reactor.models.runs import Execution
from django_reactor.text import AnyText


class HoldKey(models.Model):
    """The row that is locked while the holds of one key change."""

    digest = models.UUIDField(primary_key=True)
    touched = models.BooleanField(default=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.digest)


class Hold(models.Model):
    """A run's place at a lock, a semaphore, a period or an ordered lock. Ids give the order."""

    class State(models.TextChoices):
        WAITING = "waiting"
        HELD = "held"
        #: A period's mark.
        SPENT = "spent"
        #: Its turn will not come: the period is spent, or a strict line has failed.
        REFUSED = "refused"

    id = models.BigAutoField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="holds", **LINK)
    element = models.ForeignKey("ElementOutcome", DO_NOTHING, null=True, **UNNAMED_LINK)
    path = AnyText(blank=True)
    kind = models.CharField(max_length=16)
    key = AnyText()
    digest = models.UUIDField()
    state = models.CharField(max_length=8, choices=State, default=State.WAITING.value)
    capacity = models.IntegerField(default=1)
    strict = models.BooleanField(default=False)
    #: A time by which its period is over.
    keep_until = models.FloatField(null=True, blank=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()
        indexes = (
            models.Index(fields=("digest", "state", "id"), name="reactor_hold_line"),
            models.Index(fields=("execution", "element"), name="reactor_hold_holder"),
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.key!r}"
