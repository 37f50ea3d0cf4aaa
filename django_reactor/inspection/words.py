"""Durations and states, as people read them."""

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from django_reactor.statuses import ElementStatus, Status, StepStatus

#: States that only a picture of a run has.
RETRYING, ROLLBACK_FAILED, NOT_REACHED = "retrying", "rollback_failed", "not_reached"
#: An element that began, in a map that is not moving.
UNFINISHED = "unfinished"
#: A failed hook that a person has settled, and the request to undo one part.
DISMISSED, REQUESTED = "dismissed", "requested"
#: An interrupt that has had its payload, and that the run has not reached.
PAYLOAD_KEPT = "payload_kept"

#: A compose, map or element that a rollback passed without a hook to call, so its work stays.
NO_UNDO = "no_undo"
#: An element within which an element of another map has failed.
FAILED_INSIDE = "failed_inside"
#: A run whose process has stopped answering, or whose queue has no worker.
STALLED = "stalled"
#: A run that has been asked to stop, and has yet to.
HALT_REQUESTED, UNDO_REQUESTED = "halt_requested", "undo_requested"

_STATES = {
    NO_UNDO: gettext_lazy("kept, no undo"),
    FAILED_INSIDE: gettext_lazy("with failures inside"),
    STALLED: gettext_lazy("stalled"),
    HALT_REQUESTED: gettext_lazy("halt requested"),
    UNDO_REQUESTED: gettext_lazy("undo requested"),
    PAYLOAD_KEPT: gettext_lazy("payload kept"),
    DISMISSED: gettext_lazy("dismissed"),
    REQUESTED: gettext_lazy("requested"),
    **dict(Status.choices + StepStatus.choices + ElementStatus.choices),
    RETRYING: gettext_lazy("retrying"),
    ROLLBACK_FAILED: gettext_lazy("rollback failed"),
    UNFINISHED: gettext_lazy("unfinished"),
    NOT_REACHED: gettext_lazy("not reached"),
}


def state(name: str) -> str:
    return str(_STATES.get(name, name))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.001:
        return _("<1 ms")
    if seconds < 0.9995:
        return _("%.0f ms") % (seconds * 1000)
    if seconds < 10:
        return _("%.1f s") % seconds
    return " ".join(_largest_units(seconds)[:2])


def age(seconds: float) -> str:
    return _("%s ago") % _largest_units(seconds)[0] if seconds >= 1 else _("just now")


def _largest_units(seconds: float) -> list[str]:
    minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [
        (days, _("%d d")),
        (hours, _("%d h")),
        (minutes, _("%d min")),
        (whole_seconds, _("%d s")),
    ]
    first = next(place for place, (count, _unit) in enumerate(parts) if count)
    return [unit % count for count, unit in parts[first : first + 2] if count]
