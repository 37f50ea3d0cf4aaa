"""A run's History: who asked for what and why, and what came of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from django.contrib import messages
from django.contrib.admin.models import LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from django_reactor.admin.outcomes import Message, of_run
from django_reactor.admin.visit import Visit
from django_reactor.errors import AlreadyResumed, ReactorError
from django_reactor.models import Execution
from django_reactor.state import rules, stamps

#: Ends an entry whose outcome is not known yet.
_OPEN = " …"


def opening(what: str, reason: str = "") -> str:
    """An entry's text until something has come of it."""
    return _requested(what) + (" " + _("Reason: “%s”.") % reason) * bool(reason) + _OPEN


def _requested(what: str) -> str:
    return _("%s requested.") % what


@contextmanager
def logged(
    visit: Visit, run: Execution, what: str, reason: str = ""
) -> Iterator[Callable[[Message], Message]]:
    """Logs before acting, so that there is a trace even if this process dies half-way."""
    catch_up(run)
    entry = visit.admin.log_change(visit.request, run, opening(what, reason))

    def conclude(message: Message) -> Message:
        _append(entry, message.text + _OPEN * message.is_interim)
        return message

    try:
        yield conclude
    except (stamps.Changed, AlreadyResumed):
        entry.delete()  # Nothing was done, and it must not pass for the request that came first.
        raise
    except ReactorError:
        conclude(Message(messages.WARNING, _("Refused.")))
        raise


def catch_up(run: Execution) -> None:
    """Say what came of work that a worker did. Workers do not, or every run would pay for it."""
    if rules.is_at_rest(run):
        for entry in _entries(run.id).filter(change_message__endswith=_OPEN):
            _append(entry, _("Since then: %s") % of_run(run).text)


def has_asked(visit: Visit, run_id: object, what: str, since: datetime) -> bool:
    """Whether this user has asked for it already, as the first of two clicks does."""
    own = _entries(run_id).filter(user_id=str(visit.request.user.pk), action_time__gte=since)
    return own.filter(change_message__startswith=_requested(what)).exists()


def _entries(run_id: object) -> QuerySet[LogEntry]:
    kind = get_content_type_for_model(Execution)
    return LogEntry.objects.filter(content_type=kind, object_id=str(run_id))


def _append(entry: LogEntry, text: str) -> None:
    entry.change_message = f"{entry.change_message.removesuffix(_OPEN)} {text}"
    entry.save(update_fields=["change_message"])
