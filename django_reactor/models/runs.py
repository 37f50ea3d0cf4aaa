"""Runs, their records, and what they wait for or refer to."""

from typing import ClassVar, Self
from uuid import UUID

from django.db import models
from django.db.models import CASCADE, DO_NOTHING, SET_NULL
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from django_reactor.models.base import INDEXED_LINK, LINK, UNNAMED_LINK, JournalManager, new_id
from django_reactor.statuses import Kind, Status, StepStatus
from django_reactor.text import AnyText


class Execution(models.Model):
    """The only thing that is leased or scheduled: a run, an async unit or a fan-out lane."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    kind = models.CharField(max_length=8, choices=Kind, default=Kind.RUN.value)
    reactor = models.CharField(_("reactor"), max_length=200)
    status = models.CharField(_("status"), max_length=16, choices=Status)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    key = AnyText(blank=True, default="")
    key_digest = models.UUIDField(null=True, blank=True, unique=True)
    #: The primary key of the user who started it over HTTP.
    started_by = models.CharField(max_length=191, blank=True, default="")
    trace_context = models.TextField(blank=True, default="")
    #: What its propagators captured. Null where there is nothing but defaults.
    surroundings = models.TextField(null=True, blank=True)  # noqa: DJ001

    parent = models.ForeignKey("self", SET_NULL, related_name="children", null=True, **LINK)
    parent_element = models.ForeignKey("ElementOutcome", DO_NOTHING, null=True, **UNNAMED_LINK)
    parent_path = AnyText(blank=True, default="")
    #: What an async step or a lane needs to know of the step that made it.
    setup = models.TextField(blank=True, default="")
    #: The paths of the steps that the code which executes it must have.
    outline = AnyText(blank=True, default="")

    inputs = models.TextField(blank=True, default="")
    value = models.TextField(blank=True, default="")
    failure = models.TextField(blank=True, default="")
    #: What last ended its process: the exception, or where it was last heard of.
    termination = models.TextField(blank=True, default="")
    #: Why it was halted or is blocked.
    reason = AnyText(blank=True, default="")
    waiting_for = AnyText(blank=True, default="")
    #: The attempt or hook in flight, named by the commit before it started.
    current = models.TextField(blank=True, default="")
    #: Once a rollback has begun, the status that it leads to.
    ending = models.CharField(max_length=16, blank=True, default="")
    #: Each `undo()` begins a round, which tries again the hooks that failed in earlier ones.
    round = models.IntegerField(default=0)
    rollback_failed = models.BooleanField(_("rollback failed"), default=False)
    #: Whether it ever had holds, and interrupts or lanes. Only then does its end look for them.
    has_holds = models.BooleanField(default=False)
    has_side_rows = models.BooleanField(default=False)

    queue = models.CharField(max_length=200)
    priority = models.SmallIntegerField(default=0, db_default=0)
    #: A hash of its `fair_by` key, or 0.
    fair_key = models.BigIntegerField(default=0, db_default=0)
    #: Where workers look for it: see `storage/queueing/tracks.py`.
    track = models.BigIntegerField(default=0, db_default=0)
    #: When a worker should take it. Null while it has an executor or nothing to do.
    due_at = models.FloatField(null=True, blank=True)
    #: When it fails, unless its last step has completed.
    deadline_at = models.FloatField(null=True, blank=True)
    token = models.UUIDField(null=True, blank=True)
    lease_until = models.FloatField(null=True, blank=True)
    owner = AnyText(blank=True, default="")
    in_caller = models.BooleanField(default=False)
    on_abort = models.CharField(max_length=8, default="manual")
    requests = models.IntegerField(default=0)
    #: Counts commits, so that an executor can tell whether an unacknowledged one arrived.
    version = models.BigIntegerField(default=0)
    #: Workers that died under it since it last made progress.
    crashes = models.IntegerField(default=0)
    #: Since when workers have left it to others, for lack of its code.
    stranded_at = models.FloatField(null=True, blank=True)
    #: While this is not 0, a period's mark keeps it, and pruning does not read it.
    kept_until = models.FloatField(default=0, db_default=0)
    #: An older release wrote it, and what it is about has yet to be worked out.
    unindexed = models.BooleanField(default=False, db_default=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        verbose_name = _("run")
        verbose_name_plural = _("runs")
        indexes = (
            models.Index(fields=("queue", "due_at"), name="reactor_execution_due"),
            # On PostgreSQL its migration leaves out the rows that do not wait.
            models.Index(fields=("queue", "track", "due_at"), name="reactor_execution_track"),
            models.Index(fields=("lease_until",), name="reactor_execution_lease"),
            models.Index(
                fields=("status", "rollback_failed", "id"), name="reactor_execution_status"
            ),
            models.Index(fields=("reactor", "status", "id"), name="reactor_execution_standing"),
            # On PostgreSQL its migration leaves out the rows that are indexed.
            models.Index(fields=("unindexed", "id"), name="reactor_execution_unindexed"),
            models.Index(
                fields=("parent", "kind", "parent_element"), name="reactor_execution_children"
            ),
            # On PostgreSQL its migration leaves out units, lanes and what has not finished.
            models.Index(
                fields=("kept_until", "parent", "finished_at", "id"), name="reactor_execution_ended"
            ),
            models.Index(fields=("started_by", "id"), name="reactor_execution_starter"),
        )
        permissions = (
            ("undo_execution", "Can undo run"),
            ("halt_execution", "Can halt run"),
            ("resume_execution", "Can resume run"),
            ("recover_execution", "Can recover run"),
        )

    def __str__(self) -> str:
        return f"{self.reactor} {self.id}"

    @property
    def run_id(self) -> UUID:
        """The run whose journal it writes: its own, or for a lane its parent's."""
        return self.parent_id if self.parent_id and self.kind == Kind.LANE else self.id


class StepRecord(models.Model):
    """One attempt or hook, or the beginning or end of a construct.

    Once written, only `wake()` changes one, and only a later snooze removes one.
    """

    id = models.BigAutoField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="records", **LINK)
    #: The innermost map element that it belongs to.
    element = models.ForeignKey("ElementOutcome", DO_NOTHING, null=True, **UNNAMED_LINK)
    path = AnyText()
    kind = models.CharField(max_length=16, default="step")
    action = models.CharField(max_length=16, default="run")
    #: From 1. Zero where no attempt was made: a step that never started, a compose or a map.
    attempt = models.IntegerField(default=1)
    round = models.IntegerField(default=0)
    status = models.CharField(max_length=16, choices=StepStatus)
    #: The hooks that the step had, so that one removed by a deploy is missed.
    hooks = models.CharField(max_length=16, blank=True, default="")
    arguments = models.TextField(blank=True, default="")
    value = models.TextField(blank=True, default="")
    failure = models.TextField(blank=True, default="")
    #: The next attempt, the end of a sleep or a snooze, or the deadline of a wait.
    wake_at = models.FloatField(null=True, blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=("execution", "element"), name="reactor_record_scope"),)

    def __str__(self) -> str:
        return f"{self.action}:{self.path}"


class Interrupt(models.Model):
    """An interrupt that a run has reached, or is expected to reach with this correlation id."""

    class State(models.TextChoices):
        EXPECTED = "expected"
        PENDING = "pending"
        RESUMED = "resumed"
        CLOSED = "closed"

    id = models.UUIDField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="interrupts", **INDEXED_LINK)
    element = models.ForeignKey("ElementOutcome", DO_NOTHING, null=True, **UNNAMED_LINK)
    path = AnyText()
    #: The reactor that declares it, with that reactor's inputs if HTTP permissions will need them.
    reactor = models.CharField(max_length=200)
    inputs = models.TextField(blank=True, default="")
    state = models.CharField(max_length=8, choices=State, default=State.PENDING.value)
    correlation_id = AnyText(blank=True, default="")
    correlation_digest = models.UUIDField(null=True, blank=True, db_index=True)
    #: The same digest while it is pending, so that no other interrupt can have that id.
    pending_digest = models.UUIDField(null=True, blank=True, unique=True)
    opened_at = models.DateTimeField(default=timezone.now)
    expires_at = models.FloatField(null=True, blank=True)
    payload = models.TextField(blank=True, default="")

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.path


class Reference(models.Model):
    """One run has stored another, or one of that run's maps, in a value. Pruning follows these."""

    id = models.UUIDField(primary_key=True)
    execution = models.ForeignKey(Execution, CASCADE, related_name="references", **INDEXED_LINK)
    target = models.UUIDField(db_index=True)

    objects: ClassVar[JournalManager[Self]] = JournalManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.target)
