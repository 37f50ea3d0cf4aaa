"""`undo`, of a run or of one part of it, and `dismiss`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.utils.functional import Promise

from django_reactor.client import operations
from django_reactor.client.arguments import checked_statuses
from django_reactor.codec.failures import readable
from django_reactor.definition import addresses, paths
from django_reactor.definition.outcomes import Failure
from django_reactor.engine import deploys, run_rows
from django_reactor.errors import CodeMismatch, InputError, InvalidState
from django_reactor.state import parts, rules
from django_reactor.statuses import Request, Status
from django_reactor.storage.maps import maps
from django_reactor.storage.queueing import requests
from django_reactor.storage.runs import failed_hooks, part_requests, queries

if TYPE_CHECKING:
    from django_reactor.models import Execution

_STUCK = int(Request.ABORT | Request.BLOCK | Request.ABANDON)


def undo(
    run_id: UUID,
    *,
    only: str | None,
    reason: str,
    if_status: str | Iterable[str] | None,
    background: bool,
    stamp: str | None = None,
) -> Failure | None:
    reason, allowed = _checked_reason(reason), checked_statuses(if_status, "if_status")
    if only is not None:
        check_part(operations.get(run_id), only)

    def ask(run: "Execution") -> bool:
        if allowed is not None and run.status not in allowed:
            wanted = " or ".join(allowed) or "any of if_status"
            raise InvalidState(f"Run {run.id} is {run.status}, not {wanted}, so it was not undone.")
        if only is None:
            return ask_for_all(run, reason, background=background)
        return _ask_for_part(run, only, reason)

    return operations.operate("undo()", run_id, ask, background=background, stamp=stamp)


def check_part(run: "Execution", path: str) -> None:
    """Raise unless `undo(only=path)` applies to this run as it is."""
    error = InputError.about("only")
    found = addresses.constructs_at(run_rows.plan_of(run), path, error)
    if all(step.starts_unit for step in found):
        raise error(f"{path!r} is an async unit, which is a run of its own. Undo that run instead.")
    _require_whole(run)
    outlined = paths.as_outlined(path, queries.chosen_cases(run.id) if "." in path else {})
    if outlined not in run_rows.plan_of(run).outline.split():
        raise error(f"{path!r} is in a case of a switch that this run did not take.")
    if paths.maps_around(path) and maps.element_id_at(run.id, path) is None:
        map_path, index = paths.maps_around(path)[-1]
        raise error(f"{map_path!r} has no element {index} in this run. Indexes begin at 0.")


def dismiss(run_id: UUID, reason: str, stamp: str | None = None) -> None:
    if not (reason := _checked_reason(reason)).strip():
        raise InputError.about("reason")("Say how the failed hooks were settled.")

    def settle() -> None:
        run = operations.locked(run_id, stamp)
        if objection := rules.why_not_dismissed(run):
            raise InvalidState(objection.message(run, "dismissed"))
        failed_hooks.dismiss(run, reason)
        requests.change(run, rollback_failed=False)

    operations.transact_for_caller(settle)


def ask_for_all(run: "Execution", reason: str, *, background: bool) -> bool:
    if rules.why_not_undone(run):
        return False
    # What blocked it, or why it was halted long ago, is not why it is rolled back.
    is_blocked = run.status == Status.BLOCKED or run.requests & Request.BLOCK
    keeps_reason = (run.ending or run.token or run.requests & Request.UNDO) and not is_blocked
    columns: dict[str, Any] = {"reason": reason or (run.reason if keeps_reason else "")}
    run.requests |= int(Request.UNDO)
    try:
        columns["outline"] = deploys.outline_for_undo(run, run_rows.plan_of(run))
    except CodeMismatch:
        if not background:
            raise
    if not run.token:
        columns |= {"status": Status.ROLLING_BACK.value, "waiting_for": ""}
        columns |= {"finished_at": None, "stranded_at": None}
        columns |= {} if run.ending else {"failure": ""}
    requests.change(run, requests=run.requests, **columns)
    return True


def _ask_for_part(run: "Execution", path: str, reason: str) -> bool:
    _require_whole(run)
    part, round_ = parts.Part(path, run.status, reason or run.reason), run.round + 1
    if parts.is_pending(run.outline):
        # It joins those that are under way, whose executor counts on its round.
        round_, newest = part_requests.newest(run.id)
        part = parts.Part(path, newest.status, reason or newest.reason)
    part_requests.add(run.id, part, round_)
    outline = parts.marked(deploys.outline_for_undo(run, run_rows.plan_of(run)))
    columns: dict[str, Any] = {"outline": outline, "round": round_, "reason": part.reason}
    if not run.token:
        columns |= {"status": part.status, "requests": run.requests & ~_STUCK}
        columns |= {"waiting_for": "", "stranded_at": None, "crashes": 0}
    requests.change(run, **columns)
    return True


def _require_whole(run: "Execution") -> None:
    if objection := rules.why_no_part_undone(run):
        raise InvalidState(objection.message(run, "undone"))


def _checked_reason(reason: object) -> str:
    if not isinstance(reason, str | Promise):
        raise InputError.about("reason")(f"Give text, not {type(reason).__name__}.")
    return readable(str(reason))
