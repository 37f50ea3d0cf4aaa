"""One request to one admin site, which is what every page needs to know."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import django
from django.contrib.admin import AdminSite, ModelAdmin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from django_reactor.admin import markup
from django_reactor.client import upkeep
from django_reactor.inspection import hints, search
from django_reactor.inspection.fleet import Fleet, live_workers, survey
from django_reactor.models import Execution


@dataclass(frozen=True)
class Visit:
    admin: "ModelAdmin[Execution]"
    request: HttpRequest

    @property
    def site(self) -> AdminSite:
        return self.admin.admin_site

    @property
    def runs(self) -> search.Runs:
        return self.admin.get_queryset(self.request)

    @property
    def fleet(self) -> Fleet:
        """Looked at once for a request, however many parts of its page ask."""
        known = vars(self.request)
        found: Fleet = known.get("reactor_fleet") or known.setdefault("reactor_fleet", survey())
        return found

    @cached_property
    def unserved(self) -> list[str]:
        return [queue.name for queue in self.fleet.unserved]

    def without_workers(self, queues: Collection[str]) -> list[str]:
        workers = live_workers(sorted(queues)) if queues else ()
        return sorted(set(queues).difference(*(worker.queues for worker in workers)))

    def number(self, name: str) -> int | None:
        """From the query string."""
        if not (text := self.request.GET.get(name)):
            return None
        if not text.isdecimal() or len(text) > 18:
            raise Http404(_("%s must be a whole number.") % name)
        return int(text)

    def url(self, page: str, *args: object) -> str:
        return markup.url(self.site, page, *args)

    def may(self, verb: str, run: Execution | None = None) -> bool:
        return bool(getattr(self.admin, f"has_{verb}_permission")(self.request, run))

    def require(self, verb: str, run: Execution | None = None) -> None:
        if not self.may(verb, run):
            raise PermissionDenied

    def viewable_run(self, run_id: object) -> Execution:
        self.require("view")
        upkeep.rescue_lost_callers()
        runs = hints.added_to(self.runs.defer(None))
        found = list(runs.filter(search.with_id_prefix(str(run_id)))[:2])
        if len(found) != 1:
            raise Http404(_("No run has this id. It may have been pruned."))
        self.require("view", found[0])
        return found[0]

    def say(self, level: int, text: str) -> None:
        self.admin.message_user(self.request, text, level)

    def render(self, template: str, title: str, **context: Any) -> TemplateResponse:
        self.request.current_app = self.site.name
        common = {**self.site.each_context(self.request), "opts": self.admin.opts, "title": title}
        common |= nonce_context(self.request)
        return TemplateResponse(
            self.request, f"django_reactor/admin/{template}.html", {**common, **context}
        )


def nonce_context(request: HttpRequest) -> dict[str, str]:
    """The CSP nonce of Django's middleware or django-csp's, under the name that the admin reads."""
    nonce = getattr(request, "csp_nonce", None)
    if nonce is None and django.VERSION >= (6, 0):
        from django.middleware.csp import get_nonce

        nonce = get_nonce(request)
    # Both are lazy, and false until they have been read.
    return {} if nonce is None else {"csp_nonce": str(nonce)}
