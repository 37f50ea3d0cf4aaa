"""What staff can do to a run. Each action says what it would do, and does it through `Run`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from django.contrib import messages
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from django_reactor.admin.visit import Visit
from django_reactor.client import operations, undoing, upkeep
from django_reactor.client.run import Run
from django_reactor.errors import InvalidState, ReactorError
from django_reactor.inspection import rollback, words
from django_reactor.inspection.report import MAX_ITEMS, Report
from django_reactor.models import Execution, Map
from django_reactor.state import rules
from django_reactor.state.rules import Objection
from django_reactor.statuses import AT_REST, FINISHED, Status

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
    Objection.WORK_OUTSTANDING: gettext_lazy("It has work outstanding."),
    Objection.REFERRED_TO: gettext_lazy(
        "Another run that is unfinished, or can still be undone, refers to it."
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


@dataclass(frozen=True, slots=True)
class Message:
    level: int
    text: str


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

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        raise NotImplementedError


class UndoAction(Action):
    name, label, confirmation = "undo", gettext_lazy("Undo"), gettext_lazy("Yes, undo")
    explanation = gettext_lazy(
        "Completed steps are undone, newest first, and a step that only started is compensated. "
        "This cannot be reversed."
    )
    asks_for = gettext_lazy("Reason, which is kept with the run")
    objection = staticmethod(rules.why_not_undone)

    def forecast(self, run: Execution) -> Forecast:
        hooks = rollback.preview(run)
        return Forecast(Report(run).is_executing or hooks.size > MAX_WORK_IN_REQUEST, hooks)

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        run.undo(reason=reason, background=on_worker)
        if run.execution.token:
            return Message(messages.INFO, _("Asked to stop at its next step and roll back."))
        if run.status == Status.ROLLING_BACK:
            return Message(messages.INFO, _("The rollback was handed to a worker."))
        if rules.is_over(run.execution):
            return Message(messages.SUCCESS, _("Undone."))
        return message_about(run)


class UndoPartAction(UndoAction):
    explanation = gettext_lazy(
        "Only this part is undone. The run keeps its status and the rest of its work. "
        "This cannot be reversed."
    )
    objection = staticmethod(rules.why_no_part_undone)

    def __init__(self, only: str) -> None:
        self.only = only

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

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        run.undo(only=self.only, reason=reason, background=on_worker)
        if rules.may_move(run.execution):
            return Message(messages.INFO, _("The undo of %s was handed to a worker.") % self.only)
        if rules.is_over(run.execution):
            return Message(messages.SUCCESS, _("Undone: %s.") % self.only)
        return message_about(run)


class DismissAction(Action):
    name, label, confirmation = "dismiss", gettext_lazy("Dismiss"), gettext_lazy("Yes, dismiss")
    explanation = gettext_lazy(
        "Say that the failed hooks have been settled by hand. No undo will call them again."
    )
    asks_for = gettext_lazy("How they were settled, which is kept in the timeline")
    permission = "undo"
    objection = staticmethod(rules.why_not_dismissed)

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        run.dismiss(reason)
        return Message(messages.SUCCESS, _("Dismissed."))


class RecoverAction(Action):
    name, label, confirmation = "recover", gettext_lazy("Recover"), gettext_lazy("Yes, recover")
    explanation = gettext_lazy(
        "The run carries on from where it stopped. The step that was cut off, or that blocked it, "
        "runs again. Completed steps do not."
    )

    def objection(self, run: Execution) -> Objection | None:
        if run.status == Status.PAUSED and len(Report(run).interrupts) > MAX_ITEMS:
            # Looking for one that is gone from the code reads them all, which a page must not.
            return Objection.NOT_STUCK
        return operations.objection_to_recover(run)

    def forecast(self, run: Execution) -> Forecast:
        return Forecast(belongs_on_worker(run))

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        return message_about(run.recover(background=on_worker))


class HaltAction(Action):
    name, label, confirmation = "halt", gettext_lazy("Halt"), gettext_lazy("Yes, halt")
    explanation = gettext_lazy(
        "The run stops at its next step boundary and keeps its work. It cannot carry on "
        "afterwards, but it can still be undone."
    )
    asks_for = UndoAction.asks_for
    objection = staticmethod(operations.objection_to_halt)

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        if run.halt(reason).status == Status.HALTED:
            return Message(messages.SUCCESS, _("Halted."))
        return Message(messages.INFO, _("Asked to halt at its next step."))


class DeleteAction(Action):
    name, label, confirmation = "delete", gettext_lazy("Delete"), gettext_lazy("Yes, delete")
    explanation = gettext_lazy(
        "The run and its records are removed. Its work stays, and can no longer be undone. "
        "Its key becomes free to start another run."
    )
    objection = staticmethod(upkeep.objection_to_delete)

    def perform(self, run: Run, *, on_worker: bool, reason: str) -> Message:
        if not upkeep.delete(run.id):
            raise InvalidState(str(_REFUSALS[Objection.WORK_OUTSTANDING]))
        return Message(messages.SUCCESS, _("Deleted."))


ACTIONS = {
    action.name: action
    for action in (UndoAction(), DismissAction(), RecoverAction(), HaltAction(), DeleteAction())
}


def belongs_on_worker(run: Execution) -> bool:
    """For going forward. What a worker had may be slow, and may be what killed that worker."""
    large_maps = Map.objects.filter(execution_id=run.id, size__gt=MAX_WORK_IN_REQUEST)
    return not run.in_caller or large_maps.exists()


def message_about(run: Run) -> Message:
    if run.execution.rollback_failed and run.status in FINISHED:
        return Message(messages.ERROR, _("The rollback is incomplete: a hook failed."))
    if run.status not in AT_REST:
        return Message(messages.INFO, _("Handed to a worker."))
    bad = run.status in (Status.FAILED, *rules.STUCK)
    text = _("Now %(status)s.") % {"status": words.state(run.status)}
    return Message(messages.ERROR if bad else messages.SUCCESS, text)
