"""Hands bugs to Sentry, if the project has loaded it. Since 3.0 it makes no event of a log line."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from django_reactor.codec.secrets.masks import Mask
from django_reactor.codec.secrets.stand_ins import exc_info

#: Sentry files an event by these, which a short secret could be a part of by chance.
_NEVER_MASKED = ("event_id", "environment", "level", "platform", "release")
_SCOPE = "_sentry_scope"


@contextmanager
def capturing(error: BaseException, mask: Mask, tags: Mapping[str, str]) -> Iterator[None]:
    """Send one event for `error`, unless the block's logging has made one."""
    if (sdk := _sdk()) is None:
        yield
        return
    with sdk.isolation_scope():
        scope, before = sdk.get_current_scope(), sdk.last_event_id()
        scope.set_tags(tags)
        if mask:
            scope.add_event_processor(partial(_masked, mask))
        try:
            yield
        finally:
            if sdk.last_event_id() == before:
                sdk.capture_exception(exc_info(error))


def set_apart(execution: object) -> None:
    """Another run's queries and URLs may hold secrets that this one knows nothing of."""
    if sdk := _sdk():
        own = vars(execution)[_SCOPE] = ExitStack()
        own.enter_context(sdk.isolation_scope()).clear_breadcrumbs()


def rejoin(execution: object) -> None:
    if own := vars(execution).pop(_SCOPE, None):
        own.close()


def _masked(mask: Mask, event: dict[str, Any], hint: object) -> dict[str, Any]:
    return {
        name: part if name in _NEVER_MASKED else mask.data(part, keys=False)
        for name, part in event.items()
    }


def _sdk() -> ModuleType | None:
    """Versions without this function still make an event of the log line."""
    sdk = sys.modules.get("sentry_sdk")
    return sdk if hasattr(sdk, "get_isolation_scope") else None
