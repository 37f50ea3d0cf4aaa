"""One confirmation for all the runs that match the list's filters, which workers then act on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import cast

from django.contrib import messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Q
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_reactor.admin import changelist, history, markup, staffing
from django_reactor.admin.actions import Action
from django_reactor.admin.consent import Consent
from django_reactor.admin.visit import Visit
from django_reactor.client import bulk
from django_reactor.errors import InputError, KeyConflict
from django_reactor.inspection import rollback, search
from django_reactor.models import Execution
from django_reactor.state import stamps

#: The form carries every one, within Django's default limit on the size of a request.
MAX_RUNS = 20_000
_COLUMNS = ("reactor", "queue", *stamps.COLUMNS)


def ask(visit: Visit, action: Action) -> HttpResponse:
    visit.require(action.permission)
    back = f"{visit.url('changelist')}?{visit.request.GET.urlencode()}"
    if consent := Consent.of(visit.request):
        return _start(visit, action, consent, back)
    try:
        listing = cast(changelist.RunList, visit.admin.get_changelist_instance(visit.request))
    except IncorrectLookupParameters:
        return HttpResponseRedirect(back)
    if not changelist.is_narrowed(listing):
        visit.say(messages.ERROR, _("Filter the list first. This acts on all the runs that match."))
        return HttpResponseRedirect(back)
    matching = listing.runs.where(~Q(reactor=bulk.NAME))
    found = list(matching.where(action.applies_to).first(MAX_RUNS + 1).defer(None).only(*_COLUMNS))
    runs = [run for run in found[:MAX_RUNS] if visit.may(action.permission, run)]
    left_alone = changelist.count(matching.where(~action.applies_to))
    groups = Counter((x.reactor, x.status, x.rollback_failed, action.calls_hooks(x)) for x in runs)
    title = ngettext("%(action)s %(count)s run?", "%(action)s %(count)s runs?", len(runs))
    return visit.render(
        "bulk_question",
        title % {"action": action.label, "count": markup.number(len(runs))},
        action=action,
        groups=[
            (reactor, markup.status_badges(status, unclean), hooks, markup.number(count))
            for (reactor, status, unclean, hooks), count in groups.most_common()
        ],
        catalogue=rollback.by_reactor(x.reactor for x in runs if action.calls_hooks(x)),
        left_alone=left_alone and changelist.capped(left_alone),
        forbidden=len(found[:MAX_RUNS]) - len(runs),
        has_more=len(found) > MAX_RUNS,
        cut_off_at=listing.cut_off_at,
        no_worker=staffing.warning(visit.without_workers({run.queue for run in runs})),
        consent=Consent.to({run.id: action.stamp(run) for run in runs}),
        back=back,
    )


def _start(visit: Visit, action: Action, consent: Consent, back: str) -> HttpResponse:
    queues = {run.id: run.queue for run in _permitted(visit, action, [*consent.stamps][:MAX_RUNS])}
    if missing := len(consent.stamps) - len(queues):
        text = ngettext(
            "%d run is left out: it is gone, or you lack the permission.",
            "%d runs are left out: they are gone, or you lack the permission.",
            missing,
        )
        visit.say(messages.WARNING, text % missing)
    if not queues:
        return HttpResponseRedirect(back)
    reason = visit.request.POST.get("reason", "").strip()
    unserved = visit.without_workers(set(queues.values()))
    # The default queue may well have no worker, where these runs' own has.
    busiest = [name for name, _count in Counter(queues.values()).most_common()]
    try:
        bulk_id = bulk.start(
            action.name,
            {run_id: stamp for run_id, stamp in consent.stamps.items() if run_id in queues},
            reason=reason,
            user=str(visit.request.user.pk),
            entry=history.opening(_("%s in bulk") % action.title, reason),
            queue=min(busiest, key=unserved.__contains__),
            key=f"{action.name} {consent.shown_at.timestamp()}",
        )
    except KeyConflict:
        visit.say(messages.WARNING, _("That confirmation has been used already. Ask again."))
        return HttpResponseRedirect(back)
    except InputError as error:
        visit.say(messages.ERROR, str(error))
        return HttpResponseRedirect(back)
    return HttpResponseRedirect(visit.url("bulk", bulk_id))


def _permitted(visit: Visit, action: Action, ids: Sequence[object]) -> Iterator[Execution]:
    for some in search.among_ids(visit.runs.defer(None).only(*_COLUMNS), ids):
        yield from (run for run in some if visit.may(action.permission, run))
