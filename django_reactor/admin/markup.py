"""The small pieces of HTML that several pages share, and their addresses."""

import re
from uuid import UUID

from django.contrib.admin import AdminSite
from django.urls import reverse
from django.utils.formats import number_format
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from django_reactor.inspection import words
from django_reactor.inspection.report import Report
from django_reactor.models import Execution

_LONG_NAME = 20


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


def status_badges(status: str, rollback_failed: bool, *more: str) -> SafeString:
    states = filter(None, [status, words.ROLLBACK_FAILED * rollback_failed, *more])
    return format_html_join(" ", "{}", ([badge(state)] for state in states))


def run_badges(run: Execution, report: Report | None = None) -> SafeString:
    report = report or Report(run)
    stalled = words.STALLED * report.is_stalled
    return status_badges(run.status, run.rollback_failed, report.pending_request, stalled)


def path(text: str) -> SafeString:
    """A step's path or a reactor's name. It may break after a dot, or a long name's underscore."""
    pieces = [
        [piece]
        for name in re.split(r"(?<=\.)", text)
        for piece in (re.split(r"(?<=_)", name) if len(name) > _LONG_NAME else [name])
    ]
    return format_html_join(SafeString("<wbr>"), "{}", pieces)


def number(count: int) -> str:
    return number_format(count, force_grouping=True)
