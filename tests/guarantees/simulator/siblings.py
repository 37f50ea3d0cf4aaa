"""Holds one run's calls and records against docs/parallel.md, whatever the timing was."""

import math
from collections import defaultdict
from itertools import combinations

from django_reactor.codec import failures
from django_reactor.models import StepRecord
from tests.guarantees.simulator.building import CAPACITY
from tests.guarantees.simulator.order import (
    are_siblings,
    leads_through,
    parting,
    path_of,
    up_to_last,
)


class SiblingRules:
    def __init__(self, simulation, run, layout, calls):
        self.simulation, self.run, self.route = simulation, run, layout.of_path
        self.calls = [call for call in calls if call.action != "read"]
        self.bodies = [call for call in calls if call.action == "run"]
        self.records = list(StepRecord.objects.filter(execution_id=run.id).order_by("id"))
        self.forward = [x for x in self.records if x.action == "run" and x.status != "waiting"]
        self.failed = [x for x in self.forward if x.status == "failed" and x.wake_at is None]
        #: The elements whose failure their map tolerates, so that they roll back by themselves.
        self.tolerated = {up_to_last(self.route(x.path), "tolerates") for x in self.failed} - {()}
        #: With those that do so in their lane, before the run hears of the failure.
        in_lanes = {up_to_last(self.route(x.path), "fans_out") for x in self.failed}
        self.on_their_own = self.tolerated | in_lanes

    def check(self):
        self._each_follows_what_it_must()
        self._branches_are_undone_whole_and_in_order()
        self._the_first_failure_decides()
        wire = self.simulation.wire
        # A frozen process may start its bodies late, after another has taken over.
        if not (wire.struck and wire.fault.kind == "freeze"):
            self._nothing_starts_after_an_ending()
            self._nothing_starts_after_a_deadline()
            self._hooks_run_alone()
            self._siblings_share_no_lock()

    def _each_follows_what_it_must(self):
        done = {x.path: x.id for x in self.forward if x.status in ("completed", "skipped")}
        for call in self.bodies:
            route = self.route(call.path)
            for depth, hop in enumerate(route):
                for name in hop.spot.follows:
                    recorded = done.get(path_of(route[:depth], name), math.inf)
                    assert recorded <= call.began.record, (call, "overtook", name, self.calls)

    def _nothing_starts_after_an_ending(self):
        simulation = self.simulation
        stops = ("halted",) if simulation.wire.struck else ("halted", "blocked")
        for ending in self.failed + [x for x in self.forward if x.status in stops]:
            where = self.route(ending.path)
            if ending.status == "halted" and where[-1].spot.shape.atomic:
                continue  # It commits its record while it is still in flight.
            reach = up_to_last(where, "tolerates") if ending.status == "failed" else ()
            if any(leads_through(where, element) for element in self.tolerated):
                reach = up_to_last(where, "tolerates")  # A failure there has beaten it.
            recoveries = [x for x in simulation.recoveries if x >= ending.id]
            until = min(recoveries) if recoveries and ending.status == "blocked" else math.inf
            for call in self.bodies:
                route = self.route(call.path)
                # Other lanes hear of it later.
                is_near = up_to_last(route, "fans_out") == up_to_last(where, "fans_out")
                if is_near and leads_through(route, reach):
                    is_late = ending.id <= call.began.record < until
                    assert not is_late, (call, "started after", ending.path, self.calls)

    def _nothing_starts_after_a_deadline(self):
        """A caller, or a lane, keeps a deadline in memory, where no simulated time passes."""
        for call in self.bodies:
            route = self.route(call.path)
            for depth, hop in enumerate(route):
                since = self.simulation.world.bounded.get((hop.spot.name, self._item(call, hop)))
                if since is None or call.in_caller or any(x.fans_out for x in route[depth:]):
                    continue
                was_lifted = any(x.status == "blocked" for x in self.forward)
                assert was_lifted or call.began.era <= since, (call, "is overdue", self.calls)

    def _item(self, call, hop):
        """That of the reactor which declares `hop`."""
        parts = call.label.partition("@")[2].split("/")
        return "/".join(x for x in parts if not x.startswith(f"{hop.spot.name}_"))

    def _the_first_failure_decides(self):
        fatal = [x for x in self.failed if not up_to_last(self.route(x.path), "tolerates")]
        if fatal:
            assert self.run.status in ("failed", "undone"), (self.run.status, self.calls)
        own = [x for x in fatal if not up_to_last(self.route(x.path), "fans_out")]
        if own and self.run.status == "failed":
            assert self.run.failure.path == failures.loads(own[0].failure).path, self.calls

    def _hooks_run_alone(self):
        for one, two in combinations(self.calls, 2):
            if not _overlap(one, two) or one.action == two.action == "run":
                continue
            depth, hop, other = parting(self.route(one.path), self.route(two.path))
            hooks = [self.route(x.path) for x in (one, two) if x.action != "run"]
            on_its_own = any(self._rolls_back_by_itself(route, depth) for route in hooks)
            in_lanes = hop.spot is other.spot and hop.fans_out
            assert in_lanes or on_its_own, (one, "overlaps", two, self.calls)

    def _rolls_back_by_itself(self, route, depth):
        return any(len(x) > depth and leads_through(route, x) for x in self.on_their_own)

    def _branches_are_undone_whole_and_in_order(self):
        # One that was cut off half-way has no record of its end.
        ended = {x.path: math.inf if x.status == "started" else x.id for x in self.forward}
        turns = defaultdict(list)
        for record in self.records:
            if record.action == "run" or record.kind != "step" or record.status == "waiting":
                continue
            route = self.route(record.path)
            for depth, hop in enumerate(route):
                taken = turns[record.round, route[:depth]]
                is_new = not taken or taken[-1].spot is not hop.spot
                if is_new and not self._rolls_back_by_itself(route, depth):
                    taken.append(hop)
        for (_, around), hops in turns.items():
            names = [hop.spot.name for hop in hops]
            assert len(set(names)) == len(names), ("not undone whole", names, self.calls)
            for one, two in combinations(hops, 2):
                first, then = (ended[path_of(around, x.spot.name)] for x in (one, two))
                assert first >= then or not are_siblings(one, two), (names, self.calls)

    def _siblings_share_no_lock(self):
        limit = self.simulation.case.limit
        holding = [x for x in self.calls if x.action == "run" or limit != "ordered"]
        for call in holding:
            open_ = (x for x in holding if x.began.tick <= call.began.tick < x.ended)
            holders = {self._holder(self.route(x.path)) for x in open_} - {None}
            # One that holds the lock lends it to those within it.
            lenders = {x for x in holders for y in holders if x != y and leads_through(y, x)}
            assert len(holders - lenders) <= CAPACITY[limit], (call, "shares a lock", self.calls)

    def _holder(self, route):
        """The route to the innermost step or reactor that has the limit."""
        if route[-1].spot.shape.limited:
            return route
        depths = [depth for depth, hop in enumerate(route) if hop.spot.plan.limited]
        return route[: max(depths)] if depths else None


def _overlap(one, two):
    return one.began.tick < two.ended and two.began.tick < one.ended
