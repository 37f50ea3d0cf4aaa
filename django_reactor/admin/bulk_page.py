"""Follows a bulk undo or recovery to its end, and says what has become of each run."""

from collections import Counter
from typing import Any
from uuid import UUID

from django.http import Http404, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from django_reactor import codec
from django_reactor.admin import markup, staffing
from django_reactor.admin.actions import ACTIONS
from django_reactor.admin.visit import Visit
from django_reactor.client import bulk
from django_reactor.inspection import search, words
from django_reactor.inspection.hindsight import Hindsight
from django_reactor.inspection.report import Report
from django_reactor.models import ElementOutcome, Execution
from django_reactor.state import rules
from django_reactor.state.causes import Cause
from django_reactor.statuses import ElementStatus, Status

RUNS_PER_PAGE = 50
_TO_ASK, _NOT_ASKED, _REFUSED, _UNDER_WAY = "to_ask", "not_asked", "refused", "under_way"
#: Each with the state whose colour it has. Any other outcome is a state itself.
_LABELS = {
    _TO_ASK: (gettext_lazy("still to be asked"), ElementStatus.PENDING),
    _UNDER_WAY: (gettext_lazy("under way"), Status.RUNNING),
    _NOT_ASKED: (gettext_lazy("never asked"), Status.WAITING),
    _REFUSED: (gettext_lazy("refused"), Status.FAILED),
    bulk.CHANGED: (gettext_lazy("changed, so left alone"), Status.WAITING),
    bulk.GONE: (gettext_lazy("gone"), ElementStatus.PENDING),
}
_UNFINISHED = (_TO_ASK, _UNDER_WAY, words.STALLED)


def page(visit: Visit, bulk_id: UUID) -> HttpResponse:
    order = _viewable(visit, bulk_id)
    inputs, asking = codec.loads(order.inputs), not rules.has_ended(order)
    ids = [UUID(shown.partition(":")[0]) for shown in inputs["shown"]]
    answers = bulk.answers(order.id)
    columns = ("id", "queue", "status", "token", "due_at", "lease_until", "rollback_failed")
    rows = search.among_ids(visit.runs.values_list(*columns, named=True), ids)
    runs = {row.id: row for some in rows for row in some}
    waiting = _TO_ASK if asking else _NOT_ASKED
    fates = [
        _fate(visit, answers.get(index, waiting), runs.get(run_id), inputs["verb"])
        for index, run_id in enumerate(ids)
    ]
    counts, wanted = Counter(fates), visit.request.GET.get("outcome", "")
    start = visit.number("from") or 0
    chosen = [index for index, fate in enumerate(fates) if wanted in ("", fate)]
    earlier, later = [x for x in chosen if x < start], [x for x in chosen if x >= start]
    queues = {runs[x].queue for x, fate in zip(ids, fates, strict=True) if fate in _UNFINISHED}
    left = sum(counts[fate] for fate in _UNFINISHED)
    return visit.render(
        "bulk",
        _("%s in bulk") % ACTIONS[inputs["verb"]].label,
        order=order,
        reason=inputs["reason"],
        live=asking or left > 0,
        is_stuck=order.status in rules.STUCK,
        may_stop=counts[_TO_ASK] and not ACTIONS["halt"].refusal(visit, order),
        size=markup.number(len(ids)),
        ended=markup.number(len(ids) - left),
        progress=(len(ids) - left, len(ids)),
        tallies=[(fate, markup.number(n), *_label(fate)) for fate, n in counts.most_common()],
        wanted=wanted,
        rows=_rows(visit, order, [(x, ids[x], fates[x]) for x in later[:RUNS_PER_PAGE]]),
        previous=min(earlier[-RUNS_PER_PAGE:], default=None),
        next=min(later[RUNS_PER_PAGE:], default=None),
        no_worker=staffing.warning(visit.without_workers(queues | {*[order.queue] * asking})),
    )


def _viewable(visit: Visit, bulk_id: UUID) -> Execution:
    """Its starter may follow it, even where `get_queryset` hides such runs."""
    order = search.runs().defer(None).filter(id=bulk_id, reactor=bulk.NAME).first()
    if order is None:
        raise Http404(_("No run has this id. It may have been pruned."))
    is_own = order.started_by == str(visit.request.user.pk)
    return order if is_own else visit.viewable_run(bulk_id)


def _fate(visit: Visit, answer: str, run: Any, verb: str) -> str:
    if run is None:
        return bulk.GONE
    if answer != bulk.ASKED:
        return answer or _REFUSED
    if not rules.is_at_rest(run):
        return words.STALLED if Report(run, unserved=visit.unserved).is_stalled else _UNDER_WAY
    if run.rollback_failed:
        return words.ROLLBACK_FAILED
    # A run that had failed stays so, however clean its rollback.
    return str(Status.UNDONE if verb == "undo" and run.status == Status.FAILED else run.status)


def _label(fate: str) -> tuple[str, str]:
    label, colour = _LABELS.get(fate, (words.state(fate), fate))
    return str(label), colour


def _rows(visit: Visit, order: Execution, shown: list[tuple[int, UUID, str]]) -> list[Any]:
    runs = visit.runs.in_bulk([run_id for _index, run_id, _fate in shown])
    refused = [index for index, _id, fate in shown if fate == _REFUSED]
    elements = ElementOutcome.objects.filter(execution_id=order.id, index__in=refused)
    refusals, hindsight = (
        dict(elements.values_list("index", "failure")),
        Hindsight([*runs.values()]),
    )
    rows = []
    for index, run_id, fate in shown:
        run = runs.get(run_id)
        why = Cause.of(refusals.get(index, "")) or (run and Report(run, hindsight).why) or ""
        name = markup.run_link(visit.site, run) if run else markup.short_id(run_id)
        rows.append((name, *_label(fate), run and markup.run_badges(run), why))
    return rows
