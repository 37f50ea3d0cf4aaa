"""What runs are about, and what their bodies have reported. No run depends on either."""

from typing import ClassVar, Self

from django.apps import apps
from django.db import models
from django.db.models import CASCADE
from django.utils.text import capfirst

from django_reactor.models.base import INDEXED_LINK, LINK, JournalManager
from django_reactor.models.runs import Execution
from django_reactor.text import AnyText


class Subject(models.Model):
    """A row or a text that a run is about."""

    pk = models.CompositePrimaryKey("execution_id", "place")
    execution = models.ForeignKey(Execution, CASCADE, related_name="subjects", **LINK)
    #: From 0. A run's key, which is here only to be found in any case, has -1.
    place = models.IntegerField()
    digest = models.UUIDField()
    #: The label of a row's model, with its primary key in `text`.
    model = AnyText(blank=True)
    text = AnyText(blank=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=("digest", "execution"), name="reactor_subject_runs"),)

    def __str__(self) -> str:
        # Not the row's own str(): that may query, and may show what a user is not allowed to view.
        if not self.model:
            return self.text
        try:
            return f"{capfirst(apps.get_model(self.model)._meta.verbose_name)} {self.text}"
        except LookupError:
            return f"{self.model} {self.text}"


class ProgressReport(models.Model):
    """The latest `context.report()` of one attempt."""

    id = models.UUIDField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="reports", **INDEXED_LINK)
    done = models.FloatField(null=True, blank=True)
    total = models.FloatField(null=True, blank=True)
    note = AnyText(blank=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.note
