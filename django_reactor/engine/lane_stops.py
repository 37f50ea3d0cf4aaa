"""Stops fan-outs from outside their own nodes: for a sibling's ending, or at a deadline."""

from django_reactor.definition import paths
from django_reactor.definition.plan import Construct
from django_reactor.engine.scope import Scope
from django_reactor.statuses import Request
from django_reactor.storage.maps import lanes, maps
from django_reactor.storage.queueing import requests


def going_forward(scope: Scope) -> bool:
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


def within(scope: Scope, step: Construct) -> bool:
    """Those at or under this step. Says whether any is still at work."""
    run_id, path = scope.journal.run_id, scope.prefix + step.name

    def stop() -> bool:
        requests.lock(run_id)
        found = [lane for lane in lanes.live(run_id) if paths.is_within(lane.parent_path, path)]
        return lanes.stop(found, Request.HALT)

    return scope.journal.transact(stop)
