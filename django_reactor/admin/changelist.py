"""The list of runs: its filters, and pages that cost the same however many runs there are."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.contrib.admin import SimpleListFilter
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.http import HttpRequest
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from django_reactor.admin import markup
from django_reactor.admin.outage_form import OutageForm
from django_reactor.admin.visit import Visit
from django_reactor.client import bulk
from django_reactor.definition import registry
from django_reactor.inspection import hints, outages, search
from django_reactor.inspection.hindsight import Hindsight
from django_reactor.inspection.report import Report
from django_reactor.inspection.search import Listing, Runs
from django_reactor.models import Execution
from django_reactor.statuses import Kind, Status

#: Counting stops here, and so does "select all".
MAX_COUNT = 500
BEFORE = "before"
_TYPED = (*OutageForm.base_fields,)


class _Filter(SimpleListFilter):
    """`RunList` applies it, since it must know which index has the runs."""

    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        if (value := self.value()) and value not in dict(self.lookup_choices):
            raise IncorrectLookupParameters
        return queryset

    def narrow(self, runs: Listing, value: str) -> Listing:
        raise NotImplementedError


class StatusFilter(_Filter):
    title, parameter_name = _("status"), "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(value, capfirst(label)) for value, label in Status.choices]

    def narrow(self, runs: Listing, value: str) -> Listing:
        return runs.with_status([value])


class RollbackFilter(_Filter):
    title, parameter_name = _("rollback"), "rollback"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("failed", _("Has failed hooks"))]

    def narrow(self, runs: Listing, value: str) -> Listing:
        return runs.with_failed_hooks()


class WorkerFilter(_Filter):
    title, parameter_name = _("worker"), "worker"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        self._visit = Visit(model_admin, request)
        return [("none", _("Stalled, for want of one"))]

    def narrow(self, runs: Listing, value: str) -> Listing:
        return search.stalled(runs, self._visit.unserved)


class AgeFilter(_Filter):
    title, parameter_name = _("start"), "hours"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("1", _("Past hour")), ("24", _("Past 24 hours")), ("168", _("Past 7 days"))]

    def narrow(self, runs: Listing, value: str) -> Listing:
        return runs.since(timezone.now() - timedelta(hours=int(value)))


class UnitsFilter(SimpleListFilter):
    title, parameter_name = _("kind"), "units"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("yes", _("With async units"))]

    def choices(self, changelist: ChangeList) -> Iterator[Any]:
        default, *others = super().choices(changelist)
        yield from [{**default, "display": _("Top-level runs")}, *others]

    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        # Whoever searches for an id wants it found, whatever its kind.
        everything = self.value() or request.GET.get("q", "").strip()
        return queryset if everything else queryset.filter(kind=Kind.RUN)


class ReactorFilter(_Filter):
    title, parameter_name = _("reactor"), "reactor"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        # Runs outlive the code of their reactor, so any name may be asked for.
        asked = [name] if (name := self.value()) and name.isprintable() else []
        plans = (x for x in registry.all_plans() if x.reactor is not bulk.BulkElement)
        return [(x, x) for x in sorted({*asked, *(plan.name for plan in plans)})]

    def narrow(self, runs: Listing, value: str) -> Listing:
        return runs.of_reactor(value)


class RunList(ChangeList):
    """Pages by id rather than by offset, and never counts past `MAX_COUNT`."""

    #: If a search by cause did not look at every run, where it stopped.
    cut_off_at: datetime | None = None

    def get_filters_params(self, params: Any = None) -> Any:
        given = super().get_filters_params(params)
        return {k: v for k, v in given.items() if k not in (BEFORE, *_TYPED)}

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> Runs:
        text, self.query = self.query, ""
        runs = Listing(super().get_queryset(request, exclude_parameters))
        self.query, self.form = text, OutageForm(request.GET)
        for spec in self.filter_specs:
            if isinstance(spec, _Filter) and (value := spec.value()):
                runs = spec.narrow(runs, value)
        if text.strip():
            runs = search.matching(runs, text.strip())
        self.runs = self._isolated(runs)
        return self.runs.queryset

    def _isolated(self, runs: Listing) -> Listing:
        if not self.form.is_valid():
            return runs.with_status(())
        since, until, step, exception = map(self.form.cleaned_data.__getitem__, _TYPED)
        runs = runs.between(since, until)
        if step or exception:
            survey = outages.Survey(runs)
            runs, self.cut_off_at = survey.caused_by(step, exception), survey.cut_off_at
        return runs

    def get_results(self, request: HttpRequest) -> None:
        # A link that changes a filter starts again from the newest.
        self.filter_params.pop(BEFORE, None)
        runs, size = self.runs, self.list_per_page
        if before := self.params.pop(BEFORE, None):
            try:
                runs = runs.bounded("lt", UUID(before))
            except ValueError:
                raise IncorrectLookupParameters from None
        found = list(hints.added_to(runs.first(size + 1)))
        self.result_list = found[:size]
        for report in reports_of(Visit(self.model_admin, request), self.result_list):
            vars(report.run)["report"] = report
        self._describe_the_search()
        self.newest_link = self.get_query_string() if before else None
        self.older_link = found[size:] and self.get_query_string({BEFORE: str(found[size - 1].id)})
        self.matching = count(self.runs)
        self.matching_label = capped(self.matching)
        self.uncounted = self.matching > MAX_COUNT
        self.result_count = len(self.result_list) if self.uncounted else self.matching
        # Equal, so that the search box states no total of its own.
        self.full_result_count = self.result_count
        self.show_full_result_count = self.can_show_all = self.multi_page = False
        self.show_admin_actions = True
        self.bulk_query = self.get_query_string() if is_narrowed(self) and self.matching else ""

    def _describe_the_search(self) -> None:
        self.is_indexing = bool(self.query.strip()) and search.is_behind()
        self.other_params = [(k, v) for k, v in self.params.items() if k not in _TYPED]
        self.unnarrowed_link = self.get_query_string(dict.fromkeys(_TYPED))
        self.most_surveyed = markup.number(outages.MAX_RUNS)
        until = self.cut_off_at and self.cut_off_at.replace(tzinfo=None).isoformat()
        self.earlier_link = self.get_query_string({"until": until}) if until else ""


def reports_of(visit: Visit, runs: Sequence[Execution]) -> list[Report]:
    """With a few queries for all of them."""
    hindsight, fan_outs = Hindsight(runs), search.with_stalled_lanes(runs, visit.unserved)
    return [Report(run, hindsight, visit.unserved, run.id in fan_outs) for run in runs]


def report_of(row: Execution) -> Report:
    return vars(row).get("report") or Report(row)


def is_narrowed(listing: ChangeList) -> bool:
    """Whether a search or a filter leaves some runs out."""
    filters = {*listing.get_filters_params(), *_TYPED} - {UnitsFilter.parameter_name}
    return bool(listing.query.strip() or any(listing.params.get(x, "").strip() for x in filters))


def count(runs: Listing) -> int:
    return runs.count(MAX_COUNT + 1)


def capped(number: int) -> str:
    return f"{markup.number(MAX_COUNT)}+" if number > MAX_COUNT else markup.number(number)
