"""Maps and their elements. A repeat keeps its rounds here too."""

from typing import ClassVar, Self

from django.db import models
from django.db.models import CASCADE, DO_NOTHING

from django_reactor.models.base import INDEXED_LINK, LINK, UNNAMED_LINK, JournalManager
from django_reactor.models.runs import Execution
from django_reactor.statuses import ElementStatus
from django_reactor.text import AnyText


class Map(models.Model):
    """One `map_each` of one run, from the moment that its source was fixed."""

    id = models.UUIDField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="maps", **INDEXED_LINK)
    parent_element = models.ForeignKey("ElementOutcome", DO_NOTHING, null=True, **UNNAMED_LINK)
    path = AnyText()
    size = models.IntegerField()
    fan_out = models.BooleanField(default=False)
    fail_fast = models.BooleanField(default=True)
    #: Where the elements that nobody has taken begin, or in a rollback where they end.
    cursor = models.IntegerField(default=0)
    #: The round of rollback that lanes are working on. Null while they go forward.
    round = models.IntegerField(null=True, blank=True)
    #: What stopped a fan-out: its first failure, or a halt.
    failure = models.TextField(blank=True, default="")
    halted = models.BooleanField(default=False)
    halt_reason = AnyText(blank=True, default="")

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.path

    @property
    def stopped(self) -> bool:
        """Whether no element may go forward any more."""
        return bool(self.failure) or self.halted or self.round is not None


class ElementOutcome(models.Model):
    """One element of a map."""

    id = models.BigAutoField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="elements", **INDEXED_LINK)
    map = models.ForeignKey(Map, DO_NOTHING, related_name="elements", **LINK)
    index = models.IntegerField()
    item = models.TextField()
    status = models.CharField(
        max_length=16, choices=ElementStatus, default=ElementStatus.PENDING.value
    )
    value = models.TextField(blank=True, default="")
    failure = models.TextField(blank=True, default="")
    #: The first round of rollback that must visit it. Null once nothing of it is outstanding.
    owed_from = models.IntegerField(null=True, blank=True, default=0)
    #: The lane that has taken it.
    lane = models.UUIDField(null=True, blank=True)
    #: Why its lane put it aside: waiting, paused or blocked.
    parked = models.CharField(max_length=16, blank=True, default="")
    #: When a lane should take it again.
    due_at = models.FloatField(null=True, blank=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(fields=("map", "index"), name="reactor_element_place"),
        )
        indexes = (models.Index(fields=("map", "due_at"), name="reactor_element_due"),)

    def __str__(self) -> str:
        return f"element {self.index}"
