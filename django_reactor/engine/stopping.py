"""Stops the fan-outs in branches that a sibling's ending has cut off."""

from django_reactor.engine.scope import Scope
from django_reactor.statuses import Request
from django_reactor.storage.maps import lanes, maps
from django_reactor.storage.scheduling import requests


def lanes_going_forward(scope: Scope) -> bool:
    """Those within this reactor. Says whether any is still at work."""
    run_id = scope.journal.run_id

    def stop() -> bool:
        requests.lock(run_id)
        within = lanes.under(run_id, scope.prefix)
        forward = {x for x in {lane.parent_path for lane in within} if is_forward(x)}
        return lanes.stop([lane for lane in within if lane.parent_path in forward], Request.HALT)

    def is_forward(path: str) -> bool:
        return maps.get(run_id, path).round is None

    return scope.plan.fans_out and scope.journal.transact(stop)
