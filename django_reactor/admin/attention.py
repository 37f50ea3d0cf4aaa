"""The runs that need a person, counted at the top of the list and on the admin's front page."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.db import DatabaseError
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from django_reactor.admin import changelist, markup
from django_reactor.admin.visit import Visit
from django_reactor.inspection import outages, search, words
from django_reactor.statuses import Status

_MOST_CAUSES = 12


def cards(visit: Visit) -> list[dict[str, Any]]:
    """Async units are counted too, since nobody else will come for one that is stuck."""
    runs = search.Listing(visit.runs)
    return [
        _card(
            Status.ABORTED,
            "status=aborted",
            runs.with_status([Status.ABORTED]),
            _("Their process ended mid-run. Undo or recover."),
        ),
        _card(
            Status.BLOCKED,
            "status=blocked",
            runs.with_status([Status.BLOCKED]),
            _("They need a decision, or a deploy."),
        ),
        _card(
            words.ROLLBACK_FAILED,
            "rollback=failed",
            runs.with_failed_hooks(),
            _("A hook failed. Undo tries it again."),
        ),
        _card(
            words.STALLED,
            "worker=none",
            search.stalled(runs, visit.unserved),
            _("No worker is there to carry them. Start one."),
        ),
    ]


def _card(state: str, query: str, runs: search.Listing, advice: str) -> dict[str, Any]:
    count = changelist.count(runs)
    card = {"state": state, "label": words.state(state), "advice": advice, "any": count > 0}
    return {**card, "count": changelist.capped(count), "query": f"?{query}&units=yes"}


def causes(visit: Visit) -> dict[str, Any]:
    """The same runs in groups, each with the filters that list it."""
    groups, is_partial = outages.needing_a_person(search.Listing(visit.runs))
    shown = [_cause(group, count) for group, count in groups[:_MOST_CAUSES]]
    return {"groups": shown, "more": len(groups) - len(shown), "is_partial": is_partial}


def _cause(group: outages.Outage, count: int) -> dict[str, Any]:
    is_hook = group.state == words.ROLLBACK_FAILED
    query = {"rollback": "failed"} if is_hook else {"status": group.state}
    query |= {"reactor": group.reactor, "units": "yes"}
    query |= {"step": group.step or outages.NONE, "exception": group.exception or outages.NONE}
    shown = {"count": markup.number(count), "badge": markup.badge(group.state)}
    return {**group._asdict(), **shown, "query": f"?{urlencode(query)}"}


def tell_front_page(visit: Visit) -> None:
    """As a message, the one thing that an app can put on any site's index."""
    request, match = visit.request, visit.request.resolver_match
    is_ours = match and match.url_name == "app_list" and "django_reactor" in match.kwargs.values()
    is_front = match and "admin" in match.app_names and (match.url_name == "index" or is_ours)
    if not is_front or "reactor_told" in vars(request) or not visit.may("view"):
        return
    vars(request)["reactor_told"] = True
    # The rest of the admin must open even if the runs' database is down, or not migrated yet.
    with suppress(DatabaseError):
        home = visit.url("changelist")
        found = [(home + x["query"], x["count"], x["label"]) for x in cards(visit) if x["any"]]
        if links := format_html_join(", ", '<a href="{}">{} {}</a>', found):
            visit.say(messages.WARNING, format_html(_("Runs need a person: {}."), links))
