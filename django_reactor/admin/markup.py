"""The small pieces of HTML that several pages share, and their addresses."""

from uuid import UUID

from django.contrib.admin import AdminSite
from django.urls import reverse
from django.utils.formats import number_format
from django.utils.html import format_html
from django.utils.safestring import SafeString

from django_reactor.inspection import words
from django_reactor.models import Execution


def url(site: AdminSite, page: str, *args: object) -> str:
    return reverse(f"admin:django_reactor_execution_{page}", args=args, current_app=site.name)


def short_id(run_id: UUID | str) -> str:
    """Its time of creation to a quarter of a microsecond, which the search box accepts."""
    return str(run_id)[:18]


def run_link(site: AdminSite, run: Execution) -> SafeString:
    address = url(site, "change", run.id)
    return format_html('<a href="{}">{} {}</a>', address, run.reactor, short_id(run.id))


def badge(state: str) -> SafeString:
    return format_html('<span class="reactor-badge is-{}">{}</span>', state, words.state(state))


def run_badges(run: Execution) -> SafeString:
    if run.rollback_failed:
        return format_html("{} {}", badge(run.status), badge(words.ROLLBACK_FAILED))
    return badge(run.status)


def number(count: int) -> str:
    return number_format(count, force_grouping=True)
