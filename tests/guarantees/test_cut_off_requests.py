"""A request whose connection is lost anywhere is carried out, unless it raises the loss."""

from contextlib import suppress
from itertools import count

import pytest
from django.db import InterfaceError, OperationalError, connection

from django_reactor import InvalidState, Reactor, Run, interrupt, step
from django_reactor.testing import drain
from tests.guarantees.simulator.wire import Fault, Wire
from tests.testapp.models import Effect

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.slow, pytest.mark.matrix_skip]


class Asked(Reactor):
    order: str

    reserve = step(lambda self: None)
    reserve.undo(lambda self: Effect.objects.record("release", self.context.run_id))
    approval = interrupt(str, lambda order: order, early=True)


def queued(order):
    return Asked(order=order).start()


def paused(order):
    return Asked(order=order).run()


def completed(order):
    return paused(order).resume("approval", "yes")


def deliver(run, order):
    Run.deliver(order, "yes", background=True)


def resume(run, order):
    run.resume("approval", "yes", background=True)


def undo(**options):
    return lambda run, order: run.undo(background=True, **options)


#: How the run stands, what is asked of it, and then its status and effects.
REQUESTS = {
    "an early delivery": (queued, deliver, "completed", []),
    "an early resume": (queued, resume, "completed", []),
    "a delivery": (paused, deliver, "completed", []),
    "a resume": (paused, resume, "completed", []),
    "an undo": (paused, undo(), "undone", ["release"]),
    "an undo of a part": (completed, undo(only="reserve"), "completed", ["release"]),
    "a halt": (paused, lambda run, order: run.halt("Enough."), "halted", []),
}


@pytest.mark.parametrize("moment", ["statement", "before", "after"])
@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_is_refused_only_if_it_has_been_carried_out(name, moment):
    begin, ask, status, effects = REQUESTS[name]
    for number in count():
        order = f"order {number}"
        run, wire = begin(order), Wire(Fault("disconnect", moment, number))
        with suppress(InvalidState):  # It may meet its own change.
            try:
                with wire.installed(), wire.process():
                    ask(run, order)
            except (OperationalError, InterfaceError):
                connection.close()
                ask(run, order)
        drain()
        assert (run.refresh().status, Effect.objects.names(run.id)) == (status, effects), number
        if not wire.struck:
            break
    assert number > 0
