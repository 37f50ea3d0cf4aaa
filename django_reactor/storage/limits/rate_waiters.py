"""Those that stand in a rate limit's line, which is in Redis: their names, and how to call them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from uuid import UUID

from django.core.exceptions import ObjectDoesNotExist

from django_reactor.state.holders import Holder
from django_reactor.storage.db import database, digests
from django_reactor.storage.db.sql import FromNow
from django_reactor.storage.limits import grants
from django_reactor.storage.queueing import requests


def name_of(place: Holder) -> str:
    return f"{place.run_id.hex}:{place.element_id or ''}:{digests.digest(place.path).hex[:12]}"


def call(waiters: Mapping[str, float], *, skips_locked: bool = False) -> dict[str, bool]:
    """A `notifiers.base.Call`."""

    def call_all() -> dict[str, bool]:
        found = {x: _call(x, waiters[x], skips_locked) for x in sorted(waiters)}
        return {name: waits for name, waits in found.items() if waits is not None}

    with suppress(*database.TRANSIENT):
        return database.transact(call_all)
    return {}


call_unless_locked = partial(call, skips_locked=True)


def _call(name: str, seconds: float, skips_locked: bool) -> bool | None:
    run_hex, element, _ = name.split(":")
    run_id = UUID(run_hex)
    if skips_locked and not requests.try_lock(run_id):
        return None if requests.row(run_id).exists() else False
    run = requests.lock(run_id)
    if run is None or not (run.token or run.due_at is not None or run.status in grants.LOOKING):
        return False
    if element:
        try:
            requests.wake(run_id, int(element))
        except ObjectDoesNotExist:  # A rollback drops the elements that never started.
            return False
    elif run.token is None:
        requests.row(run_id).filter(due_at__gte=FromNow(seconds)).update(due_at=FromNow(seconds))
    elif not run.in_caller:
        requests.wake(run_id, None)  # It is about to park.
    return True
