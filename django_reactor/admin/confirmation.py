"""Confirms an action, performs it, logs it, and says what became of each run."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_reactor.admin import markup
from django_reactor.admin.actions import Action, DeleteAction, Message, UndoAction, UndoPartAction
from django_reactor.admin.changelist import MAX_COUNT
from django_reactor.admin.visit import Visit
from django_reactor.client.run import Run
from django_reactor.errors import ReactorError
from django_reactor.inspection import search
from django_reactor.models import Execution

#: Once a request has spent this long on the runs selected, it leaves the rest to workers.
SECONDS_IN_REQUEST = 10
#: How many runs of a selection have their hooks listed.
MAX_FORECASTS = 50


def on_selection(visit: Visit, action: Action, selection: search.Runs) -> HttpResponse:
    back = visit.request.get_full_path()
    if _is_confirmed(visit):
        # Exactly those that were shown, even if one has since left the list's filter.
        ids = visit.request.POST.getlist(ACTION_CHECKBOX_NAME)
        selection = visit.admin.get_queryset(visit.request).filter(id__in=ids)
    runs = search.newest(selection, MAX_COUNT + 1)
    if len(runs) > MAX_COUNT:
        visit.say(messages.ERROR, _("Select at most %d runs at a time.") % MAX_COUNT)
        return HttpResponseRedirect(back)
    return _confirm_or_perform(visit, action, runs, back)


def on_one(visit: Visit, run: Execution, action: Action) -> HttpResponse:
    visit.require(action.permission, run)
    if isinstance(action, UndoAction) and "only" in visit.request.GET:
        action = UndoPartAction(visit.request.GET["only"])
    deleting = isinstance(action, DeleteAction) and _is_confirmed(visit)
    back = visit.url("changelist") if deleting else visit.url("change", run.id)
    return _confirm_or_perform(visit, action, [run], back)


def _is_confirmed(visit: Visit) -> bool:
    return visit.request.POST.get("post") == "yes"


def _confirm_or_perform(
    visit: Visit, action: Action, runs: Sequence[Execution], back: str
) -> HttpResponse:
    if not _is_confirmed(visit):
        return _confirmation(visit, action, runs, back)
    deadline = time.monotonic() + SECONDS_IN_REQUEST
    by_message = defaultdict(list)
    for run in runs:
        by_message[_perform(visit, action, run, time.monotonic() > deadline)].append(run)
    for message, alike in by_message.items():
        gone = isinstance(action, DeleteAction) and message.level == messages.SUCCESS
        report(visit, message, alike, linked=not gone)
    return HttpResponseRedirect(back)


def _confirmation(
    visit: Visit, action: Action, runs: Sequence[Execution], back: str
) -> HttpResponse:
    accepted: list[dict[str, Any]] = []
    refused = []
    for run in runs:
        about = {"run": run, "link": markup.run_link(visit.site, run)}
        about["badges"] = markup.run_badges(run)
        if refusal := action.refusal(visit, run):
            refused.append({**about, "refusal": refusal})
        else:
            forecast = action.forecast(run) if len(accepted) < MAX_FORECASTS else None
            accepted.append({**about, "forecast": forecast})
    count = len(accepted) or len(runs)
    title = ngettext("%(action)s this run?", "%(action)s %(count)d runs?", count)
    if action.only is not None:
        title = _("%(action)s one part of this run?")
    return visit.render(
        "confirm",
        title % {"action": action.label, "count": count},
        run=runs[0] if len(runs) == 1 else None,
        action=action,
        action_name="delete_selected" if isinstance(action, DeleteAction) else action.name,
        accepted=accepted,
        refused=refused,
        back=back,
    )


def _perform(visit: Visit, action: Action, run: Execution, out_of_time: bool) -> Message:
    if refusal := action.refusal(visit, run):
        return Message(messages.WARNING, _("Left alone. %s") % refusal)
    reason = visit.request.POST.get("reason", "").strip()
    try:
        on_worker = out_of_time or action.forecast(run).on_worker
        with logged(visit, run, str(action.label)) as conclude:
            message = conclude(action.perform(Run(run.id), on_worker=on_worker, reason=reason))
    except ReactorError as error:
        return Message(messages.WARNING, _("Left alone. %s") % error)
    if isinstance(action, DeleteAction):
        visit.admin.log_deletions(visit.request, [run])  # type: ignore[arg-type]
    return message


@contextmanager
def logged(visit: Visit, run: Execution, what: str) -> Iterator[Callable[[Message], Message]]:
    """Logs before acting, so that there is a trace even if this process dies half-way."""
    log = visit.admin.log_change(visit.request, run, _("%s requested.") % what)

    def conclude(message: Message) -> Message:
        log.change_message = f"{log.change_message} {message.text}"
        log.save(update_fields=["change_message"])
        return message

    try:
        yield conclude
    except ReactorError:
        conclude(Message(messages.WARNING, _("Refused.")))
        raise


def report(visit: Visit, message: Message, runs: Sequence[Execution], linked: bool = True) -> None:
    names = ([markup.run_link(visit.site, run) if linked else str(run)] for run in runs)
    listed = format_html_join(", ", "{}", names)
    visit.say(message.level, format_html("{} ({})", message.text, listed))
