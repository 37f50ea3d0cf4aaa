"""The page of schedules. It lists what the code declares, so it is no change list."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from django.contrib import admin, messages
from django.db import connections, transaction
from django.http import (
    Http404,
    HttpRequest,
    HttpResponse,
    HttpResponseNotAllowed,
    HttpResponseRedirect,
)
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext as _

from django_reactor.admin import markup, staffing
from django_reactor.admin.visit import Visit
from django_reactor.client import schedules
from django_reactor.client.schedules import ScheduleListing
from django_reactor.conf import config
from django_reactor.definition.timetable import Entry
from django_reactor.errors import InvalidState
from django_reactor.models import Schedule

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Schedule]
else:
    _ModelAdmin = admin.ModelAdmin

logger = logging.getLogger("django_reactor")

#: Does something to a schedule, and says what came of it, with a message's level.
_Act = Callable[[Entry], tuple[int, str]]


class ScheduleAdmin(_ModelAdmin):
    def has_pause_permission(self, request: HttpRequest, obj: Schedule | None = None) -> bool:
        return request.user.has_perm("django_reactor.pause_schedule")

    def has_start_permission(self, request: HttpRequest, obj: Schedule | None = None) -> bool:
        return request.user.has_perm("django_reactor.start_schedule")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Schedule | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Schedule | None = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        visit = self._visit(request)
        listings = schedules.listings()
        queues = {x.entry.plan.meta.queue or config().queue for x in listings if not x.paused}
        return visit.render(
            "schedules",
            _("Schedules"),
            rows=[_row(listing) for listing in listings],
            no_worker=staffing.warning(visit.without_workers(queues)),
            may_pause=visit.may("pause"),
            may_start=visit.may("start"),
        )

    def get_urls(self) -> list[URLPattern]:
        listing = self.admin_site.admin_view(self.changelist_view)
        return [
            path("", listing, name="django_reactor_schedule_changelist"),
            self._action("pause", "pause", _pause),
            self._action("unpause", "pause", _unpause),
            self._action("start", "start", _start),
        ]

    def _action(self, name: str, permission: str, act: _Act) -> URLPattern:
        def serve(request: HttpRequest, schedule_id: UUID) -> HttpResponse:
            visit = self._visit(request)
            visit.require(permission)
            if (entry := schedules.find(schedule_id)) is None:
                raise Http404(_("This code has no such schedule. A deploy may have changed it."))
            if request.method != "POST" and act is _start:
                return visit.render("start_schedule", _("Start %s now?") % entry.name)
            if request.method != "POST":
                return HttpResponseNotAllowed(["POST"])
            level, text = act(entry)
            logger.info("User %s asked to %s the schedule %s.", request.user.pk, name, entry.name)
            visit.say(level, text)
            listing = "admin:django_reactor_schedule_changelist"
            return HttpResponseRedirect(reverse(listing, current_app=self.admin_site.name))

        view = self.admin_site.admin_view(serve)
        # Under ATOMIC_REQUESTS the run might be inserted only after its schedule was unlocked.
        for alias in connections:
            transaction.non_atomic_requests(alias)(view)
        return path(f"<uuid:schedule_id>/{name}/", view, name=f"django_reactor_schedule_{name}")

    def _visit(self, request: HttpRequest) -> Visit:
        visit = Visit(cast(Any, self), request)
        visit.require("view")
        return visit


def _row(listing: ScheduleListing) -> dict[str, Any]:
    run = listing.last_run
    return {
        "listing": listing,
        "paused": markup.badge("paused") if listing.paused else "",
        "badges": markup.run_badges(run) if run else "",
        "short_id": markup.short_id(run.id) if run else "",
    }


def _pause(entry: Entry) -> tuple[int, str]:
    schedules.pause(entry)
    return messages.SUCCESS, _("%s is paused. Its runs carry on.") % entry.name


def _unpause(entry: Entry) -> tuple[int, str]:
    schedules.unpause(entry)
    return messages.SUCCESS, _("%s goes on from its next tick.") % entry.name


def _start(entry: Entry) -> tuple[int, str]:
    try:
        schedules.start_now(entry)
    except InvalidState as refusal:
        return messages.WARNING, str(refusal)
    except Exception as error:
        logger.exception("Schedule %s could not be started.", entry.name)
        details = {"name": entry.name, "error": type(error).__name__}
        return messages.ERROR, _("%(name)s was not started: %(error)s. See the log.") % details
    return messages.SUCCESS, _("A run of %s has been queued.") % entry.name
