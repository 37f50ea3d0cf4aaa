"""Through HTTP, the command line and the admin, without a network or Django's start-up."""

import io
import re
from collections.abc import Callable
from functools import cache, partial
from html import unescape

from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from benchmarks.app.reactors import features as reactors
from benchmarks.app.reactors.side_by_side import InlineMap
from benchmarks.features.timing import finished, show
from benchmarks.workloads import check
from django_reactor import Run
from django_reactor.models import Execution

_SIZES = (10, 10_000)


@cache
def _client() -> Client:
    client = Client()
    client.force_login(User.objects.create_superuser("operator"))
    return client


def _get(address: str) -> str:
    response = _client().get(address)
    check(response.status_code, 200)
    return response.text


def _on_maps(title: str, work: Callable[[Run], object], repeats: int = 9) -> None:
    for size in _SIZES:
        run = partial(finished, InlineMap, size=size)
        show(f"{title}, with a map of {size:,}", work, repeats, given=run)


def _paused() -> Run:
    return reactors.Approval().run()


def _small_map() -> Run:
    return InlineMap(size=10).run()


def http() -> None:
    def post(address: str, **body: object) -> None:
        check(_client().post(f"/api/{address}/", body, "application/json").status_code, 202)

    show("HTTP: start a run", partial(post, "reactors/app.Five/runs", n=1))
    show("HTTP: list runs", partial(_get, "/api/runs/"))
    show("HTTP: search", partial(_get, "/api/runs/?search=7"))
    _on_maps("HTTP: read a run", lambda run: _get(f"/api/runs/{run.id}/"))
    _on_maps("HTTP: progress", lambda run: _get(f"/api/runs/{run.id}/progress/"))
    show("HTTP: resume", lambda run: post(f"runs/{run.id}/resume", step="approval"), given=_paused)
    undo = lambda run: post(f"runs/{run.id}/undo", only="each[3]")  # noqa: E731
    show("HTTP: undo a part", undo, given=_small_map)
    show("HTTP: wake", lambda run: post(f"runs/{run.id}/wake"), given=reactors.Polling().run)


def command_line() -> None:
    def command(*arguments: object) -> None:
        call_command("reactor", *map(str, arguments), stdout=io.StringIO())

    for arguments in ("run app.Five n=1", "list", "list --search 7", "list --causes", "schedules"):
        show(f"command line: {arguments}", partial(command, *arguments.split()))
    show("command line: check", partial(command, "check"), 5)
    _on_maps("command line: show", lambda run: command("show", run.id))
    _on_maps("command line: undo --dry-run", lambda run: command("undo", run.id, "--dry-run"), 3)
    show("command line: resume", lambda run: command("resume", run.id, "approval"), given=_paused)
    undo = lambda run: command("undo", run.id, "--only", "each[3]")  # noqa: E731
    show("command line: undo a part", undo, given=_small_map)


def admin() -> None:
    def address(page: str, *arguments: object) -> str:
        return reverse(f"admin:django_reactor_execution_{page}", args=arguments)

    def undo(run: Run) -> None:
        hidden = re.findall(r'"hidden" name="(\w+)" value="(.*?)"', _get(address("undo", run.id)))
        _client().post(address("undo", run.id), {name: unescape(x) for name, x in hidden})
        check(run.refresh().status, "undone")

    for title, page in {
        "the front page": reverse("admin:index"),
        "the list": address("changelist"),
        "search": address("changelist") + "?q=7",
        "runs that failed at a step": address("changelist") + "?step=five",
        "ask to undo all that match": address("undo_all") + "?status=completed",
        "workers": address("workers"),
        "schedules": reverse("admin:django_reactor_schedule_changelist"),
    }.items():
        show(f"admin: {title}", partial(_get, page), 9)
    _on_maps("admin: a run", lambda run: _get(address("change", run.id)))
    _on_maps("admin: ask to undo", lambda run: _get(address("undo", run.id)), 3)
    show("admin: ask, and undo a map of 10", undo, 9, given=_small_map)
    # Workers come next, and should find nothing to do.
    Execution.objects.exclude(due_at=None).update(due_at=None)


PARTS = (http, command_line, admin)
