"""The smallest case of each fault that reading the engine, or generating reactors, has found."""

from contextlib import suppress
from functools import partial
from itertools import count

import pytest
from django.db import OperationalError, transaction

from django_reactor import (
    Halt,
    OrderedLock,
    Period,
    Reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    sleep,
    step,
)
from django_reactor.models import Execution
from django_reactor.statuses import Request
from django_reactor.storage.queueing import claims, requests
from django_reactor.testing import drain
from tests.guarantees import effort
from tests.guarantees.reactors import LOG, Approves, Failing, Logged, Pays
from tests.guarantees.simulator.wire import Fault, Interrupted, Wire
from tests.guarantees.staging import carry, due, races, take_over, work

pytestmark = effort.marks


def faults(kind, moment, wire=Wire):
    """A wire for each such moment, until one finds that there are no more."""
    for number in count():
        yield (each := wire(Fault(kind, moment, number)))
        if not each.struck:
            return


def test_an_element_that_is_woken_as_it_parks_repeats_no_step():
    class Charge(Logged):
        def run(self):
            self.log()
            work(kind="unit")

    class Woken(Reactor):
        class Element(Reactor):
            number: int
            mail = async_step(lambda self: None)
            charge = step(Charge)
            cool_off = sleep(60)

        elements = map_each(Element, over=[0], item="number", fan_out=True)

    run = Woken().start()
    drain()
    assert run.refresh().status == "completed"
    assert LOG[run.id] == ["run:elements[0].charge"]


def test_an_elements_halt_survives_the_end_of_its_worker():
    class Halting(Reactor):
        class Element(Reactor):
            number: int
            stop = step(lambda self: Halt("fraud"))

        elements = map_each(Element, over=[0], item="number", fan_out=True)
        charge = step(Logged)

    for wire in faults("interrupt", "before"):
        run = Halting().start()
        work()
        (lane,) = due()
        with suppress(Interrupted), wire.installed(), wire.process():
            work()
        take_over(lane)
        drain()
        assert (run.refresh().status, LOG[run.id]) == ("halted", [])


@pytest.mark.parametrize("limit", [Period("payout"), OrderedLock("payout")], ids=lambda x: x.kind)
def test_an_element_that_waits_for_a_blocked_one_leaves_the_run_blocked(limit):
    class Blocking(Reactor):
        class Element(Reactor):
            number: int
            pay = step(Failing)

            class Meta:
                limits = (limit,)

        charge = step(Logged, pivot=True)
        elements = map_each(Element, over=[0, 1], item="number", fan_out=True)

    run = Blocking().start()
    drain()
    assert run.refresh().status == "blocked"


def test_a_resume_whose_acknowledgement_is_lost_carries_on():
    for wire in faults("disconnect", "after"):
        run = Approves().run()
        with wire.installed(), wire.process():
            run.resume("approval", "yes")
        assert (run.status, LOG[run.id]) == ("completed", ["run:reserve", "run:charge"])


def test_a_caller_that_was_taken_over_in_an_outage_is_not_told_that_it_completed():
    class LongOutage(Wire):
        def strike(self):
            self.outage = True
            raise OperationalError("the database is restarting")

        def _pause(self):
            if self._live and not self.connection.in_atomic_block and vars(self).pop("outage", 0):
                with self.bypassed():
                    for owned in Execution.objects.filter(token__isnull=False):
                        take_over(owned.id)

    for wire in faults("disconnect", "before", LongOutage):
        with wire.installed(), wire.process():
            run = Pays().run()
        assert run.status == Execution.objects.get(id=run.id).status


def test_an_abandoned_run_is_not_undone_past_a_childs_pivot():
    class Abandoned(Reactor):
        class Child(Reactor):
            charge = step(Logged, pivot=True)

            @step
            def ship(self):
                raise Interrupted

        child = compose(Child)

        class Meta:
            on_abort = "undo"

    with pytest.raises(Interrupted):
        Abandoned().run()
    drain()
    run = Execution.objects.get()
    assert (run.status, LOG[run.id]) == ("blocked", ["run:child.charge"])


def test_an_element_that_is_woken_during_a_rollback_is_undone_once():
    class Charge(Logged):
        def run(self):
            self.log()
            run.undo(background=True)
            work(kind="run")

        def undo(self):
            self.log()
            work(kind="lane")

    class Undone(Reactor):
        class Element(Reactor):
            number: int
            mail = async_step(lambda self: None)
            charge = step(Charge)

        elements = map_each(Element, over=[0], item="number", fan_out=True)
        approval = interrupt()

    run = Undone().start()
    for kind in ("run", "lane", "run", "unit"):
        work(kind=kind)
    drain()
    assert run.refresh().status == "undone"
    assert LOG[run.id] == ["run:elements[0].charge", "undo:elements[0].charge"]


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("method", ["run", "start"])
def test_a_run_whose_ticket_is_not_acknowledged_carries_on(method, moment):
    class InLine(Reactor):
        charge = step(Logged)

        class Meta:
            limits = (OrderedLock("account"),)

    wire = Wire(Fault("disconnect", moment))
    with wire.installed(), wire.process():
        run = getattr(InLine(), method)()
    drain()
    assert (run.refresh().status, LOG[run.id]) == ("completed", ["run:charge"])


def test_a_worker_that_stalls_while_claiming_does_not_share_its_successors_lease():
    def succeed(run_id):
        take_over(run_id)
        return claims.claim(run_id)

    for race in races():
        run = Pays().start()
        first, second = race.between(partial(claims.claim, run.id), partial(succeed, run.id))
        assert first or second
        assert not (first and second and first.token == second.token)


def test_a_run_that_is_about_to_block_hears_of_the_end_of_its_last_lane(settings):
    settings.DJANGO_REACTOR = {"DEPLOY_GRACE": 0}

    def deploy(*, with_a_map):
        class Deployed(Reactor):
            class Element(Reactor):
                number: int
                charge = step(Logged)

            reserve = step(Logged)
            if with_a_map:
                elements = map_each(Element, over=[0], item="number", fan_out=True)

        return Deployed

    for race in races(["pause"]):
        run = deploy(with_a_map=True)().start()
        work()
        lane = claims.claim(*due(kind="lane"))
        deploy(with_a_map=False)
        with transaction.atomic():  # As an earlier lane does that has met the new code.
            requests.ask(requests.lock(run.id), Request.BLOCK, reason="It has no such map.")
        race.between(partial(work, kind="run"), partial(carry, lane))
        work(kind="run")
        assert run.refresh().status == "blocked"
