"""The list of runs: its filters, and pages that cost the same however many runs there are."""

from collections.abc import Iterator
from datetime import timedelta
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
from django_reactor.admin.visit import Visit
from django_reactor.client import bulk
from django_reactor.definition import registry
from django_reactor.inspection import search
from django_reactor.inspection.hindsight import Hindsight
from django_reactor.inspection.report import Report
from django_reactor.inspection.search import Runs
from django_reactor.models import Execution
from django_reactor.statuses import Kind, Status

#: Counting stops here, and so does "select all".
MAX_COUNT = 500
BEFORE = "before"


class _Filter(SimpleListFilter):
    def queryset(self, request: HttpRequest, queryset: Runs) -> Runs:
        if not (value := self.value()):
            return queryset
        if value not in dict(self.lookup_choices):
            raise IncorrectLookupParameters
        return self.narrow(queryset, value)

    def narrow(self, runs: Runs, value: str) -> Runs:
        return runs.filter(**{str(self.parameter_name): value})


class StatusFilter(_Filter):
    title, parameter_name = _("status"), "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(value, capfirst(label)) for value, label in Status.choices]


class RollbackFilter(_Filter):
    title, parameter_name = _("rollback"), "rollback"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("failed", _("Has failed hooks"))]

    def narrow(self, runs: Runs, value: str) -> Runs:
        return search.with_failed_rollback(runs)


class WorkerFilter(_Filter):
    title, parameter_name = _("worker"), "worker"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        self._visit = Visit(model_admin, request)
        return [("none", _("Stalled, for want of one"))]

    def narrow(self, runs: Runs, value: str) -> Runs:
        return search.stalled(runs, self._visit.unserved)


class AgeFilter(_Filter):
    title, parameter_name = _("start"), "hours"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("1", _("Past hour")), ("24", _("Past 24 hours")), ("168", _("Past 7 days"))]

    def narrow(self, runs: Runs, value: str) -> Runs:
        return search.since(runs, timezone.now() - timedelta(hours=int(value)))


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


class RunList(ChangeList):
    """Pages by id rather than by offset, and never counts past `MAX_COUNT`."""

    def get_filters_params(self, params: Any = None) -> Any:
        return {k: v for k, v in super().get_filters_params(params).items() if k != BEFORE}

    def get_results(self, request: HttpRequest) -> None:
        # A link that changes a filter starts again from the newest.
        self.filter_params.pop(BEFORE, None)
        runs, size = self.queryset, self.list_per_page
        if before := self.params.pop(BEFORE, None):
            try:
                runs = runs.filter(id__lt=UUID(before))
            except ValueError:
                raise IncorrectLookupParameters from None
        found = search.newest(runs, size + 1, one_status="status" in self.params)
        self.result_list = found[:size]
        hindsight, visit = Hindsight(self.result_list), Visit(self.model_admin, request)
        fan_outs = search.with_stalled_lanes(self.result_list, visit.unserved)
        for run in self.result_list:
            vars(run)["report"] = Report(run, hindsight, visit.unserved, run.id in fan_outs)
        self.newest_link = self.get_query_string() if before else None
        self.older_link = found[size:] and self.get_query_string({BEFORE: str(found[size - 1].id)})
        self.matching = count(self.queryset)
        self.matching_label = capped(self.matching)
        self.uncounted = self.matching > MAX_COUNT
        self.result_count = len(self.result_list) if self.uncounted else self.matching
        # Equal, so that the search box states no total of its own.
        self.full_result_count = self.result_count
        self.show_full_result_count = self.can_show_all = self.multi_page = False
        self.show_admin_actions = True
        self.bulk_query = self.get_query_string() if is_narrowed(self) and self.matching else ""


def report_of(row: Execution) -> Report:
    return vars(row).get("report") or Report(row)


def is_narrowed(listing: ChangeList) -> bool:
    """Whether a search or a filter leaves some runs out."""
    filters = listing.get_filters_params().keys() - {UnitsFilter.parameter_name}
    return bool(listing.query.strip() or any(listing.params.get(name) for name in filters))


def count(runs: Runs) -> int:
    return runs.order_by().values("id")[: MAX_COUNT + 1].count()


def capped(number: int) -> str:
    return f"{markup.number(MAX_COUNT)}+" if number > MAX_COUNT else markup.number(number)
