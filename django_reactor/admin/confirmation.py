"""Confirms an action, and performs it on the runs that are still as they were shown."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_reactor.admin import history, markup, outcomes, staffing
from django_reactor.admin.actions import Action, DeleteAction, UndoAction, UndoPartAction
from django_reactor.admin.changelist import MAX_COUNT
from django_reactor.admin.consent import Consent
from django_reactor.admin.outcomes import Message
from django_reactor.admin.visit import Visit
from django_reactor.client import operations
from django_reactor.errors import ReactorError, RunNotFound
from django_reactor.inspection import rollback, search
from django_reactor.inspection.report import Report
from django_reactor.models import Execution
from django_reactor.state import stamps

#: Once a request has spent this long on the runs selected, it leaves the rest to workers.
SECONDS_IN_REQUEST = 10
#: How many runs of a selection have their own hooks listed.
MAX_FORECASTS = 50


def on_selection(visit: Visit, action: Action, selection: search.Runs) -> HttpResponse:
    back = visit.request.get_full_path()
    if consent := Consent.of(visit.request):
        # Exactly those that were shown, even if one has since left the list's filter.
        selection = visit.runs.filter(id__in=[*consent.stamps][: MAX_COUNT + 1])
    runs = search.newest(selection, MAX_COUNT + 1)
    if len(runs) > MAX_COUNT:
        visit.say(messages.ERROR, _("Select at most %d runs at a time.") % MAX_COUNT)
        return HttpResponseRedirect(back)
    if consent and (gone := len(consent.stamps) - len(runs)):
        level = messages.SUCCESS if isinstance(action, DeleteAction) else messages.WARNING
        visit.say(level, ngettext("%d run is gone.", "%d runs are gone.", gone) % gone)
    return _confirm_or_perform(visit, action, runs, back)


def on_one(visit: Visit, run: Execution, action: Action) -> HttpResponse:
    visit.require(action.permission, run)
    if isinstance(action, UndoAction) and "only" in visit.request.GET:
        action = UndoPartAction(visit.request.GET["only"])
    return _confirm_or_perform(visit, action, [run], visit.url("change", run.id))


def on_deletion(visit: Visit, run_id: str, action: Action) -> HttpResponse:
    """The second of two clicks finds the run gone."""
    try:
        run = visit.viewable_run(run_id)
    except Http404:
        consent = Consent.of(visit.request)
        if not (consent and history.has_asked(visit, run_id, action.title, consent.shown_at)):
            raise
        visit.say(messages.SUCCESS, _("Deleted."))
        return HttpResponseRedirect(visit.url("changelist"))
    visit.require(action.permission, run)
    is_confirmed = Consent.of(visit.request)
    back = visit.url("changelist") if is_confirmed else visit.url("change", run.id)
    return _confirm_or_perform(visit, action, [run], back)


def _confirm_or_perform(
    visit: Visit, action: Action, runs: Sequence[Execution], back: str
) -> HttpResponse:
    if not (consent := Consent.of(visit.request)):
        return _confirmation(visit, action, runs, back)
    deadline = time.monotonic() + SECONDS_IN_REQUEST
    by_message, changed = defaultdict(list), []
    for run in runs:
        if message := _outcome(visit, action, run, consent, deadline):
            by_message[message].append(run)
        else:
            changed.append(run.id)
    for message, alike in by_message.items():
        gone = isinstance(action, DeleteAction) and message.level == messages.SUCCESS
        outcomes.report(visit, message, alike, linked=not gone)
    if again := search.newest(visit.runs.filter(id__in=changed), MAX_COUNT):
        return _confirmation(visit, action, again, back, has_changed=True)
    return HttpResponseRedirect(back)


def _confirmation(
    visit: Visit, action: Action, runs: Sequence[Execution], back: str, has_changed: bool = False
) -> HttpResponse:
    accepted: list[dict[str, Any]] = []
    refused, queues = [], set()
    for run in runs:
        about = {"run": run, "link": markup.run_link(visit.site, run)}
        about["badges"] = markup.run_badges(run)
        if refusal := action.refusal(visit, run):
            refused.append({**about, "refusal": refusal})
            continue
        forecast = action.forecast(run) if len(accepted) < MAX_FORECASTS else None
        accepted.append({**about, "forecast": forecast})
        if forecast and forecast.on_worker:
            queues |= Report(run).queues
        elif action.may_need_workers and len(runs) > 1:
            queues.add(run.queue)
    unlisted = [x["run"] for x in accepted[MAX_FORECASTS:] if action.calls_hooks(x["run"])]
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
        catalogue=rollback.by_reactor(run.reactor for run in unlisted),
        consent=Consent.to({x["run"].id: action.stamp(x["run"]) for x in accepted}),
        has_changed=has_changed,
        may_run_out_of_time=action.may_need_workers and len(accepted) > 1,
        seconds=SECONDS_IN_REQUEST,
        no_worker=staffing.warning(visit.without_workers(queues)),
        reason=visit.request.POST.get("reason", ""),
        back=back,
    )


def _outcome(
    visit: Visit, action: Action, run: Execution, consent: Consent, deadline: float
) -> Message | None:
    """None if the run has changed since it was shown, so that the question must be put again."""
    try:
        stamps.require(run, stamp := consent.stamps.get(run.id, ""))
        return _perform(visit, action, run, stamp, out_of_time=time.monotonic() > deadline)
    except stamps.Changed:
        if not history.has_asked(visit, run.id, action.title, consent.shown_at):
            return None
    except ReactorError as error:
        if isinstance(error, RunNotFound) and isinstance(action, DeleteAction):
            return Message(messages.SUCCESS, _("Deleted."))
        return Message(messages.WARNING, _("Left alone. %s") % error)
    # A browser shows only the answer to the second of two clicks.
    run = outcomes.once_let_go(run.id, deadline)
    return outcomes.with_warning(visit, run, action.outcome(run))


def _perform(
    visit: Visit, action: Action, run: Execution, stamp: str, *, out_of_time: bool
) -> Message:
    if refusal := action.refusal(visit, run):
        stamps.require(operations.get(run.id), stamp)
        return Message(messages.WARNING, _("Left alone. %s") % refusal)
    reason = visit.request.POST.get("reason", "").replace("\0", "").strip()
    on_worker = out_of_time or action.forecast(run).on_worker
    with history.logged(visit, run, action.title, reason) as conclude:
        try:
            action.perform(run, stamp=stamp, on_worker=on_worker, reason=reason)
        except BaseException as error:
            return conclude(outcomes.of_crash(run, error))
        if isinstance(action, DeleteAction):
            visit.admin.log_deletions(visit.request, [run])  # type: ignore[arg-type]
            return conclude(Message(messages.SUCCESS, _("Deleted.")))
        run = operations.get(run.id)
        message = conclude(action.outcome(run))
    return outcomes.with_warning(visit, run, message)
