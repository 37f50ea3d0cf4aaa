"""`RunsMixin`: the runs about a row, on that row's own page."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from django_reactor.admin import changelist, markup
from django_reactor.admin.visit import Visit, nonce_context
from django_reactor.inspection import search, words
from django_reactor.models import Execution

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Any]
else:
    _ModelAdmin = object

MAX_RUNS = 20


class RunsMixin(_ModelAdmin):
    """Put it before `ModelAdmin`. It shows the runs that this site's list of runs would."""

    def render_change_form(
        self,
        request: HttpRequest,
        context: dict[str, Any],
        add: bool = False,
        change: bool = False,
        form_url: str = "",
        obj: Model | None = None,
    ) -> HttpResponse:
        response = super().render_change_form(request, context, add, change, form_url, obj)
        if add or obj is None or not self.admin_site.is_registered(Execution):
            return response
        visit = Visit(self.admin_site.get_model_admin(Execution), request)
        if isinstance(response, TemplateResponse) and visit.may("view"):
            own = response.resolve_template(response.template_name)
            shown = {**nonce_context(request), **_runs_about(visit, obj), "reactor_own_page": own}
            response.context_data = {**(response.context_data or {}), **shown}
            response.template_name = "django_reactor/admin/with_runs.html"
        return response


def _runs_about(visit: Visit, row: Model) -> dict[str, Any]:
    found = list(search.about_row(search.Listing(visit.runs), row).first(MAX_RUNS + 1))
    runs = [run for run in found[:MAX_RUNS] if visit.may("view", run)]
    rows = [
        {
            "run": report.run,
            "link": markup.run_link(visit.site, report.run),
            "badges": markup.run_badges(report.run, report),
            "report": report,
            "age": words.age(report.age),
        }
        for report in changelist.reports_of(visit, runs)
    ]
    query = urlencode({"q": f"{row._meta.label} {row.pk}"})
    return {
        "reactor_runs": rows,
        "reactor_all_runs": f"{visit.url('changelist')}?{query}" if found[MAX_RUNS:] else "",
        "reactor_is_indexing": search.is_behind(),
    }
