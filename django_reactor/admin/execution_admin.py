"""The `ModelAdmin` of runs: its columns, permissions and addresses."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.contrib import admin
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from django_reactor.admin import (
    attention,
    bulk_page,
    bulk_question,
    changelist,
    confirmation,
    history,
    markup,
    pages,
    resume_form,
    staffing,
)
from django_reactor.admin.actions import ACTIONS
from django_reactor.admin.visit import Visit, nonce_context
from django_reactor.client import upkeep
from django_reactor.inspection import search, words
from django_reactor.inspection.search import Runs
from django_reactor.models import Execution
from django_reactor.statuses import Kind

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Execution]
else:
    _ModelAdmin = admin.ModelAdmin

_Page = Callable[..., HttpResponse]
_IN_BULK = ("undo", "recover")


def _list_action(verb: str, description: Any) -> Any:
    @admin.action(description=description, permissions=[ACTIONS[verb].permission])
    def action(self: "ExecutionAdmin", request: HttpRequest, selection: Runs) -> HttpResponse:
        return confirmation.on_selection(Visit(self, request), ACTIONS[verb], selection)

    return action


def _asking(verb: str) -> _Page:
    return partial(confirmation.on_one, action=ACTIONS[verb])


def _asking_all(verb: str) -> _Page:
    return partial(bulk_question.ask, action=ACTIONS[verb])


def _has_permission(request: HttpRequest, verb: str) -> bool:
    return request.user.has_perm(f"django_reactor.{verb}_execution")


class ExecutionAdmin(_ModelAdmin):
    list_display = ("run", "state", "step", "age", "duration")
    list_filter = (
        changelist.StatusFilter,
        changelist.RollbackFilter,
        changelist.WorkerFilter,
        changelist.AgeFilter,
        changelist.UnitsFilter,
        changelist.ReactorFilter,
    )
    list_per_page = 50
    ordering = ("-id",)
    sortable_by = ()
    show_facets = admin.ShowFacets.NEVER
    search_fields = ("id",)
    search_help_text = _(
        "What it is about, as in Order 1006 or an email address. Or an id, key or correlation id."
    )
    change_list_template = "django_reactor/admin/list.html"

    actions = ("undo", "dismiss", "recover", "wake", "halt", "delete_selected")
    undo = _list_action("undo", _("Undo selected runs"))
    dismiss = _list_action("dismiss", _("Dismiss the failed hooks of selected runs"))
    recover = _list_action("recover", _("Recover selected runs"))
    wake = _list_action("wake", _("Wake selected runs"))
    halt = _list_action("halt", _("Halt selected runs"))
    delete_selected = _list_action("delete", _("Delete selected runs"))

    def has_undo_permission(self, request: HttpRequest, obj: Execution | None = None) -> bool:
        return _has_permission(request, "undo")

    def has_recover_permission(self, request: HttpRequest, obj: Execution | None = None) -> bool:
        return _has_permission(request, "recover")

    def has_halt_permission(self, request: HttpRequest, obj: Execution | None = None) -> bool:
        return _has_permission(request, "halt")

    def has_resume_permission(self, request: HttpRequest, obj: Execution | None = None) -> bool:
        return _has_permission(request, "resume")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Execution | None = None) -> bool:
        return False

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        # The site asks this as it builds its index, and offers an app no other way in.
        attention.tell_front_page(Visit(self, request))
        return super().get_model_perms(request)

    @admin.display(description=_("run"))
    def run(self, run: Execution) -> str:
        note = _("async unit") if run.kind == Kind.UNIT else Truncator(run.key).chars(32)
        about = ", ".join(Truncator(x).chars(40) for x in changelist.report_of(run).about)
        return format_html(
            '{} <span class="reactor-about">{}</span> '
            '<span class="reactor-sub"><code>{}</code> {}</span>',
            *(markup.path(run.reactor), about, markup.short_id(run.id), note),
        )

    @admin.display(description=_("status"))
    def state(self, run: Execution) -> str:
        return markup.run_badges(run, changelist.report_of(run))

    @admin.display(description=_("step"))
    def step(self, run: Execution) -> str:
        report = changelist.report_of(run)
        why = Truncator(report.why).chars(120)
        return format_html(
            '<code>{}</code><span class="reactor-sub">{}</span>', markup.path(report.step), why
        )

    @admin.display(description=_("started"))
    def age(self, run: Execution) -> str:
        local = timezone.localtime(run.created_at) if settings.USE_TZ else run.created_at
        moment, age = local.isoformat(" ", "seconds"), words.age(changelist.report_of(run).age)
        return format_html('<time datetime="{0}" title="{0}">{1}</time>', moment, age)

    @admin.display(description=_("duration"))
    def duration(self, run: Execution) -> str:
        return words.duration(changelist.report_of(run).duration)

    def get_queryset(self, request: HttpRequest) -> Runs:
        return search.runs()

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[changelist.RunList]:
        return changelist.RunList

    def get_search_results(
        self, request: HttpRequest, queryset: Runs, search_term: str
    ) -> tuple[Runs, bool]:
        text = search_term.strip()
        return search.matching(search.Listing(queryset), text).queryset if text else queryset, False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        visit = Visit(self, request)
        visit.require("view")
        upkeep.rescue_lost_callers()
        in_bulk = [ACTIONS[verb] for verb in _IN_BULK if visit.may(verb)]
        context = {
            "title": _("Runs"),
            "attention": partial(attention.cards, visit),
            "causes": cache(partial(attention.causes, visit)),
            "in_bulk": [(action, visit.url(f"{action.name}_all")) for action in in_bulk],
            **nonce_context(request),
        }
        return super().changelist_view(request, {**context, **(extra_context or {})})

    def change_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        return self._on_run(pages.run_page, request, object_id)

    def delete_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        return confirmation.on_deletion(Visit(self, request), object_id, ACTIONS["delete"])

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        run = Visit(self, request).viewable_run(object_id)
        history.catch_up(run)
        return super().history_view(request, str(run.id), extra_context)

    def get_urls(self) -> list[URLPattern]:
        of_run: dict[str, _Page] = {"backtrace": pages.backtrace_page, "resume": resume_form.resume}
        of_run |= {verb: _asking(verb) for verb in ("undo", "dismiss", "recover", "wake", "halt")}
        patterns = [
            self._path("reactors/", "reactors", self._on_site, pages.reactors_page),
            self._path("workers/", "workers", self._on_site, staffing.workers_page),
            self._path("bulk/<uuid:bulk_id>/", "bulk", self._on_site, bulk_page.page),
            *(self._path(f"all/{x}/", f"{x}_all", self._on_site, _asking_all(x)) for x in _IN_BULK),
            self._path("maps/<uuid:map_id>/", "map", self._on_site, pages.map_page),
            self._path("elements/<int:element_id>/", "element", self._on_site, pages.element_page),
            *(self._path(f"<uuid:run_id>/{x}/", x, self._on_run, of_run[x]) for x in of_run),
            *super().get_urls(),
        ]
        # Under ATOMIC_REQUESTS the record of a refund could be rolled back after the refund.
        for pattern in patterns:
            for alias in connections:
                transaction.non_atomic_requests(alias)(pattern.callback)
        return patterns

    def _path(self, route: str, name: str, serve: _Page, page: _Page) -> URLPattern:
        view = self.admin_site.admin_view(partial(serve, page))
        return path(route, view, name=f"django_reactor_execution_{name}")

    def _on_site(self, page: _Page, request: HttpRequest, **arguments: Any) -> HttpResponse:
        visit = Visit(self, request)
        visit.require("view")
        return page(visit, **arguments)

    def _on_run(self, page: _Page, request: HttpRequest, run_id: object) -> HttpResponse:
        visit = Visit(self, request)
        return page(visit, visit.viewable_run(run_id))
