"""What staff can do to a run. Each action forecasts, acts, and says what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from django.contrib import messages
from django.db.models import Q
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from django_reactor.admin import outcomes
from django_reactor.admin.outcomes import Message, interim
from django_reactor.admin.visit import Visit
from django_reactor.client import deleting, operations, undoing
from django_reactor.errors import InvalidState, ReactorError
from django_reactor.inspection import rollback
from django_reactor.inspection.report import MAX_ITEMS, FailedHook, Report
from django_reactor.models import Execution, Map
from django_reactor.state import rules, stamps
from django_reactor.state.rules import Objection
from django_reactor.statuses import Request, Status

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

#: More hooks or map elements than this are left to a worker.
MAX_WORK_IN_REQUEST = 100

_REFUSALS = {
    Objection.ROLLED_BACK: gettext_lazy("It is rolled back already."),
    Objection.FINISHED: gettext_lazy("It has finished already."),
    Objection.ROLLING_BACK: gettext_lazy("Its rollback has begun."),
    Objection.ELEMENT_FAILED: gettext_lazy("One of its elements has failed."),
    Objection.NOT_STUCK: gettext_lazy("Only an aborted or blocked run can be recovered."),
    Objection.NOT_WHOLE: gettext_lazy("Only a completed or halted run can have one part undone."),
    Objection.NOT_AT_REST: gettext_lazy("It has not come to its end."),
    Objection.NO_FAILED_HOOK: gettext_lazy("It has no failed hook."),
    Objection.HALTING: gettext_lazy("It has been asked to halt already."),
    Objection.NO_TIMER: gettext_lazy("It is in no sleep, snooze or retry delay."),
    Objection.UNIT_OUTSTANDING: gettext_lazy("One of its async units has work outstanding."),
    Objection.WORK_OUTSTANDING: gettext_lazy("It has work outstanding."),
    Objection.REFERRED_TO: gettext_lazy(
        "Another run that is unfinished, or can still be undone, refers to it."
    ),
    Objection.NOT_INDEXED: gettext_lazy(
        "Runs of an older release may refer to it. Wait for a worker to index them, "
        "or run manage.py reactor index."
    ),
    Objection.HAS_PARENT: gettext_lazy("An async unit is kept for as long as its parent."),
    Objection.MARKS_PERIOD: gettext_lazy(
        "It is still needed, as the mark of a period that is not over."
    ),
}


@dataclass(frozen=True, slots=True)
class Forecast:
    on_worker: bool = False
    hooks: rollback.Rollback | None = None
    #: What to expect, where that is not what the action's explanation says.
    note: str = ""
    failed_hooks: Sequence[FailedHook] = ()


class Action:
    name: ClassVar[str]
    label: ClassVar["StrOrPromise"]
    explanation: ClassVar["StrOrPromise"]
    confirmation: ClassVar["StrOrPromise"]
    objection: Callable[[Execution], Objection | None]
    #: The label of the field for a reason, if it takes one.
    asks_for: ClassVar["StrOrPromise"] = ""
    #: The path of the one part that it acts on.
    only: str | None = None
    may_need_workers: ClassVar[bool] = False
    #: For one that can be done in bulk: `objection`, for the database.
    applies_to: ClassVar[Q]

    @property
    def title(self) -> str:
        """What a run's history calls it."""
        return str(self.label)

    def stamp(self, run: Execution) -> str:
        return stamps.of(run)

    def calls_hooks(self, run: Execution) -> bool:
        return False

    @property
    def permission(self) -> str:
        """The first word of it, as in `undo_execution`."""
        return self.name

    def refusal(self, visit: Visit, run: Execution) -> str:
        """Why it does not apply. The client asks again, with the run locked."""
        if not visit.may(self.permission, run):
            return _("You lack the permission.")
        return str(_REFUSALS[objection]) if (objection := self.objection(run)) else ""

    def forecast(self, run: Execution) -> Forecast:
        return Forecast()

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        """Only if the run, once it is locked, still has that stamp."""
        raise NotImplementedError

    def outcome(self, run: Execution) -> Message:
        """From how the run stands afterwards."""
        return outcomes.of_run(run)


class UndoAction(Action):
    name, label, confirmation = "undo", gettext_lazy("Undo"), gettext_lazy("Yes, undo")
    explanation = gettext_lazy(
        "Completed steps are undone, newest first, and a step that only started is compensated. "
        "This cannot be reversed."
    )
    asks_for = gettext_lazy("Reason, which is kept with the run")
    objection = staticmethod(rules.why_not_undone)
    may_need_workers = True
    applies_to = ~Q(status__in=(Status.FAILED, Status.UNDONE), rollback_failed=False)

    def calls_hooks(self, run: Execution) -> bool:
        return True

    def forecast(self, run: Execution) -> Forecast:
        hooks = rollback.preview(run)
        return Forecast(Report(run).is_executing or hooks.size > MAX_WORK_IN_REQUEST, hooks)

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        undoing.undo(
            run.id, only=self.only, reason=reason, if_status=None, background=on_worker, stamp=stamp
        )

    def outcome(self, run: Execution) -> Message:
        if run.token and run.requests & Request.UNDO:
            return interim(_("Asked to stop at its next step and roll back."))
        if run.status == Status.ROLLING_BACK and not run.token:
            return interim(_("The rollback was handed to a worker."))
        if rules.why_not_undone(run):
            return Message(messages.SUCCESS, _("Undone."))
        return outcomes.of_run(run)


class UndoPartAction(UndoAction):
    explanation = gettext_lazy(
        "Only this part is undone. The run keeps its status and the rest of its work. "
        "This cannot be reversed."
    )
    objection = staticmethod(rules.why_no_part_undone)

    def __init__(self, only: str) -> None:
        self.only = only

    @property
    def title(self) -> str:
        return _("Undo of %s") % self.only

    def refusal(self, visit: Visit, run: Execution) -> str:
        if refusal := super().refusal(visit, run):
            return refusal
        try:
            undoing.check_part(run, self.only or "")
        except ReactorError as error:
            return str(error)
        return ""

    def forecast(self, run: Execution) -> Forecast:
        hooks = rollback.preview(run, self.only)
        return Forecast(rules.may_move(run) or hooks.size > MAX_WORK_IN_REQUEST, hooks)

    def outcome(self, run: Execution) -> Message:
        if rules.may_move(run) and not run.token:
            return interim(_("The undo of %s was handed to a worker.") % self.only)
        if rules.is_over(run):
            return Message(messages.SUCCESS, _("Undone: %s.") % self.only)
        return outcomes.of_run(run)


class DismissAction(Action):
    name, label, confirmation = "dismiss", gettext_lazy("Dismiss"), gettext_lazy("Yes, dismiss")
    explanation = gettext_lazy(
        "Say that the failed hooks have been settled by hand. No undo will call them again."
    )
    asks_for = gettext_lazy("How they were settled, which is kept in the timeline")
    permission = "undo"
    objection = staticmethod(rules.why_not_dismissed)

    def forecast(self, run: Execution) -> Forecast:
        return Forecast(failed_hooks=Report(run).failed_hooks)

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        undoing.dismiss(run.id, reason, stamp)

    def outcome(self, run: Execution) -> Message:
        if run.rollback_failed:
            return outcomes.of_run(run)
        return Message(messages.SUCCESS, _("Dismissed."))


class RecoverAction(Action):
    name, label, confirmation = "recover", gettext_lazy("Recover"), gettext_lazy("Yes, recover")
    explanation = gettext_lazy(
        "The run carries on from where it stopped, forward or back as it was going. The step or "
        "hook that was cut off, or that blocked it, runs again. Completed ones do not."
    )
    may_need_workers = True
    applies_to = Q(status__in=rules.STUCK, token=None)

    def calls_hooks(self, run: Execution) -> bool:
        return rules.is_undone_whole(run) or run.round > 0

    def objection(self, run: Execution) -> Objection | None:
        if run.status == Status.PAUSED and len(Report(run).interrupts) > MAX_ITEMS:
            # Looking for one that is gone from the code reads them all, which a page must not.
            return Objection.NOT_STUCK
        return operations.objection_to_recover(run)

    def forecast(self, run: Execution) -> Forecast:
        on_worker = belongs_on_worker(run)
        if rules.is_undone_whole(run):
            # An undo that has yet to begin tries even the hooks that were given up on.
            hooks = rollback.preview(run, resumed=not run.requests & Request.UNDO)
            note = _("It was rolling back, so this finishes the rollback. It will not complete.")
        elif asked := Report(run).parts_asked:
            previews = (rollback.preview(run, path, resumed=True) for path in asked)
            hooks = rollback.Rollback([item for preview in previews for item in preview.items])
            note = _("It was undoing %s, so this finishes that.") % ", ".join(asked)
        else:
            halts = run.requests & Request.HALT
            return Forecast(on_worker, note=_("It was asked to halt, and will.") if halts else "")
        return Forecast(on_worker or hooks.size > MAX_WORK_IN_REQUEST, hooks, note)

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        operations.recover(run.id, background=on_worker, stamp=stamp)

    def outcome(self, run: Execution) -> Message:
        if rules.why_not_undone(run) and run.status == Status.FAILED:
            return Message(messages.ERROR, _("Now failed, and rolled back."))
        return outcomes.of_run(run)


class HaltAction(Action):
    name, label, confirmation = "halt", gettext_lazy("Halt"), gettext_lazy("Yes, halt")
    explanation = gettext_lazy(
        "The run stops at its next step boundary and keeps its work. It cannot carry on "
        "afterwards, but it can still be undone."
    )
    asks_for = UndoAction.asks_for

    def objection(self, run: Execution) -> Objection | None:
        is_asked = run.token and run.requests & Request.HALT
        return operations.objection_to_halt(run) or (Objection.HALTING if is_asked else None)

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        operations.halt(run.id, reason, stamp)

    def outcome(self, run: Execution) -> Message:
        if run.status == Status.HALTED:
            return Message(messages.SUCCESS, _("Halted."))
        if run.requests & Request.HALT:
            return interim(_("Asked to halt at its next step."))
        return outcomes.of_run(run)


class WakeAction(Action):
    name, label, confirmation = "wake", gettext_lazy("Wake"), gettext_lazy("Yes, wake")
    explanation = gettext_lazy(
        "The run's present sleeps, snoozes and retry delays end now, and it carries on. "
        "Timeouts and deadlines stay as they are."
    )
    permission = "resume"

    def objection(self, run: Execution) -> Objection | None:
        return None if Report(run).has_timers else Objection.NO_TIMER

    def stamp(self, run: Execution) -> str:
        # Or it might end the next sleep, which nobody has seen.
        return stamps.of(run, exact=True)

    def forecast(self, run: Execution) -> Forecast:
        obstacle = Report(run).obstacle
        return Forecast(not run.token, note=obstacle and _("It is waiting for %s.") % obstacle)

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        operations.wake(run.id, stamp)

    def outcome(self, run: Execution) -> Message:
        return interim(_("Woken."))


class DeleteAction(Action):
    name, label, confirmation = "delete", gettext_lazy("Delete"), gettext_lazy("Yes, delete")
    explanation = gettext_lazy(
        "The run and its records are removed. Its work stays, and can no longer be undone. "
        "Its key becomes free to start another run."
    )
    objection = staticmethod(deleting.objection)

    def perform(self, run: Execution, *, stamp: str, on_worker: bool, reason: str) -> None:
        if not deleting.delete(run.id, stamp):
            raise InvalidState(str(_REFUSALS[Objection.WORK_OUTSTANDING]))


_KINDS = (UndoAction, DismissAction, RecoverAction, WakeAction, HaltAction, DeleteAction)
ACTIONS = {kind.name: kind() for kind in _KINDS}


def belongs_on_worker(run: Execution) -> bool:
    """For going forward. What a worker had may be slow, and may be what killed that worker."""
    large_maps = Map.objects.filter(execution_id=run.id, size__gt=MAX_WORK_IN_REQUEST)
    return not run.in_caller or large_maps.exists()
