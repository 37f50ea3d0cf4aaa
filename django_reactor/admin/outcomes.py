"""What staff are told of a run once they have acted on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.contrib import messages
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from django_reactor.admin import markup, staffing
from django_reactor.admin.visit import Visit
from django_reactor.client import operations
from django_reactor.definition.outcomes import ends_process
from django_reactor.inspection import words
from django_reactor.inspection.report import Report
from django_reactor.models import Execution
from django_reactor.state import rules
from django_reactor.statuses import FINISHED, Status


@dataclass(frozen=True, slots=True)
class Message:
    level: int
    text: str
    #: Whether the work is still to be done.
    is_interim: bool = False


def interim(text: str) -> Message:
    return Message(messages.INFO, text, is_interim=True)


def of_run(run: Execution) -> Message:
    if not rules.is_at_rest(run):
        return interim(_("It is under way.") if run.token else _("Handed to a worker."))
    if run.rollback_failed and run.status in FINISHED:
        return Message(messages.ERROR, _("The rollback is incomplete: a hook failed."))
    bad = run.status in (Status.FAILED, *rules.STUCK)
    text = _("Now %(status)s.") % {"status": words.state(run.status)}
    return Message(messages.ERROR if bad else messages.SUCCESS, text)


def of_crash(run: Execution, error: BaseException) -> Message:
    """For a step or hook that tried to end this process. Anything else is raised again."""
    if isinstance(error, KeyboardInterrupt) or not ends_process(error):
        raise error
    text = _("It was cut off by %s.") % type(error).__name__
    return Message(messages.ERROR, f"{text} {of_run(operations.get(run.id)).text}")


def with_warning(visit: Visit, run: Execution, message: Message) -> Message:
    """Work that nobody will take is no success."""
    if not message.is_interim:
        return message
    if Report(run).has_lost_its_process:
        problem = _("Its process has stopped answering, so a worker must take it over.")
        problem = f"{problem} {staffing.warning(visit.without_workers([run.queue]))}".strip()
    else:
        problem = "" if run.token else staffing.warning(visit.without_workers([run.queue]))
    return Message(messages.WARNING, f"{message.text} {problem}", True) if problem else message


def once_let_go(run_id: UUID, deadline: float) -> Execution:
    """The run when another request has finished with it, or else at `deadline`."""
    while (run := operations.get(run_id)).token and run.in_caller and time.monotonic() < deadline:
        time.sleep(0.1)
    return run


def report(visit: Visit, message: Message, runs: Sequence[Execution], linked: bool = True) -> None:
    names = ([markup.run_link(visit.site, run) if linked else str(run)] for run in runs)
    listed = format_html_join(", ", "{}", names)
    visit.say(message.level, format_html("{} ({})", message.text, listed))
