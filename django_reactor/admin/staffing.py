"""Workers and queues: their page, and the warning for work that no worker will take."""

from collections.abc import Sequence

from django.http import HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_reactor.admin import markup
from django_reactor.admin.visit import Visit
from django_reactor.inspection import fleet, words


def warning(queues: Sequence[str]) -> str:
    """Empty for no queues."""
    if not queues:
        return ""
    return ngettext(
        "No worker serves the queue %s, so nothing happens there until one is started.",
        "No worker serves the queues %s, so nothing happens there until one is started.",
        len(queues),
    ) % ", ".join(f"“{name}”" for name in queues)


def workers_page(visit: Visit) -> HttpResponse:
    found, now = visit.fleet, timezone.now().timestamp()
    return visit.render(
        "workers",
        _("Workers"),
        live=True,
        no_worker=warning([queue.name for queue in found.unserved]),
        queues=[(x, _backlog(x), words.duration(x.oldest_wait)) for x in found.queues],
        workers=[(x, words.age(now - x.started_at.timestamp())) for x in found.workers],
    )


def _backlog(queue: fleet.QueueState) -> str:
    return markup.number(queue.backlog) + "+" * queue.backlog_is_larger
