"""The pages that only look: a run, a map, an element, a backtrace and the reactors."""

import inspect
from bisect import bisect_left
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from django_reactor.admin import drawing, markup, staffing
from django_reactor.admin.actions import ACTIONS
from django_reactor.admin.resume_form import ResumeForm
from django_reactor.admin.value_renderer import ValueRenderer
from django_reactor.admin.visit import Visit
from django_reactor.client import bulk
from django_reactor.definition import registry
from django_reactor.definition.plan import Plan
from django_reactor.errors import CodeMismatch, DefinitionError
from django_reactor.inspection import elements, graph, input_fields, search, timeline, words
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.inspection.report import MAX_ITEMS, Report, exceptions, local_moment
from django_reactor.models import ElementOutcome, Execution, Interrupt, Map, StepRecord
from django_reactor.state import rules
from django_reactor.state.causes import Cause
from django_reactor.statuses import FINISHED, Status

ELEMENTS_PER_PAGE = 50
_FAILED_ELEMENTS = 5
_Elements = QuerySet[ElementOutcome]


def run_page(visit: Visit, run: Execution) -> HttpResponse:
    report, values = Report(run), _values(visit, run)
    actions = [x for x in ACTIONS.values() if not x.refusal(visit, run)]
    report.unserved = visit.without_workers(report.queues_awaited)
    report.has_stalled_lanes = bool(search.with_stalled_lanes([run], report.unserved))
    return visit.render(
        "run",
        f"{run.reactor} {markup.short_id(run.id)}",
        **_about(report),
        **_journal(report.excerpt, values),
        **_pending(visit, run, report.interrupts),
        actions=[(action, visit.url(action.name, run.id)) for action in actions],
        undo_part=_undo_part(visit, run),
        name=markup.path(run.reactor),
        no_worker=staffing.warning(report.unserved),
        bulk_page=visit.url("bulk", run.id) if run.reactor == bulk.NAME else "",
        needs_person=run.rollback_failed or run.status in rules.STUCK,
        age=words.age(report.age),
        duration=words.duration(report.duration),
        inputs=[(name, values.html(tree)) for name, tree in report.inputs.items()],
        value=values.of_text(run.value) if run.status == Status.COMPLETED else "",
        failure_data=_data(report.cause, values),
        failed_hooks=report.failed_hooks[:MAX_ITEMS],
        more_failed_hooks=len(report.failed_hooks) > MAX_ITEMS,
        failed_elements=[] if report.cause else report.failed_elements[:_FAILED_ELEMENTS],
        more_failed_elements=not report.cause and report.failed_elements[_FAILED_ELEMENTS:],
        units=[(unit, markup.run_badges(unit)) for unit in report.units[:MAX_ITEMS]],
        more_units=len(report.units) > MAX_ITEMS,
    )


def map_page(visit: Visit, map_id: UUID) -> HttpResponse:
    map_ = get_object_or_404(Map.objects.defer("failure"), id=map_id)
    run = visit.viewable_run(map_.execution_id)
    progress = elements.progress_of_maps(run, [map_.path])[map_.path]
    status, start = visit.request.GET.get("status", ""), visit.number("from") or 0
    chosen = _chosen(elements.with_states(run).filter(map_id=map_.id), progress, status, start)
    page = list(chosen.filter(index__gte=start).order_by("index")[: ELEMENTS_PER_PAGE + 1])
    earlier = chosen.filter(index__lt=start).order_by("-index").values_list("index", flat=True)
    values = ValueRenderer(visit.site, run)
    return visit.render(
        "map",
        _("Elements of %s") % map_.path,
        **_about(Report(run)),
        map=map_,
        bar=drawing.bar(progress),
        status=status,
        rows=[_element_row(visit, x, progress, values) for x in page[:ELEMENTS_PER_PAGE]],
        previous=min(earlier[:ELEMENTS_PER_PAGE], default=None) if start else None,
        next=page[-1].index if len(page) > ELEMENTS_PER_PAGE else None,
    )


def _chosen(among: _Elements, progress: elements.Progress, state: str, start: int) -> _Elements:
    if state == words.FAILED_INSIDE:
        indexes = sorted(progress.failures_inside)
        at = bisect_left(indexes, start)
        nearby = indexes[max(0, at - ELEMENTS_PER_PAGE) : at + ELEMENTS_PER_PAGE + 1]
        return among.filter(index__in=nearby)
    if state and state not in elements.STATES:
        raise Http404(_("Elements have no such status."))
    stored = Status.UNDONE if state == words.NO_UNDO else state
    return among.filter(Q(state=stored)) if state else among


def element_page(visit: Visit, element_id: int) -> HttpResponse:
    owners = ElementOutcome.objects.values_list("execution_id", flat=True)
    run = visit.viewable_run(get_object_or_404(owners, id=element_id))  # type: ignore[type-var]
    element = get_object_or_404(elements.with_states(run).select_related("map"), id=element_id)
    report, values = Report(run), _values(visit, run)
    return visit.render(
        "element",
        f"{element.map.path}[{element.index}]",
        **_about(report),
        **_journal(Excerpt(run, element), values),
        **_pending(visit, run, report.interrupts_of(element_id=element.id)),
        undo_part=_undo_part(visit, run),
        owes=element.owed_from is not None,
        map=element.map,
        row=_element_row(visit, element, elements.progress_around(run, element), values),
    )


def backtrace_page(visit: Visit, run: Execution) -> HttpResponse:
    if (record_id := visit.number("record")) is None:
        stored = Report(run).explanation
    else:
        stored = get_object_or_404(StepRecord.objects, id=record_id, execution_id=run.id).failure
    chain, cause = exceptions(stored), Cause.of(stored)
    lines = [line for _link, own in chain for line in own]
    return visit.render(
        "backtrace",
        _("Backtrace"),
        run=run,
        cause=cause,
        failure_data=_data(cause, ValueRenderer(visit.site, run, in_full=True)),
        chain=chain,
        lines=lines,
        omitted=sum(line.omitted_before for line in lines),
    )


def reactors_page(visit: Visit) -> HttpResponse:
    described = [_reactor(x) for x in registry.all_plans() if not x.name.startswith(bulk.NAME)]
    return visit.render("reactors", _("Reactors"), reactors=described)


def _reactor(plan: Plan) -> dict[str, Any]:
    described: dict[str, Any] = {"plan": plan, "picture": drawing.picture(graph.of_plan(plan))}
    described["doc"] = inspect.cleandoc(plan.reactor.__doc__ or "")
    described["place"] = f"{plan.reactor.__module__}.{plan.reactor.__qualname__}"
    try:
        described["fields"] = input_fields.of_type(plan.inputs.model)
    except DefinitionError as error:
        described["problem"] = str(error)
    return described


def _undo_part(visit: Visit, run: Execution) -> str:
    """The address that takes a part's path, if one can be undone."""
    offered = run.status in FINISHED and not rules.why_no_part_undone(run)
    return f"{visit.url('undo', run.id)}?only=" if offered and visit.may("undo", run) else ""


def _about(report: Report) -> dict[str, Any]:
    run, badges = report.run, markup.run_badges(report.run, report)
    return {"run": run, "report": report, "badges": badges, "live": report.may_change}


def _values(visit: Visit, run: Execution) -> ValueRenderer:
    return ValueRenderer(visit.site, run, in_full="full" in visit.request.GET)


def _data(cause: Cause | None, values: ValueRenderer, page: str = "") -> object:
    return values.html(cause.data, page) if cause and cause.data is not None else ""


def _journal(excerpt: Excerpt, values: ValueRenderer) -> dict[str, Any]:
    history = timeline.of_excerpt(excerpt)
    return {
        "picture": drawing.picture(graph.of_excerpt(excerpt)),
        "code_is_gone": excerpt.plan is None,
        "timeline": history,
        "spans": drawing.spans(history.events),
        "results": _results(excerpt, values),
        "reporting": excerpt.reporting,
    }


def _results(excerpt: Excerpt, values: ValueRenderer) -> list[tuple[str, object]]:
    if values.in_full:
        return [(path, values.html(tree)) for path, tree in excerpt.results.items()]
    modest = excerpt.modest_results.items()
    return [(path, values.of_text(text) if text else values.unread()) for path, text in modest]


def _pending(visit: Visit, run: Execution, interrupts: list[Interrupt]) -> dict[str, Any]:
    may_resume = visit.may("resume", run)
    pending = []
    for interrupt in interrupts[:MAX_ITEMS]:
        form, expires = None, interrupt.expires_at and local_moment(interrupt.expires_at)
        with suppress(CodeMismatch):  # This code may no longer have the interrupt.
            form = ResumeForm(run, interrupt) if may_resume else None
        pending.append({"interrupt": interrupt, "expires": expires, "form": form})
    return {"pending": pending, "more_pending": len(interrupts) > MAX_ITEMS}


def _element_row(
    visit: Visit, element: ElementOutcome, progress: elements.Progress, values: ValueRenderer
) -> dict[str, Any]:
    page, cause = visit.url("element", element.id), Cause.of(element.failure)
    return {
        "element": element,
        "badge": markup.badge(progress.shown_as(vars(element)["state"])),
        "failures_inside": progress.failures_inside[element.index],
        "item": values.of_text(element.item, page),
        "value": values.of_text(element.value, page),
        "cause": cause,
        "data": _data(cause, values, page),
    }
