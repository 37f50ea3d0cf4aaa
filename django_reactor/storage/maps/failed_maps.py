"""Failures that have not yet run their course. A halt must not swallow them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from uuid import UUID

from django_reactor.statuses import ElementStatus
from django_reactor.storage.db import tables

if TYPE_CHECKING:
    from django_reactor.models import ElementOutcome, Map


def will_fail_the_run(run_id: UUID) -> bool:
    return bool(fatal_failure(run_id))


def fatal_failure(run_id: UUID) -> str:
    """That of a fan-out which is going to fail the run, if there is one."""
    return next((x.failure for x, stops_at in _on_their_way(run_id) if stops_at is None), "")


def nested_failure(map_: "Map") -> str:
    """The failure of a fan-out within one of its elements, if that will fail this map too."""
    inside = f"{map_.path}["
    for failed, stops_at in _on_their_way(map_.execution_id):
        if failed.path.startswith(inside) and not (stops_at and _path(stops_at).startswith(inside)):
            return failed.failure
    return ""


def half_rolled_back(run_id: UUID) -> dict[int, str]:
    """By id, the path of each element that has failed and not finished rolling itself back."""
    failed = tables.ElementOutcome.objects.filter(execution_id=run_id, status=ElementStatus.FAILED)
    doomed = [stops_at for _, stops_at in _on_their_way(run_id) if stops_at]
    return {x.id: _path(x) for x in [*failed.filter(owed_from=0).select_related("map"), *doomed]}


def _on_their_way(run_id: UUID) -> "Iterator[tuple[Map, ElementOutcome | None]]":
    """Each failed fan-out that is not yet rolling back, with the element where its failure ends."""
    for map_ in tables.Map.objects.filter(execution_id=run_id, round=None).exclude(failure=""):
        yield map_, _tolerating(map_)


def _tolerating(map_: "Map") -> "ElementOutcome | None":
    if map_.parent_element_id is None:
        return None
    element = tables.ElementOutcome.objects.select_related("map").get(id=map_.parent_element_id)
    return _tolerating(element.map) if element.map.fail_fast else element


def _path(element: "ElementOutcome") -> str:
    return f"{element.map.path}[{element.index}]"
