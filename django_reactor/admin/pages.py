"""The pages that only look: a run, a map, an element, a backtrace and the reactors."""

import inspect
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from django_reactor.admin import drawing, markup
from django_reactor.admin.actions import ACTIONS
from django_reactor.admin.resume_form import ResumeForm
from django_reactor.admin.value_renderer import ValueRenderer
from django_reactor.admin.visit import Visit
from django_reactor.definition import registry
from django_reactor.definition.durations import moment_at
from django_reactor.definition.plan import Plan
from django_reactor.errors import CodeMismatch, DefinitionError
from django_reactor.inspection import graph, input_fields, timeline, words
from django_reactor.inspection.excerpt import Excerpt, progress_of_maps
from django_reactor.inspection.report import MAX_ITEMS, Report, backtrace
from django_reactor.models import ElementOutcome, Execution, Interrupt, Map, StepRecord
from django_reactor.state import causes, rules
from django_reactor.state.causes import Cause
from django_reactor.statuses import FINISHED, ElementStatus, Status

ELEMENTS_PER_PAGE = 50


def run_page(visit: Visit, run: Execution) -> HttpResponse:
    report, values = Report(run), ValueRenderer(visit.site, run)
    actions = [x for x in ACTIONS.values() if not x.refusal(visit, run)]
    has_data = report.cause and report.cause.data is not None
    return visit.render(
        "run",
        f"{run.reactor} {markup.short_id(run.id)}",
        **_about(report),
        **_journal(report.excerpt, values),
        **_pending(visit, run, report.interrupts),
        actions=[(action, visit.url(action.name, run.id)) for action in actions],
        undo_part=_undo_part(visit, run),
        needs_person=run.rollback_failed or run.status in rules.STUCK,
        age=words.age(report.age),
        duration=words.duration(report.duration),
        inputs=[(name, values.html(tree)) for name, tree in report.inputs.items()],
        value=values.of_text(run.value) if run.status == Status.COMPLETED else "",
        failure_data=values.html(report.cause.data) if report.cause and has_data else "",
        failed_hooks=report.failed_hooks[:MAX_ITEMS],
        more_failed_hooks=len(report.failed_hooks) > MAX_ITEMS,
        units=[(unit, markup.run_badges(unit)) for unit in report.units[:MAX_ITEMS]],
        more_units=len(report.units) > MAX_ITEMS,
    )


def map_page(visit: Visit, map_id: UUID) -> HttpResponse:
    map_ = get_object_or_404(Map.objects.defer("failure"), id=map_id)
    run = visit.viewable_run(map_.execution_id)
    status = visit.request.GET.get("status", "")
    elements = ElementOutcome.objects.filter(map_id=map_.id)
    if status:
        if status not in ElementStatus.values:
            raise Http404(_("Elements have no such status."))
        elements = elements.filter(status=status)
    start = _number(visit, "from") or 0
    page = list(elements.filter(index__gte=start).order_by("index")[: ELEMENTS_PER_PAGE + 1])
    earlier = elements.filter(index__lt=start).order_by("-index").values_list("index", flat=True)
    report, values, moving = Report(run), ValueRenderer(visit.site, run), rules.may_move(run)
    return visit.render(
        "map",
        _("Elements of %s") % map_.path,
        **_about(report),
        map=map_,
        bar=drawing.bar(progress_of_maps(run.id, [map_.path])[map_.path], moving=moving),
        status=status,
        rows=[_element_row(report, element, values) for element in page[:ELEMENTS_PER_PAGE]],
        previous=min(earlier[:ELEMENTS_PER_PAGE], default=None) if start else None,
        next=page[-1].index if len(page) > ELEMENTS_PER_PAGE else None,
    )


def element_page(visit: Visit, element_id: int) -> HttpResponse:
    element = get_object_or_404(ElementOutcome.objects.select_related("map"), id=element_id)
    run = visit.viewable_run(element.execution_id)
    report, values = Report(run), ValueRenderer(visit.site, run)
    return visit.render(
        "element",
        f"{element.map.path}[{element.index}]",
        **_about(report),
        **_journal(Excerpt(run, element), values),
        **_pending(visit, run, report.interrupts_of(element_id=element.id)),
        undo_part=_undo_part(visit, run),
        owes=element.owed_from is not None,
        map=element.map,
        row=_element_row(report, element, values),
    )


def backtrace_page(visit: Visit, run: Execution) -> HttpResponse:
    stored = causes.explanation(run)
    if (record_id := _number(visit, "record")) is not None:
        stored = get_object_or_404(StepRecord.objects, id=record_id, execution_id=run.id).failure
    lines = backtrace(stored)
    return visit.render(
        "backtrace",
        _("Backtrace"),
        run=run,
        cause=Cause.of(stored),
        lines=lines,
        omitted=sum(line.omitted_before for line in lines),
    )


def reactors_page(visit: Visit) -> HttpResponse:
    described = [_reactor(plan) for plan in registry.all_plans()]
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
    run, live = report.run, rules.may_move(report.run)
    return {"run": run, "report": report, "badges": markup.run_badges(run), "live": live}


def _journal(excerpt: Excerpt, values: ValueRenderer) -> dict[str, Any]:
    history = timeline.of_excerpt(excerpt)
    return {
        "picture": drawing.picture(graph.of_excerpt(excerpt)),
        "code_is_gone": excerpt.plan is None,
        "timeline": history,
        "spans": drawing.spans(history.events),
        "results": [(path, values.html(tree)) for path, tree in excerpt.results.items()],
    }


def _pending(visit: Visit, run: Execution, interrupts: list[Interrupt]) -> dict[str, Any]:
    may_resume = visit.may("resume", run)
    pending = []
    for interrupt in interrupts[:MAX_ITEMS]:
        form, expires = None, interrupt.expires_at and moment_at(interrupt.expires_at)
        with suppress(CodeMismatch):  # This code may no longer have the interrupt.
            form = ResumeForm(run, interrupt) if may_resume else None
        pending.append({"interrupt": interrupt, "expires": expires, "form": form})
    return {"pending": pending, "more_pending": len(interrupts) > MAX_ITEMS}


def _element_row(report: Report, element: ElementOutcome, values: ValueRenderer) -> dict[str, Any]:
    is_parked = element.parked and element.status == ElementStatus.RUNNING
    state = drawing.element_state(element.status, moving=rules.may_move(report.run))
    return {
        "element": element,
        "badge": markup.badge(element.parked if is_parked else state),
        "item": values.of_text(element.item),
        "value": values.of_text(element.value),
        "cause": Cause.of(element.failure),
    }


def _number(visit: Visit, name: str) -> int | None:
    if not (text := visit.request.GET.get(name)):
        return None
    if not text.isdecimal() or len(text) > 18:
        raise Http404(_("%s must be a whole number.") % name)
    return int(text)
